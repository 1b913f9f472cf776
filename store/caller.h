/* caller.h: who is asking. The writer and the scan enforce this themselves, so no route can
 * forget to. */
#ifndef STORE_CALLER_H
#define STORE_CALLER_H
#include "base/buffer.h"
#include "base/decoder.h"
#include "store/keys.h"

/* A zeroed caller may do nothing. */
enum role { ROLE_NONE, ROLE_ADMIN, ROLE_CLINIC, ROLE_DEVICE, ROLE_ANALYST, ROLE_MONITOR };

enum { AUTHOR_LOCAL = 0 }; /* a command run by the owner of the data folder */

struct caller {
    enum role role;
    uint32_t author;              /* its token's number, or AUTHOR_LOCAL */
    struct hospital_key hospital; /* of a clinic or a device */
    struct patient_key patient;   /* of a device */
    bool shared_history;          /* a clinic that may read its own patients' other records */
};

/* Whether records and spellings of that hospital are the caller's to change and to read whole. */
static inline bool caller_owns(const struct caller *caller, const struct hospital_key *hospital)
{
    return caller->role == ROLE_ADMIN ||
           (caller->role == ROLE_CLINIC && hospital_key_equal(&caller->hospital, hospital));
}

/* For messages between nodes: role 1 | shared history 1 | author 4 | hospital 6 | patient 16 */
void caller_write(const struct caller *caller, struct buffer *out);
void caller_read(struct decoder *in, struct caller *caller);
#endif
