/* credentials.h: hashing passwords with scrypt, and checking one-time codes (TOTP, RFC 6238).
 * Threads: any. */
#ifndef STORE_CREDENTIALS_H
#define STORE_CREDENTIALS_H
#include "base/bytes.h"
#include "base/error.h"

/* As stored. Its first byte names the cost, so that a later version can raise it. */
struct password_hash {
    uint8_t version, salt[16], hash[32];
};

/* These two take about a tenth of a second, and draw 16 MiB on the current allowance meanwhile. */
MUST_CHECK enum status password_hash(struct bytes password, struct password_hash *made,
                                     struct error *err);

/* A zeroed hash matches nothing, and takes as long as any other. */
MUST_CHECK enum status password_verify(struct bytes password, const struct password_hash *stored,
                                       bool *matches, struct error *err);

enum { TOTP_SECRET_SIZE = 33 }; /* 160 bits in base 32, and a NUL */

void totp_make_secret(char secret[TOTP_SECRET_SIZE]);

/* The number of the 30-second step that has those six digits, if it is the present one or next to
 * it; otherwise 0. Either text may be anything. */
int64_t totp_step_of(struct bytes secret, struct bytes code);
#endif
