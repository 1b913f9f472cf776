/* attempts.h: limits on guessing passwords and codes.
 *
 * Failures are counted in the leader's memory in three ways, and a count is forgotten once the
 * policy's lock time has passed since it last rose. Only the first count can stop a person on a
 * network that the account has used before, so a stranger elsewhere locks nobody out of those.
 * Threads: any.
 */
#ifndef API_STAFF_ATTEMPTS_H
#define API_STAFF_ATTEMPTS_H
#include "api/staff/policy.h"

struct attempt {
    uint64_t account; /* stands for the username, whether or not an account has it */
    int64_t network;  /* address_network */
};

enum attempt_verdict {
    ATTEMPT_ALLOWED,
    ATTEMPT_SUSPECT, /* the username has failed from many networks, or the network for many names */
    ATTEMPT_LOCKED,  /* this username has failed too often from this network */
};

struct attempts *attempts_new(void);
void attempts_free(struct attempts *attempts);

enum attempt_verdict attempts_judge(struct attempts *attempts, const struct policy *policy,
                                    struct attempt attempt);
void attempts_count_failure(struct attempts *attempts, const struct policy *policy,
                            struct attempt attempt);
void attempts_count_success(struct attempts *attempts, struct attempt attempt);
#endif
