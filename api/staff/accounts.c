#include "api/staff/accounts.h"

#include <ctype.h>

#include "api/dispatch.h"
#include "api/staff/sessions.h"
#include "base/clock.h"
#include "base/text.h"
#include "schema/json.h"
#include "store/catalogue.h"
#include "store/credentials.h"

#define USERNAME_KIND "username"

static const char *const setting_names[] = {
    "name",        "role",   "hospital",    "shared_history", "manages_users",    "password",
    "password_ms", "factor", "disabled_ms", "rate_limit",     "first_password_ms"};

json_t *account_settings(const json_t *account)
{
    json_t *settings = json_object();
    account_replace_settings(settings, account);
    return settings;
}

void account_replace_settings(json_t *account, const json_t *settings)
{
    for (size_t i = 0; i < COUNT_OF(setting_names); i++) {
        const json_t *value = json_object_get(settings, setting_names[i]);
        if (value)
            json_object_set_new(account, setting_names[i], json_deep_copy(value));
        else
            json_object_del(account, setting_names[i]);
    }
}

const char *username_normalise(const char *typed, struct arena *arena)
{
    char *username = arena_text(arena, text_narrow(text_trim(bytes_of(typed ? typed : "")), arena));
    for (char *at = username; *at; at++)
        *at = (char)(isascii(*at) ? tolower(*at) : *at);
    return username;
}

/* The catalogue's names are not sealed, and a username may be a phone number. */
static struct bytes name_of_username(struct request *request, const char *username)
{
    uint8_t *hash = arena_alloc(&request->arena, VAULT_HASH_BYTES);
    vault_hash(store_vault(request->db->store), HASH_SIGN_IN,
               bytes_of(arena_printf(&request->arena, "the username %s", username)), hash,
               VAULT_HASH_BYTES);
    return bytes_at(hash, VAULT_HASH_BYTES);
}

enum status account_get(struct request *request, uint32_t id, json_t **account, struct error *err)
{
    enum status st =
        catalogue_get(request->db->store, TOKEN_KIND, CATALOGUE_NUMBER(id), account, err);
    request_keep(request, *account);
    return st == ST_NOT_FOUND ? error_set(err, st, "there is no such user") : st;
}

/* An unknown username is looked for as id 0, which takes about as long as a known one. */
enum status account_find(struct request *request, const char *typed, json_t **account,
                         struct error *err)
{
    json_t *id = NULL;
    struct bytes name = name_of_username(request, username_normalise(typed, &request->arena));
    enum status st = catalogue_get(request->db->store, USERNAME_KIND, name, &id, err);
    if (st != ST_OK && st != ST_NOT_FOUND)
        return st;
    return account_get(request, (uint32_t)json_integer_value(request_keep(request, id)), account,
                       err);
}

struct account_creation {
    json_t *account;
    struct bytes name;
    struct audit_note *note;
};

static enum status decide_creation(void *context, struct txn *txn, struct error *err)
{
    const struct account_creation *creation = context;
    json_t *id = NULL;
    enum status st = catalogue_get_in(txn, USERNAME_KIND, creation->name, &id, err);
    json_decref(id);
    if (st == ST_OK)
        return error_set(err, ST_CONFLICT, "that username is taken");
    if (st != ST_NOT_FOUND || token_enter(creation->account, txn, err) != ST_OK)
        return err->status;
    catalogue_put(txn, USERNAME_KIND, creation->name, json_object_get(creation->account, "id"));
    creation->note->facts.account = (uint32_t)token_number(creation->account, "id");
    return ST_OK;
}

enum status account_create(struct request *request, json_t *account, struct error *err)
{
    struct store *store = request->db->store;
    char discarded[TOKEN_SECRET_SIZE];
    json_object_set_new(account, "hash", token_make_secret(store, BYTES_NONE, discarded));
    json_object_set_new(account, "created_ms", json_integer(clock_now_ms()));
    struct account_creation creation = {
        account, name_of_username(request, json_string_value(json_object_get(account, "username"))),
        &exchange_of(request)->note};
    return commit_run(store, decide_creation, &creation, err);
}

enum status account_set_password(struct request *request, json_t *account, const char *typed,
                                 bool is_made, struct error *err)
{
    struct policy policy = sessions_policy(request->api->sessions);
    struct bytes password = password_normalise(typed, &request->arena);
    const char *username = json_string_value(json_object_get(account, "username"));
    struct password_hash hash;
    if ((!is_made && policy_check_password(request, &policy, password, username, err) != ST_OK) ||
        password_hash(password, &hash, err) != ST_OK)
        return err->status;
    char digits[2 * sizeof hash];
    hex_encode(digits, KEY_BYTES(&hash));
    json_object_set_new(account, "password", json_stringn(digits, sizeof digits));
    json_object_del(account, "password_ms");
    return ST_OK;
}

static void change_sessions(json_t *stored, const struct account_change *change)
{
    json_t *sessions = json_object_get(stored, "sessions");
    for (size_t i = json_array_size(sessions); i--;) {
        const json_t *session = json_array_get(sessions, i);
        if (change->ends_sessions || token_number(session, "ends_ms") <= clock_now_ms() ||
            bytes_equal(json_bytes(json_object_get(session, "hash")), change->ended_session))
            json_array_remove(sessions, i);
    }
    if (!change->new_session)
        return;
    if (!sessions)
        json_object_set_new(stored, "sessions", sessions = json_array());
    json_array_append_new(sessions, json_deep_copy(change->new_session));
    if (json_array_size(sessions) > SESSIONS_PER_ACCOUNT)
        json_array_remove(sessions, 0);
    json_object_set_new(stored, "signed_in_ms", json_integer(clock_now_ms()));
    if (change->factor_step)
        json_object_set_new(stored, "factor_step", json_integer(change->factor_step));
}

struct account_saving {
    const struct account_change *change;
    json_t *stored;
};

static enum status decide_change(void *context, struct txn *txn, struct error *err)
{
    struct account_saving *saving = context;
    const struct account_change *change = saving->change;
    struct bytes name = CATALOGUE_NUMBER((uint32_t)token_number(change->account, "id"));
    json_decref(saving->stored);
    if (catalogue_get_in(txn, TOKEN_KIND, name, &saving->stored, err) != ST_OK)
        return err->status;
    json_t *stored = saving->stored;
    json_int_t edited_ms = token_number(stored, "edited_ms");
    bool is_code_used = change->factor_step && !change->is_edit &&
                        change->factor_step <= token_number(stored, "factor_step");
    if (is_code_used ||
        (edited_ms != token_number(change->account, "edited_ms") && !change->ended_session.len))
        return error_set(err, ST_CONFLICT, "the account has just been changed; try again");
    if (change->is_edit) {
        account_replace_settings(stored, change->account);
        json_object_set_new(stored, "edited_ms", json_integer(MAX(clock_now_ms(), edited_ms + 1)));
    } else if (change->new_session) {
        catalogue_delete(txn, CATALOGUE_ROUTINE_KIND, name);
    }
    change_sessions(stored, change);
    catalogue_put(txn, TOKEN_KIND, name, stored);
    return ST_OK;
}

enum status account_save(struct request *request, struct account_change *change, struct error *err)
{
    struct account_saving saving = {change, NULL};
    enum status st = commit_run(request->db->store, decide_change, &saving, err);
    change->account = request_keep(request, saving.stored);
    return st;
}
