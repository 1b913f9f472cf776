/* policy.h: the rules for passwords and sessions, which are one document in the catalogue. */
#ifndef API_STAFF_POLICY_H
#define API_STAFF_POLICY_H
#include "api/request.h"

#define POLICY_KIND "sign_in_policy"
#define POLICY_NUMBER_NAMES                                                            \
    "password_length password_kinds password_days attempts lock_seconds idle_seconds " \
    "session_seconds first_password_seconds"
#define POLICY_FACTOR_NAMES "optional admins everyone"

/* Who must have a second factor. Admins are all who manage accounts or read the audit trail. */
enum { FACTOR_OPTIONAL, FACTOR_FOR_ADMINS, FACTOR_FOR_EVERYONE };

struct policy {
    int64_t password_length, password_kinds;
    int64_t password_days; /* 0 if a password never has to be changed */
    int64_t first_password_seconds;
    int64_t attempts, lock_seconds;
    int64_t idle_seconds, session_seconds;
    unsigned second_factor;
};

/* What `document` lacks, or all if it is NULL, has its default. */
struct policy policy_of_json(const json_t *document);
json_t *policy_to_json(const struct policy *policy);

/* ST_INVALID if a setting in `body` has a value that it may not. Null stands for the default. */
MUST_CHECK enum status policy_check_changes(struct request *request, json_t *body,
                                            struct error *err);

/* What is hashed: the same whether it was typed with a Chinese input method on or off. `typed` may
 * be NULL. The result is borrowed from it, or held by the arena. */
struct bytes password_normalise(const char *typed, struct arena *arena);

/* ST_INVALID, blaming the member `password`, if that normalised one may not be chosen. */
MUST_CHECK enum status policy_check_password(struct request *request, const struct policy *policy,
                                             struct bytes password, const char *username,
                                             struct error *err);

/* A random one that is easy to read aloud, and that policy_check_password accepts. */
const char *policy_make_password(const struct policy *policy, const char *username,
                                 struct arena *arena);
#endif
