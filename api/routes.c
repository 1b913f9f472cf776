#include "api/routes.h"

#include "ingest/attachments/attachments.h"

#define GET METHOD_GET
#define POST METHOD_POST
#define PUT METHOD_PUT
#define DELETE METHOD_DELETE
#define PATCH METHOD_PATCH

#define DOCUMENT (64 * KIB)
#define RECORD (256 * KIB)
#define BATCH (128 * MIB)
#define BUNDLE (32 * MIB)
#define UPLOAD (16 * GIB)

#define WRITE_PARAMS "on_conflict reason"
#define BATCH_PARAMS WRITE_PARAMS " item hospital id_type encoding date_order remember"
#define IMPORT_PARAMS BATCH_PARAMS " format dry_run rejects"
#define ATTACHMENT_PARAMS                                                                         \
    "patient id_number id_type id_issuer name hospital time title media_type pages width height " \
    "duration on_conflict"
#define FHIR_PARAMS "_format _pretty"
#define FHIR_WRITE_PARAMS WRITE_PARAMS " hospital " FHIR_PARAMS
#define PAGE_PARAMS "limit offset cursor total labels"
#define PERIOD_PARAMS "year month hospital under "
#define WORK_PARAMS "format as_of hospital under doctor unassigned uncalled_days " PAGE_PARAMS

#pragma GCC diagnostic ignored "-Wmissing-field-initializers" /* most rows name no site */

/* Each row also has an operation in a file of openapi/. */
const struct route routes[] = {
    /* method, pattern, roles, body limit, query parameters, where it runs, handler, site */
    {POST, "/v1/records", WRITERS, RECORD, WRITE_PARAMS, RUN_INLINE, records_post},
    {POST, "/v1/records/batch", WRITERS, BATCH, BATCH_PARAMS, RUN_WRITE, batch_post},
    {POST, "/v1/devices/readings", WRITERS, MIB, "", RUN_WRITE, readings_post},

    {GET, "/v1/patients/{patient}/records", READERS, 0, "*", RUN_INLINE, history_get, AT_PATIENT},
    {GET, "/v1/patients", READERS, 0, "*", RUN_INLINE, patients_get},
    {POST, "/v1/patients/search", EDITORS, DOCUMENT, "", RUN_QUERY, patient_search_post},
    {GET, "/v1/records", READERS, 0, "*", RUN_INLINE, records_get},
    {GET, "/v1/records/{id}", READERS, 0, "fields labels", RUN_INLINE, record_get, AT_PATIENT},
    {GET, "/v1/records/{id}/versions", READERS, 0, "labels written_from", RUN_QUERY,
     record_versions_get, AT_PATIENT},
    {PUT, "/v1/records/{id}", EDITORS, RECORD, WRITE_PARAMS, RUN_INLINE, record_put, AT_PATIENT},
    {DELETE, "/v1/records/{id}", EDITORS, 0, "reason", RUN_INLINE, record_delete, AT_PATIENT},
    {POST, "/v1/records/{id}/restore", EDITORS, 0, WRITE_PARAMS " version", RUN_INLINE,
     record_restore_post, AT_PATIENT},
    {GET, "/v1/stats", READERS, 0, "*", RUN_ANALYSIS, stats_get},
    {POST, "/v1/sql", READERS, 2 * MIB, "", RUN_ANALYSIS, sql_post},
    {GET, "/v1/export", READERS, 0, "*", RUN_QUERY, export_get},

    {GET, "/v1/patients/{patient}", READERS, 0, "as_of labels", RUN_QUERY, patient_get, AT_PATIENT},
    {PATCH, "/v1/patients/{patient}", EDITORS, DOCUMENT, "reason", RUN_WRITE, patient_patch,
     AT_PATIENT},
    {GET, "/v1/patients/{patient}/details", EDITORS, 0, "", RUN_QUERY, details_get, AT_PATIENT},
    {POST, "/v1/patients/{patient}/proposals/{proposal}/confirm", EDITORS, 0, "reason", RUN_WRITE,
     proposal_confirm_post, AT_PATIENT},
    {POST, "/v1/patients/{patient}/proposals/{proposal}/dismiss", EDITORS, 0, "reason", RUN_WRITE,
     proposal_dismiss_post, AT_PATIENT},
    {POST, "/v1/patients/{patient}/merge", ADMIN, DOCUMENT, "reason", RUN_TASK, merge_post},
    {DELETE, "/v1/patients/{patient}/merge", ADMIN, 0, "reason", RUN_TASK, merge_delete},
    {DELETE, "/v1/patients/{patient}", ADMIN, 0, "reason", RUN_TASK, patient_delete},
    {DELETE, "/v1/patients/{patient}/erasure", ADMIN, 0, "reason", RUN_WRITE, erasure_delete},
    {PUT, "/v1/patients/{patient}/restriction", ADMIN, 0, "reason", RUN_WRITE, restriction_put},
    {DELETE, "/v1/patients/{patient}/restriction", ADMIN, 0, "reason", RUN_WRITE,
     restriction_delete},
    {GET, "/v1/withheld", ADMIN, 0, "state", RUN_QUERY, withheld_list_get},
    {GET, "/v1/merges", ADMIN, 0, "", RUN_QUERY, merges_get},
    {GET, "/v1/transfers", EDITORS, 0, "side patient limit cursor labels", RUN_QUERY,
     transfers_get},
    {POST, "/v1/transfers/accept", EDITORS, RECORD, "reason", RUN_TASK, transfers_accept_post},
    {POST, "/v1/transfers/decline", EDITORS, RECORD, "reason", RUN_TASK, transfers_decline_post},
    {POST, "/v1/transfers/{id}/accept", EDITORS, DOCUMENT, "reason", RUN_WRITE,
     transfer_accept_post, AT_PATIENT},
    {POST, "/v1/transfers/{id}/decline", EDITORS, DOCUMENT, "reason", RUN_WRITE,
     transfer_decline_post, AT_PATIENT},
    {POST, "/v1/reassignments", EDITORS, DOCUMENT, "dry_run", RUN_TASK, reassignments_post},
    {GET, "/v1/reports/overdue", READERS, 0, WORK_PARAMS, RUN_QUERY, overdue_get},
    {GET, "/v1/reports/alerts", READERS, 0, WORK_PARAMS " rule", RUN_QUERY, alerts_get},
    {GET, "/v1/reports/roster", READERS, 0, WORK_PARAMS, RUN_QUERY, roster_get},
    {GET, "/v1/reports/{report}", READERS, 0, PERIOD_PARAMS "months format labels", RUN_QUERY,
     report_get},
    {GET, "/v1/reports/{report}/patients", READERS, 0,
     PERIOD_PARAMS "number doctor unassigned format " PAGE_PARAMS, RUN_QUERY, report_patients_get},
    {GET, "/v1/rules", READERS, 0, "", RUN_INLINE, rules_get},
    {PUT, "/v1/rules", ADMIN, DOCUMENT, "", RUN_WRITE, rules_put},

    {POST, "/v1/imports", EDITORS, UPLOAD, IMPORT_PARAMS " name hold mapping", RUN_UPLOAD,
     imports_post},
    {GET, "/v1/imports", EDITORS, 0, "", RUN_QUERY, imports_get},
    {GET, "/v1/imports/{id}", EDITORS, 0, "", RUN_QUERY, import_get},
    {POST, "/v1/imports/{id}/files", EDITORS, UPLOAD, "name", RUN_UPLOAD, import_files_post},
    {DELETE, "/v1/imports/{id}/files", EDITORS, 0, "", RUN_WRITE, import_files_delete},
    {POST, "/v1/imports/{id}/run", EDITORS, MIB, IMPORT_PARAMS, RUN_WRITE, import_run_post},
    {POST, "/v1/imports/{id}/stop", EDITORS, 0, "", RUN_WRITE, import_stop_post},
    {POST, "/v1/imports/{id}/undo", EDITORS, 0, "", RUN_WRITE, import_undo_post},
    {GET, "/v1/imports/{id}/rejects", EDITORS, 0, "part format", RUN_TASK, import_rejects_get},
    {GET, "/v1/mappings", EDITORS, 0, "", RUN_QUERY, mappings_get},
    {DELETE, "/v1/mappings/{id}", EDITORS, 0, "", RUN_WRITE, mapping_delete},
    {GET, "/v1/datasets/{item}/template", READERS, 0, "labels", RUN_QUERY, template_get},

    {GET, "/v1/jobs", EDITORS, 0, "", RUN_QUERY, jobs_get},
    {GET, "/v1/jobs/{id}", EDITORS, 0, "", RUN_QUERY, job_get},
    {DELETE, "/v1/jobs/{id}", EDITORS, 0, "", RUN_WRITE, job_delete},

    {POST, "/v1/attachments", EDITORS, ATTACHMENT_MAX_BYTES, ATTACHMENT_PARAMS, RUN_UPLOAD,
     attachments_post},
    {GET, "/v1/attachments", READERS, 0, "*", RUN_INLINE, attachments_get},
    {GET, "/v1/attachments/{id}", EDITORS, 0, "", RUN_QUERY, attachment_get},

    {POST, "/fhir", WRITERS, BUNDLE, FHIR_WRITE_PARAMS, RUN_WRITE, fhir_bundle_post},
    {POST, "/fhir/", WRITERS, BUNDLE, FHIR_WRITE_PARAMS, RUN_WRITE, fhir_bundle_post},
    {POST, "/fhir/Observation", WRITERS, MIB, FHIR_WRITE_PARAMS, RUN_WRITE, fhir_resource_post},
    {POST, "/fhir/Patient", EDITORS, MIB, FHIR_WRITE_PARAMS, RUN_WRITE, fhir_resource_post},
    {GET, "/fhir/Observation", READERS, 0, "*", RUN_QUERY, fhir_search_get},
    {GET, "/fhir/Patient", READERS, 0, "*", RUN_QUERY, fhir_search_get},
    {GET, "/fhir/Observation/{id}", READERS, 0, FHIR_PARAMS, RUN_QUERY, fhir_resource_get},
    {GET, "/fhir/Patient/{id}", READERS, 0, FHIR_PARAMS, RUN_QUERY, fhir_resource_get},
    {GET, "/fhir/$export", READERS, 0, "_type", RUN_QUERY, fhir_export_get},
    {GET, "/fhir/metadata", PUBLIC, 0, FHIR_PARAMS, RUN_INLINE, fhir_metadata_get},

    {GET, "/v1/hospitals", READERS, 0, "under", RUN_QUERY, hospitals_get},
    {POST, "/v1/hospitals", ADMIN, DOCUMENT, "", RUN_WRITE, hospitals_post},
    {POST, "/v1/hospitals/import", ADMIN, 8 * MIB, "dry_run", RUN_WRITE, hospitals_import_post},
    {GET, "/v1/hospitals/{hospital}", READERS, 0, "", RUN_QUERY, hospital_get},
    {PUT, "/v1/hospitals/{hospital}", ADMIN, DOCUMENT, "", RUN_WRITE, hospital_put},
    {DELETE, "/v1/hospitals/{hospital}/aliases/{alias}", ADMIN, 0, "", RUN_WRITE,
     hospital_alias_delete},
    {POST, "/v1/hospitals/{hospital}/join", ADMIN, DOCUMENT, "", RUN_TASK, hospital_join_post,
     AT_LEADER},
    {DELETE, "/v1/hospitals/{hospital}/join", ADMIN, 0, "", RUN_TASK, hospital_join_delete,
     AT_LEADER},

    {GET, "/v1/indexes", ADMIN, 0, "", RUN_QUERY, indexes_get},
    {POST, "/v1/indexes", ADMIN, DOCUMENT, "wait", RUN_TASK, indexes_post},
    {GET, "/v1/indexes/{name}", ADMIN, 0, "", RUN_QUERY, index_get},
    {DELETE, "/v1/indexes/{name}", ADMIN, 0, "", RUN_WRITE, index_delete},
    {POST, "/v1/indexes/{name}/rebuild", ADMIN, 0, "wait", RUN_TASK, index_rebuild_post},
    {POST, "/v1/backup", ADMIN, DOCUMENT, "", RUN_TASK, backup_post},
    {POST, "/v1/check", ADMIN, 0, "audit_head", RUN_TASK, check_post},
    {GET, "/v1/audit", ADMIN | AUDITOR, 0,
     "patient token user action bulk from to limit offset cursor total", RUN_QUERY, audit_get},

    {GET, "/v1/tokens/self", ANY_TOKEN | BEFORE_EITHER, 0, "", RUN_INLINE, token_self_get},
    {GET, "/v1/tokens", ADMIN, 0, "", RUN_QUERY, tokens_get},
    {POST, "/v1/tokens", ADMIN, DOCUMENT, "", RUN_WRITE, tokens_post},
    {POST, "/v1/tokens/links", ADMIN, 0, "", RUN_INLINE, sign_in_link_post},
    {POST, "/v1/tokens/resume", ADMIN, DOCUMENT, "", RUN_WRITE, tokens_resume_post},
    {DELETE, "/v1/tokens/{id}", ADMIN, 0, "", RUN_WRITE, token_delete},

    {POST, "/v1/sessions", PUBLIC, 4 * KIB, "", RUN_PASSWORD, sessions_post, AT_LEADER},
    {DELETE, "/v1/sessions/self", STAFF | BEFORE_EITHER, 0, "", RUN_WRITE, session_delete},
    {PUT, "/v1/users/self/password", STAFF | BEFORE_EITHER, 4 * KIB, "", RUN_PASSWORD,
     own_password_put, AT_LEADER},
    {POST, "/v1/users/self/second-factor", STAFF | BEFORE_FACTOR, 0, "", RUN_QUERY,
     own_factor_post},
    {PUT, "/v1/users/self/second-factor", STAFF | BEFORE_FACTOR, 4 * KIB, "", RUN_PASSWORD,
     own_factor_put, AT_LEADER},
    {GET, "/v1/users", EDITORS, 0, "", RUN_QUERY, users_get},
    {POST, "/v1/users", EDITORS, 4 * KIB, "dry_run", RUN_PASSWORD, users_post},
    {GET, "/v1/users/{username}", EDITORS, 0, "", RUN_QUERY, user_get},
    {PUT, "/v1/users/{username}", EDITORS, 4 * KIB, "", RUN_WRITE, user_put},
    {DELETE, "/v1/users/{username}", EDITORS, 0, "", RUN_WRITE, user_delete},
    {POST, "/v1/users/{username}/enable", EDITORS, 0, "", RUN_WRITE, user_enable_post},
    {POST, "/v1/users/{username}/password", EDITORS, 4 * KIB, "", RUN_PASSWORD, user_password_post},
    {DELETE, "/v1/users/{username}/second-factor", EDITORS, 0, "", RUN_WRITE, user_factor_delete},
    {GET, "/v1/sign-in-policy", ADMIN, 0, "", RUN_INLINE, sign_in_policy_get},
    {PUT, "/v1/sign-in-policy", ADMIN, 4 * KIB, "", RUN_WRITE, sign_in_policy_put},

    {GET, "/v1/shards", ADMIN, 0, "", RUN_QUERY, shards_get},
    {POST, "/v1/shards/compact", ADMIN, 0, "", RUN_TASK, shards_compact_post},
    {POST, "/v1/shards/{id}/split", ADMIN, 0, "", RUN_TASK, shard_split_post},
    {POST, "/v1/shards/{id}/compact", ADMIN, 0, "", RUN_TASK, shard_compact_post},
    {POST, "/v1/shards/{id}/move", ADMIN, 0, "node", RUN_TASK, shard_move_post},
    {POST, "/v1/nodes/{name}/drain", ADMIN, 0, "wait", RUN_TASK, node_drain_post},
    {DELETE, "/v1/nodes/{name}/drain", ADMIN, 0, "", RUN_TASK, node_drain_delete},
    {GET, "/v1/compression", ADMIN, 0, "", RUN_INLINE, compression_get},
    {PUT, "/v1/compression/{item}", ADMIN, DOCUMENT, "", RUN_TASK, compression_put},

    {GET, "/v1/datasets", READERS, 0, "", RUN_INLINE, datasets_get},
    {GET, "/v1/datasets/{item}", READERS, 0, "", RUN_INLINE, dataset_get},
    {GET, "/v1/datasets/{item}/file", READERS, 0, "", RUN_INLINE, dataset_file_get},
    {PUT, "/v1/datasets/{item}", ADMIN, MIB, "dry_run", RUN_WRITE, dataset_put},
    {GET, "/v1/alerts", ADMIN | MONITOR, 0, "", RUN_QUERY, operator_alerts_get},
    {GET, "/metrics", ADMIN | MONITOR, 0, "", RUN_QUERY, metrics_get},
    {GET, "/healthz", PUBLIC, 0, "", RUN_INLINE, health_get},
    {GET, "/openapi.json", PUBLIC, 0, "", RUN_INLINE, openapi_get},

    {GET, "/", PUBLIC, 0, "*", RUN_INLINE, console_get},
    {GET, "/web/{folder}/{file}", PUBLIC, 0, "", RUN_INLINE, console_file_get},
    {POST, "/sign-in", PUBLIC, KIB, "", RUN_INLINE, sign_in_post},
};

const size_t route_count = COUNT_OF(routes);
