/* tokens.h: who may call, how often and until when.
 *
 * A token is a document in the catalogue, which holds a keyed hash of its secret and never the
 * secret. All are kept in memory too, so admitting a request reads nothing.
 *
 *     id, role, hash, created_ms          always
 *     name, expires_ms, revoked_ms        if set
 *     suspended_ms, resumed_ms            the last of each; it is suspended if the first is later
 *     rate_limit                          requests a second, unless an admin's
 *     hospital, shared_history            a clinic's; a device has the first
 *     patient, defaults                   a device's: the handle, and the fields that it leaves out
 *     users                               a shared cuff's: those two for each user's number
 *
 * A person's account is such a document too, with more members (staff/accounts.h). No secret has
 * its hash: a session leads to it instead.
 *
 * Threads: any.
 */
#ifndef API_TOKENS_H
#define API_TOKENS_H
#include <jansson.h>
#include <stdatomic.h>

#include "api/roles.h"
#include "schema/raw.h"
#include "store/commit.h"
#include "store/store.h"
#include "store/vault.h"

#define TOKEN_KIND "token"
#define TOKEN_PREFIX "sf_" /* lets a scanner for leaked secrets know one */

enum { TOKEN_SECRET_SIZE = 68 }; /* with its NUL */
enum { TOKEN_DEFAULT_RATE = 2000, TOKEN_MAX_RATE = 1000000, TOKEN_BURST_S = 30 };

enum { TOKEN_MAX_DEFAULTS = 5 };

/* One of the people who share a cuff. */
struct token_user {
    int slot;
    struct patient_key patient;
    struct raw defaults[TOKEN_MAX_DEFAULTS];
    size_t default_count;
    const struct token_user *next;
};

/* Lasts until tokens_close. */
struct token {
    enum role role;
    struct scope scope;    /* but for the hospital's key, which follows the register */
    struct bytes hospital; /* nothing unless it is bound to one */
    struct raw defaults[TOKEN_MAX_DEFAULTS];
    size_t default_count;
    bool has_patient; /* a device may have only `users` */
    const struct token_user *users;
    size_t binding_count; /* of those, and the patient */
    bool manages_users;   /* these two are an account's */
    int64_t edited_ms;
    int64_t expires_ms;
    int64_t interval_ns;           /* between requests at its rate; 0 for no limit */
    _Atomic int64_t paid_until_ns; /* when its requests so far would have ended, at that rate */
    atomic_bool revoked, suspended;
    atomic_bool is_replaced; /* by another struct, since its document was edited */
};

/* 0 if the document has no such member. */
static inline json_int_t token_number(const json_t *document, const char *member)
{
    return json_integer_value(json_object_get(document, member));
}

static inline bool token_is_account(const json_t *document)
{
    return json_object_get(document, "username");
}

struct tokens;

MUST_CHECK enum status tokens_open(struct store *store, struct tokens **tokens, struct error *err);
void tokens_close(struct tokens *tokens);

/* ST_UNAUTHORIZED or ST_RATE_LIMITED if a request may not be made with the token that has that
 * hash. It is counted against the token's rate, unless another node has done that. */
MUST_CHECK enum status tokens_admit(struct tokens *tokens, const uint8_t hash[VAULT_HASH_BYTES],
                                    bool is_counted, const struct token **token,
                                    struct scope *scope, struct error *err);

/* Fails if the token, which may be NULL, has been revoked or edited since it admitted a request. */
MUST_CHECK enum status token_check_unchanged(const struct token *token, struct error *err);

/* Makes a secret that starts with `start`, and returns the hash to store for it, as new text. */
json_t *token_make_secret(struct store *store, struct bytes start, char secret[TOKEN_SECRET_SIZE]);

/* For a job: gives the document the next id, and stores it. */
MUST_CHECK enum status token_enter(void *document, struct txn *txn, struct error *err);

/* Adds id, hash and created_ms to `document`, and stores it. */
MUST_CHECK enum status tokens_create(struct tokens *tokens, json_t *document,
                                     char secret[TOKEN_SECRET_SIZE], struct error *err);

/* `document` is the revoked token's, and owned by the caller. Revoking twice changes nothing. */
MUST_CHECK enum status tokens_revoke(struct tokens *tokens, uint32_t id, json_t **document,
                                     struct error *err);

/* These two are for a document that the caller will store. */
void token_mark_revoked(json_t *document, int64_t time_ms);
void token_mark_suspended(json_t *document, bool is_suspended);

bool token_is_suspended(const json_t *document); /* a revoked one is not */

/* Ends the suspension of the tokens whose ids are in that array or, with NULL, of all, and fills
 * the array `resumed` with their documents. ST_NOT_FOUND or ST_CONFLICT, and none is resumed, if
 * one that is named is unknown or revoked. */
MUST_CHECK enum status tokens_resume(struct tokens *tokens, const json_t *ids, json_t *resumed,
                                     struct error *err);

/* Takes the patient out of every device's token, with its name, and revokes those left with none.
 */
MUST_CHECK enum status tokens_forget_patient(struct tokens *tokens,
                                             const struct patient_key *patient, struct error *err);

/* Writes a new admin token to admin.token in the data folder, unless that file exists. */
MUST_CHECK enum status tokens_provide_admin(struct tokens *tokens, struct error *err);
#endif
