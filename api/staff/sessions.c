#include "api/staff/sessions.h"

#include <stdio.h>
#include <stdlib.h>

#include "api/api.h"
#include "base/clock.h"
#include "base/map.h"
#include "base/ticker.h"
#include "schema/json.h"
#include "store/catalogue.h"
#include "store/peers/peers.h"

#define ACTIVITY_KIND "activity"
#define SESSION_PREFIX TOKEN_PREFIX "s"

enum { SAVE_PERIOD_MS = 60000, MS_PER_DAY = 86400000, HASH_DIGITS = 2 * VAULT_HASH_BYTES };

struct open_session {
    char hash[HASH_DIGITS];
    int64_t started_ms, ends_ms, idle_ms;
    int64_t used_ms, saved_ms; /* when it was last used, and the same as other nodes know it */
};

struct signed_in {
    uint8_t hash[VAULT_HASH_BYTES];
    struct device_mark device;
    int64_t password_ms;
    bool has_factor, is_admin;
    struct open_session open[SESSIONS_PER_ACCOUNT];
    size_t count;
};

struct sessions {
    struct store *store;
    struct ticker saver;
    pthread_mutex_t lock; /* over the rest */
    struct policy policy;
    struct map by_id; /* as the catalogue names it -> struct signed_in */
};

static struct open_session *find_open(struct signed_in *account, struct bytes hash)
{
    for (size_t i = 0; account && i < account->count; i++)
        if (bytes_equal(KEY_BYTES(&account->open[i].hash), hash))
            return &account->open[i];
    return NULL;
}

static struct device_mark mark_of(struct store *store, const json_t *document)
{
    char *credentials = mem_printf("device:%.*s:%.*s",
                                   BYTES_ARGS(json_bytes(json_object_get(document, "password"))),
                                   BYTES_ARGS(json_bytes(json_object_get(document, "factor"))));
    uint8_t hash[DEVICE_MARK_BYTES];
    vault_hash(store_vault(store), HASH_SIGN_IN, bytes_of(credentials), hash, sizeof hash);
    free(credentials);
    struct device_mark mark = {0};
    hex_encode(mark.digits, KEY_BYTES(&hash));
    return mark;
}

static struct signed_in read_account(struct store *store, const json_t *document,
                                     struct signed_in *before)
{
    enum role role = role_of_name(json_bytes(json_object_get(document, "role")));
    struct signed_in account = {.device = mark_of(store, document),
                                .password_ms = token_number(document, "password_ms"),
                                .has_factor = json_object_get(document, "factor"),
                                .is_admin = role == ROLE_ADMIN || role == ROLE_AUDITOR ||
                                            json_object_get(document, "manages_users")};
    if (!hex_decode(account.hash, sizeof account.hash,
                    json_bytes(json_object_get(document, "hash"))))
        return account;
    const json_t *listed = json_object_get(document, "sessions");
    for (size_t i = 0; i < MIN(json_array_size(listed), SESSIONS_PER_ACCOUNT); i++) {
        const json_t *entry = json_array_get(listed, i);
        struct bytes hash = json_bytes(json_object_get(entry, "hash"));
        const struct open_session *known = find_open(before, hash);
        struct open_session made = {.started_ms = token_number(entry, "started_ms"),
                                    .ends_ms = token_number(entry, "ends_ms"),
                                    .idle_ms = token_number(entry, "idle_ms")};
        made.used_ms = made.saved_ms = made.started_ms;
        bytes_put((uint8_t *)made.hash, bytes_at(hash.data, MIN(hash.len, sizeof made.hash)));
        account.open[account.count++] = known ? *known : made;
    }
    return account;
}

static enum status follow_account(void *context, struct bytes name, const json_t *document,
                                  struct error *err)
{
    struct sessions *sessions = context;
    (void)err;
    pthread_mutex_lock(&sessions->lock);
    struct signed_in *account = token_is_account(document) ? map_add(&sessions->by_id, name, NULL)
                                                           : map_find(&sessions->by_id, name);
    if (account)
        *account = read_account(sessions->store, document, account);
    pthread_mutex_unlock(&sessions->lock);
    return ST_OK;
}

static enum status follow_policy(void *context, struct bytes name, const json_t *document,
                                 struct error *err)
{
    struct sessions *sessions = context;
    (void)name, (void)err;
    pthread_mutex_lock(&sessions->lock);
    sessions->policy = policy_of_json(document);
    pthread_mutex_unlock(&sessions->lock);
    return ST_OK;
}

static enum status follow_activity(void *context, struct bytes name, const json_t *document,
                                   struct error *err)
{
    struct sessions *sessions = context;
    (void)name, (void)err;
    pthread_mutex_lock(&sessions->lock);
    for (size_t i = 0; i < sessions->by_id.count; i++) {
        struct signed_in *account = sessions->by_id.entries[i].value;
        for (struct open_session *at = account->open; at < account->open + account->count; at++) {
            int64_t used_ms = json_integer_value(json_object_getn(document, at->hash, HASH_DIGITS));
            at->used_ms = MAX(at->used_ms, used_ms);
            at->saved_ms = MAX(at->saved_ms, used_ms);
        }
    }
    pthread_mutex_unlock(&sessions->lock);
    return ST_OK;
}

static bool has_ended(const struct open_session *session, int64_t now_ms)
{
    return now_ms >= MIN(session->ends_ms, session->used_ms + session->idle_ms);
}

/* If it fails, sessions only end sooner elsewhere, and the next use of any tries again. */
static void save_activity(void *context)
{
    struct sessions *sessions = context;
    json_t *activity = json_object();
    bool has_news = false;
    int64_t now_ms = clock_now_ms();
    pthread_mutex_lock(&sessions->lock);
    for (size_t i = 0; i < sessions->by_id.count; i++) {
        struct signed_in *account = sessions->by_id.entries[i].value;
        for (struct open_session *at = account->open; at < account->open + account->count; at++) {
            if (!has_ended(at, now_ms))
                json_object_setn_new(activity, at->hash, HASH_DIGITS, json_integer(at->used_ms));
            has_news |= at->used_ms > at->saved_ms;
            at->saved_ms = at->used_ms;
        }
    }
    pthread_mutex_unlock(&sessions->lock);
    if (has_news)
        (void)!catalogue_save(sessions->store, ACTIVITY_KIND,
                              bytes_of(peers_own_name(sessions->store)->text), activity,
                              &(struct error){0});
    json_decref(activity);
}

enum status sessions_open(struct store *store, struct sessions **opened, struct error *err)
{
    struct sessions *sessions = *opened = mem_alloc(sizeof *sessions);
    *sessions = (struct sessions){.store = store,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .policy = policy_of_json(NULL),
                                  .by_id.value_size = sizeof(struct signed_in)};
    if (catalogue_watch(store, POLICY_KIND, follow_policy, sessions, err) != ST_OK ||
        catalogue_watch(store, TOKEN_KIND, follow_account, sessions, err) != ST_OK ||
        catalogue_watch(store, ACTIVITY_KIND, follow_activity, sessions, err) != ST_OK)
        return err->status;
    return ticker_start(&sessions->saver, "sessions", SAVE_PERIOD_MS, save_activity, sessions, err);
}

void sessions_close(struct sessions *sessions)
{
    if (!sessions)
        return;
    ticker_stop(&sessions->saver);
    catalogue_unwatch(sessions->store, sessions);
    map_free(&sessions->by_id);
    free(sessions);
}

struct policy sessions_policy(struct sessions *sessions)
{
    pthread_mutex_lock(&sessions->lock);
    struct policy policy = sessions->policy;
    pthread_mutex_unlock(&sessions->lock);
    return policy;
}

/* A password's age is judged at the session's start, so that it never runs out during a form. */
static enum session_need need_of(const struct policy *policy, const struct signed_in *account,
                                 const struct open_session *session)
{
    int64_t age_days = (session->started_ms - account->password_ms) / MS_PER_DAY;
    if (!account->password_ms || (policy->password_days && age_days >= policy->password_days))
        return NEEDS_PASSWORD;
    bool must_have = policy->second_factor == FACTOR_FOR_EVERYONE ||
                     (policy->second_factor == FACTOR_FOR_ADMINS && account->is_admin);
    return must_have && !account->has_factor ? NEEDS_FACTOR : NEEDS_NOTHING;
}

enum status sessions_admit(struct request *request, struct bytes secret,
                           const uint8_t hash[VAULT_HASH_BYTES], struct error *err)
{
    struct sessions *sessions = request->api->sessions;
    uint8_t id[sizeof(uint32_t)];
    if (secret.len != TOKEN_SECRET_SIZE - 1 ||
        !bytes_starts_with(secret, bytes_of(SESSION_PREFIX)) ||
        !hex_decode(id, sizeof id, bytes_at(secret.data + strlen(SESSION_PREFIX), 2 * sizeof id)))
        return ST_OK;
    char digits[HASH_DIGITS];
    hex_encode(digits, bytes_at(hash, VAULT_HASH_BYTES));
    struct session *session = arena_alloc(&request->arena, sizeof *session);
    memcpy(session->hash, hash, VAULT_HASH_BYTES);

    int64_t now_ms = clock_now_ms();
    pthread_mutex_lock(&sessions->lock);
    struct signed_in *account = map_find(&sessions->by_id, KEY_BYTES(&id));
    struct open_session *open = find_open(account, KEY_BYTES(&digits));
    bool is_open = open && !has_ended(open, now_ms);
    bool is_nearly_idle = is_open && now_ms - open->saved_ms > open->idle_ms / 2;
    if (is_open) {
        open->used_ms = MAX(open->used_ms, now_ms);
        memcpy(session->account, account->hash, VAULT_HASH_BYTES);
        session->device = account->device;
        session->need = need_of(&sessions->policy, account, open);
    }
    pthread_mutex_unlock(&sessions->lock);
    if (is_nearly_idle)
        ticker_hurry(&sessions->saver);
    request->session = is_open ? session : NULL;
    if (is_open)
        return ST_OK;
    error_set(err, ST_UNAUTHORIZED, "the session has ended");
    return error_hint(err, "Sign in again.");
}

uint32_t sessions_recognise_device(const struct request *request, uint32_t wanted)
{
    struct sessions *sessions = request->api->sessions;
    const char *at = request_header(request, "Cookie");
    uint32_t known = 0;
    pthread_mutex_lock(&sessions->lock);
    while (!known && at && (at = strstr(at, DEVICE_COOKIE))) {
        char *end = NULL;
        uint32_t id = (uint32_t)strtoul(at + strlen(DEVICE_COOKIE), &end, 10);
        const struct signed_in *account = map_find(&sessions->by_id, CATALOGUE_NUMBER(id));
        if (account && (!wanted || id == wanted) && *end == '=' &&
            bytes_starts_with(bytes_of(end + 1), bytes_of(account->device.digits)))
            known = id;
        at = end;
    }
    pthread_mutex_unlock(&sessions->lock);
    return known;
}

json_t *sessions_make(struct sessions *sessions, uint32_t id, char secret[TOKEN_SECRET_SIZE])
{
    char start[sizeof SESSION_PREFIX + 2 * sizeof id];
    snprintf(start, sizeof start, SESSION_PREFIX "%08x", id);
    struct policy policy = sessions_policy(sessions);
    json_int_t now_ms = clock_now_ms();
    return json_pack("{so sI sI sI}", "hash",
                     token_make_secret(sessions->store, bytes_of(start), secret), "started_ms",
                     now_ms, "ends_ms", now_ms + 1000 * policy.session_seconds, "idle_ms",
                     (json_int_t)1000 * policy.idle_seconds);
}

const char *session_need_name(enum session_need need)
{
    static const char *const names[] = {NULL, "password", "second_factor"};
    return names[need];
}
