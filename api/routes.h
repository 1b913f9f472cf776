/* routes.h: the route table, in which policy is data, and the handlers that it names. */
#ifndef API_ROUTES_H
#define API_ROUTES_H
#include "api/request.h"

/* Who may use a route. A row that names nobody is closed. */
enum {
    ADMIN = 1 << ROLE_ADMIN,
    CLINIC = 1 << ROLE_CLINIC,
    DEVICE = 1 << ROLE_DEVICE,
    ANALYST = 1 << ROLE_ANALYST,
    MONITOR = 1 << ROLE_MONITOR,
    AUDITOR = 1 << ROLE_AUDITOR,
    READERS = ADMIN | CLINIC | ANALYST,
    EDITORS = ADMIN | CLINIC,
    WRITERS = ADMIN | CLINIC | DEVICE,
    STAFF = READERS | AUDITOR, /* the roles that an account can have */
    ANY_TOKEN = STAFF | DEVICE | MONITOR,
    PUBLIC = ANY_TOKEN | 1 << ROLE_NONE, /* a token is neither needed nor looked at */
    /* Also a session that has yet to change its password, or to set up its second factor. */
    BEFORE_PASSWORD = 1 << ROLE_COUNT,
    BEFORE_FACTOR = 2 << ROLE_COUNT,
    BEFORE_EITHER = BEFORE_PASSWORD | BEFORE_FACTOR,
};

/* Which node of a cluster handles it (relay.h). */
enum site {
    AT_ANY_NODE,
    AT_PATIENT, /* the owner of the {patient}, or of the record's {id} */
    AT_LEADER,
};

struct route {
    enum method method;
    const char *pattern; /* {name} stands for one segment; the first row that matches is taken */
    unsigned roles;
    size_t body_limit;
    const char *params; /* names with spaces between them; "*" leaves the names to the handler */
    enum run run;
    route_handler *handler;
    enum site site;
};

extern const struct route routes[];
extern const size_t route_count;

/* One line for each file in routes/. */
route_handler health_get;
route_handler datasets_get, dataset_get, dataset_file_get, dataset_put;
route_handler readings_post;
route_handler shards_get, shard_split_post, shard_compact_post, shards_compact_post,
    shard_move_post, node_drain_post, node_drain_delete, compression_get, compression_put;
route_handler operator_alerts_get, metrics_get;
route_handler openapi_get;
route_handler console_get, console_file_get, sign_in_post, sign_in_link_post;
route_handler patient_search_post;
route_handler records_post;
route_handler batch_post;
route_handler record_put, record_delete, record_restore_post, record_versions_get;
route_handler imports_post, imports_get, import_get, import_files_post, import_files_delete,
    import_run_post, import_stop_post, import_undo_post, mappings_get, mapping_delete;
route_handler export_get, import_rejects_get, template_get;
route_handler hospitals_get, hospitals_post, hospital_get, hospital_put, hospital_alias_delete,
    hospital_join_post, hospital_join_delete, hospitals_import_post;
route_handler record_get, records_get, history_get, patients_get;
route_handler indexes_get, indexes_post, index_get, index_delete, index_rebuild_post;
route_handler attachments_post, attachments_get, attachment_get;
route_handler jobs_get, job_get, job_delete;
route_handler stats_get;
route_handler sql_post;
route_handler check_post;
route_handler audit_get;
route_handler patient_delete, erasure_delete, restriction_put, restriction_delete,
    withheld_list_get;
route_handler backup_post;
route_handler tokens_post, tokens_get, token_delete, token_self_get, tokens_resume_post;
route_handler users_get, users_post, user_get, user_put, user_delete, user_enable_post,
    user_password_post, user_factor_delete, sign_in_policy_get, sign_in_policy_put;
route_handler sessions_post, session_delete, own_password_put, own_factor_post, own_factor_put;
route_handler patient_get, report_get, report_patients_get, overdue_get, alerts_get, roster_get,
    rules_get, rules_put;
route_handler transfers_get, transfers_accept_post, transfers_decline_post, transfer_accept_post,
    transfer_decline_post, reassignments_post;
route_handler patient_patch, details_get, proposal_confirm_post, proposal_dismiss_post;
route_handler merge_post, merge_delete, merges_get;
route_handler fhir_metadata_get;
route_handler fhir_resource_get, fhir_search_get, fhir_export_get;
route_handler fhir_resource_post, fhir_bundle_post;
#endif
