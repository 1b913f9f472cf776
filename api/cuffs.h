/* cuffs.h: one reading as a cuff or its gateway sends it, made a record of the right patient. */
#ifndef API_CUFFS_H
#define API_CUFFS_H
#include "api/records.h"

enum cuff_verdict { CUFF_READ, CUFF_NO_READING, CUFF_REFUSED };

struct cuff_reading {
    enum cuff_verdict verdict;
    const struct token_user *user; /* whose slot it came from; NULL for the token's own patient */
    struct scope scope;            /* who may write it */
    struct record record;
    struct findings findings; /* errors if it is refused, and otherwise warnings */
};

/* `sent` is a bp_reading's object, or has a packet as `hex` or `base64`. What `reading` points at
 * is held by the request's arena. An error is the store's, not the reading's. */
MUST_CHECK enum status cuff_read(struct request *request, const struct rules *rules,
                                 const struct raw *sent, struct cuff_reading *reading,
                                 struct error *err);
#endif
