/* /v1/users and /v1/sign-in-policy: managing people's accounts. */
#include "api/dispatch.h"
#include "api/params.h"
#include "api/routes.h"
#include "api/routes/tokens.h"
#include "api/staff/accounts.h"
#include "api/staff/sessions.h"
#include "base/clock.h"
#include "base/text.h"
#include "records/hospitals.h"
#include "schema/json.h"
#include "store/catalogue.h"

#define SETTINGS "name role hospital shared_history manages_users"

enum { USERNAME_MAX_BYTES = 64 };

static enum status check_manager(struct request *request, struct error *err)
{
    if (request->role == ROLE_ADMIN || request->token->manages_users)
        return ST_OK;
    return error_set(err, ST_FORBIDDEN, "this caller has not been allowed to manage accounts");
}

/* Whoever can reset a password can act as that person, so a manager reaches no account that has a
 * right which its own lacks, nor another manager of its own hospital. */
static enum status check_reach(struct request *request, const json_t *account, struct error *err)
{
    if (request->role == ROLE_ADMIN)
        return ST_OK;
    struct hierarchy_cache *hierarchy = request->db->hierarchy;
    struct bytes text = json_bytes(json_object_get(account, "hospital"));
    struct hospital theirs;
    struct hospital own;
    if (text.len && (hospitals_resolve(hierarchy, text, &theirs, err) != ST_OK ||
                     hospitals_resolve(hierarchy, request->token->hospital, &own, err) != ST_OK))
        return err->status;
    if (!text.len || !scope_covers(&request->scope, &theirs.sent_as))
        return error_set(err, ST_FORBIDDEN, "a manager's accounts are its hospital's and below");
    if (json_object_get(account, "manages_users") && hospital_key_equal(&theirs.key, &own.key))
        return error_set(err, ST_FORBIDDEN, "a hospital's managers are appointed from above it");
    if (json_object_get(account, "shared_history") && !scope_can(&request->scope, CAN_READ_SHARED))
        return error_set(err, ST_FORBIDDEN, "a manager cannot give a right that it lacks");
    return ST_OK;
}

static enum status find_managed(struct request *request, json_t **account, struct error *err)
{
    if (check_manager(request, err) != ST_OK ||
        account_find(request, (const char *)request->path_params[0].data, account, err) != ST_OK)
        return err->status;
    uint32_t id = (uint32_t)token_number(*account, "id");
    exchange_of(request)->note.facts.account = id;
    if (id == request->scope.author && request->method != METHOD_GET)
        return error_set(err, ST_FORBIDDEN, "nobody manages their own account");
    enum status st = check_reach(request, *account, err);
    return st == ST_FORBIDDEN ? error_set(err, ST_NOT_FOUND, "there is no such user") : st;
}

/* A right that is not given is left out. */
static enum status read_right(struct request *request, const json_t *body, const char *name,
                              enum role role, json_t *account, struct error *err)
{
    bool is_given = role == ROLE_CLINIC && json_object_get(account, name);
    if (member_boolean(request, body, name, &is_given, err) != ST_OK)
        return err->status;
    if (is_given)
        json_object_set_new(account, name, json_true());
    else
        json_object_del(account, name);
    return token_check_binding(request, role, name, is_given, 0, CLINIC, err);
}

/* What the body leaves out stays as the account has it. `reply` gains any warning. */
static enum status read_settings(struct request *request, const json_t *body, json_t *account,
                                 json_t *reply, struct error *err)
{
    const char *name = json_string_value(json_object_get(account, "name"));
    const char *role_text = json_string_value(json_object_get(account, "role"));
    const char *hospital = NULL;
    if (member_text(request, body, "name", &name, err) != ST_OK ||
        member_text(request, body, "role", &role_text, err) != ST_OK ||
        member_text(request, body, "hospital", &hospital, err) != ST_OK)
        return err->status;
    struct bytes trimmed = text_trim(bytes_of(name ? name : ""));
    enum role role = role_of_name(bytes_of(role_text));
    if (!trimmed.len || trimmed.len > TOKEN_NAME_MAX_BYTES)
        return request_refuse(request, err, ST_INVALID, "name",
                              "name must be the person's, in at most %d bytes",
                              TOKEN_NAME_MAX_BYTES);
    if (!(STAFF & 1U << role))
        return request_refuse(request, err, ST_INVALID, "role",
                              "an account's role must be admin, clinic, analyst or auditor");
    json_object_update_new(account, json_pack("{so ss si}", "name", json_of_bytes(trimmed), "role",
                                              role_name(role), "rate_limit", TOKEN_DEFAULT_RATE));
    if (role == ROLE_ADMIN)
        json_object_del(account, "rate_limit");
    if (role != ROLE_CLINIC)
        json_object_del(account, "hospital");

    bool is_new = false;
    if ((hospital && token_set_hospital(request, hospital, account, &is_new, err) != ST_OK) ||
        token_check_binding(request, role, "hospital", json_object_get(account, "hospital"), CLINIC,
                            CLINIC, err) != ST_OK ||
        read_right(request, body, "shared_history", role, account, err) != ST_OK ||
        read_right(request, body, "manages_users", role, account, err) != ST_OK)
        return err->status;
    if (is_new)
        json_object_set_new(reply, "new_hospital", json_true());
    return check_reach(request, account, err);
}

/* If the body has none, one is made and put in `reply`. */
static enum status set_first_password(struct request *request, const json_t *body, json_t *account,
                                      bool is_dry_run, json_t *reply, struct error *err)
{
    const char *given = NULL;
    if (member_text(request, body, "password", &given, err) != ST_OK)
        return err->status;
    json_object_set_new(account, "first_password_ms", json_integer(clock_now_ms()));
    if (given)
        return account_set_password(request, account, given, false, err);
    struct policy policy = sessions_policy(request->api->sessions);
    const char *made = policy_make_password(
        &policy, json_string_value(json_object_get(account, "username")), &request->arena);
    json_object_set_new(reply, "password", json_string(made));
    return is_dry_run ? ST_OK : account_set_password(request, account, made, true, err);
}

/* `more` may be NULL. */
static enum status reply_with(struct request *request, const json_t *account, json_t *more)
{
    json_t *description = token_describe(request, account);
    json_object_update(description, more);
    return response_json(request, description);
}

static bool is_username(const char *text)
{
    size_t len = strlen(text);
    return len && len <= USERNAME_MAX_BYTES && !strchr("._-", *text) && strcmp(text, "self") != 0 &&
           strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789._-") == len;
}

/* For a dry run. Only a caller who may see the account learns whether it is that person's. */
static enum status reply_if_same(struct request *request, const json_t *body, const json_t *account,
                                 struct error *err)
{
    bool is_own = token_number(account, "id") == request->scope.author;
    enum status st = is_own ? ST_OK : check_reach(request, account, err);
    if (st != ST_OK && st != ST_FORBIDDEN)
        return st;
    if (st != ST_OK || !json_equal(json_object_get(body, "name"), json_object_get(account, "name")))
        return error_set(err, ST_CONFLICT, "that username is taken");
    return reply_with(request, account, request_keep(request, json_pack("{sb}", "exists", true)));
}

enum status users_post(struct request *request, struct error *err)
{
    json_t *body = NULL;
    const char *username = NULL;
    bool is_dry_run = false;
    if (check_manager(request, err) != ST_OK ||
        param_boolean(request, "dry_run", &is_dry_run, err) != ST_OK ||
        body_object(request, "username password " SETTINGS, &body, err) != ST_OK ||
        member_text(request, body, "username", &username, err) != ST_OK)
        return err->status;
    username = username_normalise(username, &request->arena);
    if (!is_username(username))
        return request_refuse(request, err, ST_INVALID, "username",
                              "a username is a letter or a digit and up to %d more of those, dots, "
                              "dashes and underscores, and is not self",
                              USERNAME_MAX_BYTES - 1);
    json_t *account = NULL;
    enum status st = is_dry_run ? account_find(request, username, &account, err) : ST_NOT_FOUND;
    if (st != ST_NOT_FOUND)
        return st == ST_OK ? reply_if_same(request, body, account, err) : st;
    account = request_keep(request, json_pack("{ss}", "username", username));
    json_t *more = request_keep(request, json_object());
    if (read_settings(request, body, account, more, err) != ST_OK ||
        set_first_password(request, body, account, is_dry_run, more, err) != ST_OK ||
        (!is_dry_run && account_create(request, account, err) != ST_OK))
        return err->status;
    request->response.status = is_dry_run ? 200 : 201;
    return reply_with(request, account, more);
}

enum status users_get(struct request *request, struct error *err)
{
    json_t *documents = NULL;
    if (check_manager(request, err) != ST_OK ||
        catalogue_list(request->db->store, TOKEN_KIND, &documents, err) != ST_OK)
        return err->status;
    request_keep(request, documents);
    json_t *users = request_keep(request, json_array());
    for (size_t i = 0; i < json_array_size(documents); i++) {
        const json_t *document = json_array_get(documents, i);
        enum status st =
            token_is_account(document) ? check_reach(request, document, err) : ST_FORBIDDEN;
        if (st == ST_OK)
            json_array_append_new(users, token_describe(request, document));
        else if (st != ST_FORBIDDEN)
            return st;
    }
    return response_json(request, json_pack("{sO}", "users", users));
}

enum status user_get(struct request *request, struct error *err)
{
    json_t *account = NULL;
    return find_managed(request, &account, err) == ST_OK ? reply_with(request, account, NULL)
                                                         : err->status;
}

static enum status save_edit(struct request *request, json_t *account, bool ends_sessions,
                             json_t *more, struct error *err)
{
    struct account_change change = {
        .account = account, .is_edit = true, .ends_sessions = ends_sessions};
    return account_save(request, &change, err) == ST_OK ? reply_with(request, change.account, more)
                                                        : err->status;
}

enum status user_put(struct request *request, struct error *err)
{
    json_t *body = NULL;
    json_t *account = NULL;
    json_t *more = request_keep(request, json_object());
    if (find_managed(request, &account, err) != ST_OK ||
        body_object(request, SETTINGS, &body, err) != ST_OK ||
        read_settings(request, body, account, more, err) != ST_OK)
        return err->status;
    return save_edit(request, account, false, more, err);
}

enum status user_delete(struct request *request, struct error *err)
{
    json_t *account = NULL;
    if (find_managed(request, &account, err) != ST_OK)
        return err->status;
    if (!json_object_get(account, "disabled_ms"))
        json_object_set_new(account, "disabled_ms", json_integer(clock_now_ms()));
    return save_edit(request, account, true, NULL, err);
}

enum status user_enable_post(struct request *request, struct error *err)
{
    json_t *account = NULL;
    if (find_managed(request, &account, err) != ST_OK)
        return err->status;
    json_object_del(account, "disabled_ms");
    return save_edit(request, account, false, NULL, err);
}

enum status user_password_post(struct request *request, struct error *err)
{
    json_t *body = NULL;
    json_t *account = NULL;
    json_t *more = request_keep(request, json_object());
    if (find_managed(request, &account, err) != ST_OK ||
        (request->body.len && body_object(request, "password", &body, err) != ST_OK) ||
        set_first_password(request, body, account, false, more, err) != ST_OK)
        return err->status;
    return save_edit(request, account, true, more, err);
}

enum status user_factor_delete(struct request *request, struct error *err)
{
    json_t *account = NULL;
    if (find_managed(request, &account, err) != ST_OK)
        return err->status;
    json_object_del(account, "factor");
    return save_edit(request, account, true, NULL, err);
}

enum status sign_in_policy_get(struct request *request, struct error *err)
{
    (void)err;
    struct policy policy = sessions_policy(request->api->sessions);
    return response_json(request, policy_to_json(&policy));
}

static enum status decide_policy(void *changes, struct txn *txn, struct error *err)
{
    json_t *stored = NULL;
    enum status st = catalogue_get_in(txn, POLICY_KIND, bytes_of("all"), &stored, err);
    if (st != ST_OK && st != ST_NOT_FOUND)
        return st;
    stored = stored ? stored : json_object();
    json_object_update_new(stored, json_deep_copy(changes));
    catalogue_put(txn, POLICY_KIND, bytes_of("all"), stored);
    json_decref(stored);
    return ST_OK;
}

enum status sign_in_policy_put(struct request *request, struct error *err)
{
    json_t *body = NULL;
    if (body_object(request, POLICY_NUMBER_NAMES " second_factor", &body, err) != ST_OK ||
        policy_check_changes(request, body, err) != ST_OK ||
        commit_run(request->db->store, decide_policy, body, err) != ST_OK)
        return err->status;
    return sign_in_policy_get(request, err);
}
