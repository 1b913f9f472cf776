/* attempts.h: limits on guessing passwords and codes.
 *
 * A username's failures are counted in the leader's memory: by network, in all, and from the
 * devices that are known to it. A count is forgotten once the policy's lock time has passed since
 * it last rose. A stranger cannot raise the last, and so cannot keep anyone from a known device.
 * Threads: any.
 */
#ifndef API_STAFF_ATTEMPTS_H
#define API_STAFF_ATTEMPTS_H
#include "api/staff/policy.h"

struct attempt {
    uint64_t account; /* stands for the username, whether or not an account has it */
    int64_t network;  /* address_network */
    bool is_from_known_device;
};

struct attempts *attempts_new(void);
void attempts_free(struct attempts *attempts);

bool attempts_allow(struct attempts *attempts, const struct policy *policy, struct attempt attempt);
void attempts_count_failure(struct attempts *attempts, const struct policy *policy,
                            struct attempt attempt);
void attempts_count_success(struct attempts *attempts, struct attempt attempt);
#endif
