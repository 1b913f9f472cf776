#include "api/tokens.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/map.h"
#include "base/words.h"
#include "records/hospitals.h"
#include "records/patient.h"
#include "schema/json.h"
#include "store/catalogue.h"

#define NS_PER_S INT64_C(1000000000)

enum { SECRET_RANDOM_BYTES = (TOKEN_SECRET_SIZE - sizeof TOKEN_PREFIX) / 2 };

struct tokens {
    struct store *store;
    pthread_rwlock_t lock;
    struct map by_hash; /* -> struct token *, which `texts` holds */
    struct arena texts;
};

static struct raw keep_default(struct tokens *tokens, const char *name, const json_t *value)
{
    return (struct raw){.kind = RAW_TEXT,
                        .name = arena_copy(&tokens->texts, bytes_of(name)),
                        .text = arena_copy(&tokens->texts, json_bytes(value))};
}

/* The hospital, and then the binding's own. Returns how many. */
static size_t keep_defaults(struct tokens *tokens, const json_t *hospital, const json_t *binding,
                            struct raw defaults[TOKEN_MAX_DEFAULTS])
{
    size_t count = 0;
    if (hospital)
        defaults[count++] = keep_default(tokens, "hospital", hospital);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(json_object_get(binding, "defaults"), name, value)
    {
        if (count < TOKEN_MAX_DEFAULTS)
            defaults[count++] = keep_default(tokens, name, value);
    }
    return count;
}

static bool read_patient(const json_t *binding, struct patient_key *patient)
{
    return hex_decode(patient->bytes, PATIENT_BYTES,
                      json_bytes(json_object_get(binding, "patient")));
}

static void fill_users(struct tokens *tokens, const json_t *document, struct token *token)
{
    const char *slot = NULL;
    json_t *binding = NULL;
    json_object_foreach(json_object_get(document, "users"), slot, binding)
    {
        struct token_user *user = arena_alloc(&tokens->texts, sizeof *user);
        int64_t number = 0;
        if (!words_read_integer(slot, 0, UINT8_MAX, &number) ||
            !read_patient(binding, &user->patient))
            continue;
        user->slot = (int)number;
        user->default_count =
            keep_defaults(tokens, json_object_get(document, "hospital"), binding, user->defaults);
        user->next = token->users;
        token->users = user;
    }
}

static size_t count_bindings(const json_t *document)
{
    return json_object_size(json_object_get(document, "users")) +
           (json_object_get(document, "patient") != NULL);
}

static void fill_token(struct tokens *tokens, const json_t *document, struct token *token)
{
    token->role = role_of_name(json_bytes(json_object_get(document, "role")));
    token->scope = role_scope(token->role);
    token->scope.author = (uint32_t)json_integer_value(json_object_get(document, "id"));
    if (json_is_true(json_object_get(document, "shared_history")))
        token->scope.capabilities |= CAN_READ_SHARED;
    token->has_patient = read_patient(document, &token->scope.patient);
    fill_users(tokens, document, token);
    token->binding_count = count_bindings(document);
    token->default_count =
        keep_defaults(tokens, json_object_get(document, "hospital"), document, token->defaults);
    token->hospital = token->defaults[0].text;

    token->manages_users = json_object_get(document, "manages_users");
    token->edited_ms = token_number(document, "edited_ms");
    token->expires_ms = json_integer_value(json_object_get(document, "expires_ms"));
    int64_t rate = json_integer_value(json_object_get(document, "rate_limit"));
    token->interval_ns = rate ? NS_PER_S / rate : 0;
}

/* No job deletes a token, but a node's catalogue may be replaced by one that lacks it. */
static void forget(struct tokens *tokens, struct bytes name)
{
    pthread_rwlock_rdlock(&tokens->lock);
    for (size_t i = 0; i < tokens->by_hash.count; i++) {
        struct token *token = *(struct token **)tokens->by_hash.entries[i].value;
        if (bytes_equal(name, CATALOGUE_NUMBER(token->scope.author)))
            token->revoked = true;
    }
    pthread_rwlock_unlock(&tokens->lock);
}

/* A token may lose a patient, or be edited. Requests may be using it, so then it is made anew. */
static enum status remember(void *context, struct bytes name, const json_t *document,
                            struct error *err)
{
    struct tokens *tokens = context;
    uint8_t hash[VAULT_HASH_BYTES];
    if (!document) {
        forget(tokens, name);
        return ST_OK;
    }
    if (!hex_decode(hash, sizeof hash, json_bytes(json_object_get(document, "hash"))))
        return error_set(err, ST_DAMAGED, "a stored token has no hash");
    pthread_rwlock_wrlock(&tokens->lock);
    struct token **token = map_add(&tokens->by_hash, bytes_at(hash, sizeof hash), NULL);
    if (!*token || (*token)->binding_count != count_bindings(document) ||
        (*token)->edited_ms != token_number(document, "edited_ms")) {
        if (*token)
            (*token)->is_replaced = true;
        *token = arena_zeroed(&tokens->texts, 1, sizeof **token);
        fill_token(tokens, document, *token);
    }
    (*token)->revoked = json_object_get(document, "revoked_ms") != NULL;
    (*token)->suspended = token_is_suspended(document);
    pthread_rwlock_unlock(&tokens->lock);
    return ST_OK;
}

enum status tokens_open(struct store *store, struct tokens **opened, struct error *err)
{
    struct tokens *tokens = mem_alloc(sizeof *tokens);
    *tokens = (struct tokens){.store = store,
                              .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                              .by_hash.value_size = sizeof(struct token *)};
    enum status st = catalogue_watch(store, TOKEN_KIND, remember, tokens, err);
    if (st == ST_OK)
        *opened = tokens;
    else
        tokens_close(tokens);
    return st;
}

void tokens_close(struct tokens *tokens)
{
    if (!tokens)
        return;
    catalogue_unwatch(tokens->store, tokens);
    map_free(&tokens->by_hash);
    arena_free(&tokens->texts);
    free(tokens);
}

/* A token may run up to TOKEN_BURST_S ahead of its rate. */
static bool within_rate(struct token *token)
{
    int64_t now_ns = clock_steady_us() * 1000;
    int64_t before = token->paid_until_ns;
    int64_t after = 0;
    do {
        after = MAX(before, now_ns) + token->interval_ns;
        if (after - now_ns > TOKEN_BURST_S * NS_PER_S)
            return false;
    } while (!atomic_compare_exchange_weak(&token->paid_until_ns, &before, after));
    return true;
}

enum status tokens_admit(struct tokens *tokens, const uint8_t hash[VAULT_HASH_BYTES],
                         bool is_counted, const struct token **admitted, struct scope *scope,
                         struct error *err)
{
    pthread_rwlock_rdlock(&tokens->lock);
    struct token **found = map_find(&tokens->by_hash, bytes_at(hash, VAULT_HASH_BYTES));
    struct token *token = found ? *found : NULL;
    pthread_rwlock_unlock(&tokens->lock);
    if (!token)
        return error_set(err, ST_UNAUTHORIZED, "the token is not known");
    scope->author = token->scope.author; /* for the audit trail, whatever follows */
    if (token->revoked)
        return error_set(err, ST_UNAUTHORIZED, "the token has been revoked");
    if (token->suspended) {
        error_set(err, ST_UNAUTHORIZED, "the token is suspended, since the store was restored");
        return error_hint(err, "An admin can end that with suifang token resume.");
    }
    if (token->expires_ms && clock_now_ms() >= token->expires_ms)
        return error_set(err, ST_UNAUTHORIZED, "the token has expired");

    *admitted = token;
    *scope = token->scope;
    if (token->interval_ns && !is_counted && !within_rate(token))
        return error_set(err, ST_RATE_LIMITED, "the token is over its limit of requests a second");
    if (!token->hospital.len)
        return ST_OK;
    hospitals_key(tokens->store, token->hospital, &scope->hospital);
    return ST_OK;
}

enum status token_check_unchanged(const struct token *token, struct error *err)
{
    if (token && token->revoked)
        return error_set(err, ST_UNAUTHORIZED, "the token has been revoked");
    if (token && token->is_replaced)
        return error_set(err, ST_CONFLICT, "the caller's rights have just been changed; try again");
    return ST_OK;
}

enum status token_enter(void *document, struct txn *txn, struct error *err)
{
    uint32_t id = 0;
    if (catalogue_take_number(txn, TOKEN_KIND, &id, err) != ST_OK)
        return err->status;
    json_object_set_new(document, "id", json_integer(id));
    catalogue_put(txn, TOKEN_KIND, CATALOGUE_NUMBER(id), document);
    return ST_OK;
}

json_t *token_make_secret(struct store *store, struct bytes start, char secret[TOKEN_SECRET_SIZE])
{
    uint8_t random[SECRET_RANDOM_BYTES];
    vault_random(random, sizeof random);
    hex_encode(stpcpy(secret, TOKEN_PREFIX), bytes_at(random, sizeof random));
    secret[TOKEN_SECRET_SIZE - 1] = '\0';
    bytes_put((uint8_t *)secret, start);

    uint8_t hash[VAULT_HASH_BYTES];
    char digits[2 * sizeof hash];
    vault_hash(store_vault(store), HASH_TOKEN, bytes_of(secret), hash, sizeof hash);
    hex_encode(digits, bytes_at(hash, sizeof hash));
    return json_stringn(digits, sizeof digits);
}

enum status tokens_create(struct tokens *tokens, json_t *document, char secret[TOKEN_SECRET_SIZE],
                          struct error *err)
{
    json_object_set_new(document, "hash", token_make_secret(tokens->store, BYTES_NONE, secret));
    json_object_set_new(document, "created_ms", json_integer(clock_now_ms()));
    return commit_run(tokens->store, token_enter, document, err);
}

void token_mark_revoked(json_t *document, int64_t time_ms)
{
    json_object_set_new(document, "revoked_ms", json_integer(time_ms));
    json_object_del(document, "defaults"); /* they hold an ID number */
    const char *slot = NULL;
    json_t *binding = NULL;
    json_object_foreach(json_object_get(document, "users"), slot, binding)
        json_object_del(binding, "defaults");
}

/* It takes effect even if the clock has been put back. */
void token_mark_suspended(json_t *document, bool is_suspended)
{
    json_int_t last_ms =
        MAX(token_number(document, "suspended_ms"), token_number(document, "resumed_ms"));
    json_object_set_new(document, is_suspended ? "suspended_ms" : "resumed_ms",
                        json_integer(MAX(clock_now_ms(), last_ms + 1)));
}

bool token_is_suspended(const json_t *document)
{
    return !json_object_get(document, "revoked_ms") &&
           token_number(document, "suspended_ms") > token_number(document, "resumed_ms");
}

struct resumption {
    const json_t *ids;
    json_t *resumed;
};

static enum status get_named(struct txn *txn, const json_t *ids, json_t **documents,
                             struct error *err)
{
    *documents = json_array();
    for (size_t i = 0; i < json_array_size(ids); i++) {
        uint32_t id = (uint32_t)json_integer_value(json_array_get(ids, i));
        json_t *document = NULL;
        enum status st = catalogue_get_in(txn, TOKEN_KIND, CATALOGUE_NUMBER(id), &document, err);
        if (st != ST_OK)
            return st == ST_NOT_FOUND ? error_set(err, st, "there is no token %u", id) : st;
        json_array_append_new(*documents, document);
        if (json_object_get(document, "revoked_ms"))
            return error_set(err, ST_CONFLICT, "cannot resume token %u: it is revoked", id);
    }
    return ST_OK;
}

static enum status decide_resumption(void *context, struct txn *txn, struct error *err)
{
    const struct resumption *resumption = context;
    json_t *documents = NULL;
    enum status st = resumption->ids ? get_named(txn, resumption->ids, &documents, err)
                                     : catalogue_list_in(txn, TOKEN_KIND, &documents, err);
    json_array_clear(resumption->resumed);
    for (size_t i = 0; st == ST_OK && i < json_array_size(documents); i++) {
        json_t *document = json_array_get(documents, i);
        if (!token_is_suspended(document))
            continue;
        token_mark_suspended(document, false);
        uint32_t id = (uint32_t)json_integer_value(json_object_get(document, "id"));
        catalogue_put(txn, TOKEN_KIND, CATALOGUE_NUMBER(id), document);
        json_array_append(resumption->resumed, document);
    }
    json_decref(documents);
    return st;
}

enum status tokens_resume(struct tokens *tokens, const json_t *ids, json_t *resumed,
                          struct error *err)
{
    return commit_run(tokens->store, decide_resumption, &(struct resumption){ids, resumed}, err);
}

struct revocation {
    uint32_t id;
    json_t *document;
};

static enum status decide_revocation(void *context, struct txn *txn, struct error *err)
{
    struct revocation *revocation = context;
    struct bytes name = CATALOGUE_NUMBER(revocation->id);
    json_decref(revocation->document);
    enum status st = catalogue_get_in(txn, TOKEN_KIND, name, &revocation->document, err);
    if (st == ST_NOT_FOUND || token_is_account(revocation->document))
        return error_set(err, ST_NOT_FOUND, "there is no such token");
    if (st != ST_OK || json_object_get(revocation->document, "revoked_ms"))
        return st;
    token_mark_revoked(revocation->document, clock_now_ms());
    catalogue_put(txn, TOKEN_KIND, name, revocation->document);
    return ST_OK;
}

enum status tokens_revoke(struct tokens *tokens, uint32_t id, json_t **document, struct error *err)
{
    struct revocation revocation = {.id = id};
    enum status st = commit_run(tokens->store, decide_revocation, &revocation, err);
    if (st == ST_OK)
        *document = revocation.document;
    else
        json_decref(revocation.document);
    return st;
}

static bool is_bound_to(const json_t *binding, const json_t *handle)
{
    return json_equal(json_object_get(binding, "patient"), handle);
}

/* Returns whether the token was bound to the patient. */
static bool unbind(json_t *document, const json_t *handle)
{
    size_t before = count_bindings(document);
    if (is_bound_to(document, handle)) {
        json_object_del(document, "patient");
        json_object_del(document, "defaults");
    }
    json_t *users = json_object_get(document, "users");
    const char *slot = NULL;
    json_t *binding = NULL;
    void *next = NULL;
    json_object_foreach_safe(users, next, slot, binding)
    {
        if (is_bound_to(binding, handle))
            json_object_del(users, slot);
    }
    return count_bindings(document) < before;
}

struct unbinding {
    uint32_t id;
    const json_t *handle;
};

static enum status decide_unbinding(void *context, struct txn *txn, struct error *err)
{
    const struct unbinding *unbinding = context;
    struct bytes name = CATALOGUE_NUMBER(unbinding->id);
    json_t *document = NULL;
    if (catalogue_get_in(txn, TOKEN_KIND, name, &document, err) != ST_OK)
        return err->status;
    unbind(document, unbinding->handle);
    json_object_del(document, "name");
    if (!count_bindings(document) && !json_object_get(document, "revoked_ms"))
        json_object_set_new(document, "revoked_ms", json_integer(clock_now_ms()));
    catalogue_put(txn, TOKEN_KIND, name, document);
    json_decref(document);
    return ST_OK;
}

enum status tokens_forget_patient(struct tokens *tokens, const struct patient_key *patient,
                                  struct error *err)
{
    json_t *documents = NULL;
    json_t *handle = patient_handle(patient);
    enum status st = catalogue_list(tokens->store, TOKEN_KIND, &documents, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(documents); i++) {
        json_t *document = json_array_get(documents, i);
        struct unbinding unbinding = {(uint32_t)json_integer_value(json_object_get(document, "id")),
                                      handle};
        if (unbind(document, handle))
            st = commit_run(tokens->store, decide_unbinding, &unbinding, err);
    }
    json_decref(handle);
    json_decref(documents);
    return st;
}

enum status tokens_provide_admin(struct tokens *tokens, struct error *err)
{
    char *path = mem_printf("%s/admin.token", store_folder(tokens->store));
    json_t *document = json_pack("{ss ss}", "role", "admin", "name", "admin.token");
    char line[TOKEN_SECRET_SIZE];
    bool missing = access(path, F_OK) != 0;
    enum status st = missing ? tokens_create(tokens, document, line, err) : ST_OK;
    if (missing && st == ST_OK) {
        line[sizeof line - 1] = '\n';
        st = file_replace(path, bytes_at(line, sizeof line), err);
    }
    if (missing && st == ST_OK)
        log_message(LOG_INFO, "wrote an admin token to %s", path);
    json_decref(document);
    free(path);
    return st;
}
