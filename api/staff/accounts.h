/* accounts.h: people's accounts. Each is a token's document (api/tokens.h), so it has an author's
 * number, a scope and a rate, and a restore suspends it like any other. It also has:
 *
 *     username                   never changes, and is never given again
 *     password, password_ms      the hash; and when the person chose it, unless it is a first one
 *     first_password_ms          when it was last given a first one
 *     factor, factor_step        the TOTP secret, and the step of the last code that was used
 *     manages_users, disabled_ms
 *     edited_ms                  rises with each change of those, the name or the rights
 *     sessions                   oldest first (sessions.h)
 *     signed_in_ms               when the last one began
 *
 * A document of the kind "username", under the username's keyed hash, holds its id. Every json_t
 * that is given here is the request's.
 */
#ifndef API_STAFF_ACCOUNTS_H
#define API_STAFF_ACCOUNTS_H
#include "api/request.h"
#include "api/tokens.h"

/* In lower case and with plain signs, held by the arena. `typed` may be NULL. */
const char *username_normalise(const char *typed, struct arena *arena);

/* ST_NOT_FOUND if nobody has that username. */
MUST_CHECK enum status account_find(struct request *request, const char *typed, json_t **account,
                                    struct error *err);
MUST_CHECK enum status account_get(struct request *request, uint32_t id, json_t **account,
                                   struct error *err);

/* Stores it, and gives it its id. ST_CONFLICT if the username is taken. */
MUST_CHECK enum status account_create(struct request *request, json_t *account, struct error *err);

/* Changes only the caller's copy. The policy is applied, unless it made the password itself. */
MUST_CHECK enum status account_set_password(struct request *request, json_t *account,
                                            const char *typed, bool is_made, struct error *err);

struct account_change {
    json_t *account; /* as it was found, with any new settings; afterwards, as it is stored */
    bool is_edit;    /* its settings are to be stored */
    bool ends_sessions;
    struct bytes ended_session; /* the hash of just one, in hexadecimal */
    json_t *new_session;
    int64_t factor_step; /* a new session's; 0 if no code was used */
};

/* ST_CONFLICT if the account has been edited since it was found, so that nothing is done on the
 * strength of a password or a right that has gone; or if that code has been used meanwhile. */
MUST_CHECK enum status account_save(struct request *request, struct account_change *change,
                                    struct error *err);

/* The members that an edit changes, as a new object; and the reverse. */
json_t *account_settings(const json_t *account);
void account_replace_settings(json_t *account, const json_t *settings);
#endif
