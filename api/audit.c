#include "api/audit.h"

#include "api/params.h"
#include "api/routes.h"
#include "records/audit/trail.h"

/* Any other route is a read, a write or an admin's act, by its method and roles. */
static const struct {
    route_handler *handler;
    enum audit_action action;
} special_routes[] = {
    {export_get, AUDIT_EXPORT},        {import_rejects_get, AUDIT_EXPORT},
    {backup_post, AUDIT_EXPORT},       {imports_post, AUDIT_IMPORT},
    {import_files_post, AUDIT_IMPORT}, {import_run_post, AUDIT_IMPORT},
    {import_undo_post, AUDIT_UNDO},    {fhir_export_get, AUDIT_EXPORT},
    {patient_search_post, AUDIT_READ}, {sign_in_post, AUDIT_ADMIN},
    {patient_delete, AUDIT_ERASE},     {restriction_put, AUDIT_RESTRICT},
    {erasure_delete, AUDIT_LIFT},      {restriction_delete, AUDIT_LIFT},
    {sessions_post, AUDIT_SESSION},    {session_delete, AUDIT_SESSION},
    {own_password_put, AUDIT_SESSION}, {own_factor_post, AUDIT_SESSION},
    {own_factor_put, AUDIT_SESSION},
};

static enum audit_action action_of(const struct route *route)
{
    for (size_t i = 0; i < COUNT_OF(special_routes); i++)
        if (route->handler == special_routes[i].handler)
            return special_routes[i].action;
    if (!(route->roles & (CLINIC | DEVICE | ANALYST)) ||
        bytes_starts_with(bytes_of(route->pattern), bytes_of("/v1/users")))
        return AUDIT_ADMIN;
    return route->method == METHOD_GET || route->roles & ANALYST ? AUDIT_READ : AUDIT_WRITE;
}

void audit_begin_request(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    struct audit_note *note = &exchange->note;
    if (!request->route || (request->route->roles == PUBLIC && request->method == METHOD_GET))
        return;
    note->method = method_name(request->route->method);
    note->route = request->route->pattern;
    note->facts.action = action_of(request->route);
    note->facts.address = exchange->address;
    note->facts.author =
        exchange->from_owner || request->scope.author ? request->scope.author : AUDIT_NOBODY;
    /* An export goes on after its first entry, which must cover whatever it may yet show. */
    note->facts.bulk = note->facts.action == AUDIT_EXPORT && exchange->status == ST_OK &&
                       !param_text(request, "patient").data;
}

void audit_end_request(struct exchange *exchange)
{
    struct audit_note *note = &exchange->note;
    enum status st = exchange->status;
    bool newly_failed = st != ST_OK && !note->facts.status;
    if (!note->route || (note->is_recorded && !newly_failed))
        return;
    if (st == ST_UNAUTHORIZED || st == ST_FORBIDDEN || st == ST_RATE_LIMITED)
        note->facts.action = AUDIT_REFUSED;
    if (newly_failed) {
        note->facts.status = status_http(st);
        /* A problem has taken the place of whatever was read. */
        if (!exchange->request.response.next_piece && !note->is_recorded) {
            note->facts.count = 0;
            note->facts.bulk = note->facts.shared = false;
        }
    }
    /* The writer has entered whatever was stored, so these were read back for the reply. */
    if (note->facts.action == AUDIT_WRITE && note->facts.count)
        note->facts.action = AUDIT_READ;
    /* A request that was refused, or found nothing, was still about the patient in its path. */
    struct patient_key patient;
    if (!note->patient_count && param_path_patient(&exchange->request, &patient)) {
        struct audit_note *outer = audit_note_switch(note);
        audit_note_patient(&patient, 0);
        audit_note_switch(outer);
    }
    audit_record(exchange->request.db->store, note);
}
