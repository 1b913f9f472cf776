/* sessions.h: who is signed in, kept in memory so that admitting a request reads nothing.
 *
 * A session is listed in its account's document, as {hash, started_ms, ends_ms, idle_ms}, so the
 * job that disables an account or changes its password ends the sessions too, on every node. Its
 * secret is "sf_s", the account's id and 220 random bits.
 *
 * When each was last used is saved every minute, in a document of the kind "activity" for each
 * node. So on another node, or after a restart, a session may seem up to a minute more idle.
 * Threads: any.
 */
#ifndef API_STAFF_SESSIONS_H
#define API_STAFF_SESSIONS_H
#include "api/staff/policy.h"
#include "api/tokens.h"

#define DEVICE_COOKIE "sf_device_" /* and the account's id */

enum { SESSIONS_PER_ACCOUNT = 8, DEVICE_MARK_BYTES = 16 };

/* That cookie's value, which shows that a device has signed in with the account's present password
 * and second factor. It opens nothing: it only keeps the device's attempts apart from strangers'.
 */
struct device_mark {
    char digits[2 * DEVICE_MARK_BYTES + 1];
};

/* What a session must do before anything else. */
enum session_need { NEEDS_NOTHING, NEEDS_PASSWORD, NEEDS_FACTOR };

/* A request's. */
struct session {
    uint8_t hash[VAULT_HASH_BYTES];
    uint8_t account[VAULT_HASH_BYTES]; /* the hash that tokens_admit knows it by */
    enum session_need need;
    struct device_mark device;
};

struct sessions;

/* Close it whatever the result. */
MUST_CHECK enum status sessions_open(struct store *store, struct sessions **sessions,
                                     struct error *err);
void sessions_close(struct sessions *sessions);

struct policy sessions_policy(struct sessions *sessions);

/* If `secret`, which has that hash, looks like a session's, sets the request's `session` or is
 * ST_UNAUTHORIZED. Any other secret is left for tokens_admit. */
MUST_CHECK enum status sessions_admit(struct request *request, struct bytes secret,
                                      const uint8_t hash[VAULT_HASH_BYTES], struct error *err);

/* The id of an account whose good cookie the request has, or 0. Unless `wanted` is 0, only that
 * account's counts. */
uint32_t sessions_recognise_device(const struct request *request, uint32_t wanted);

/* A new entry for the account's document. */
json_t *sessions_make(struct sessions *sessions, uint32_t id, char secret[TOKEN_SECRET_SIZE]);

const char *session_need_name(enum session_need need); /* NULL for nothing */
#endif
