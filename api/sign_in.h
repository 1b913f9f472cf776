/* sign_in.h: codes that open the console once, so that a link never has to hold a token.
 *
 * A code is kept as a keyed hash in the memory of one process, and ends with it. In a cluster that
 * is whichever node was the leader when it was issued.
 *
 *     CALL_KEEP_CODE    hash
 *     CALL_REDEEM_CODE  hash -> a byte if it was good; otherwise nothing
 *
 * Threads: any.
 */
#ifndef API_SIGN_IN_H
#define API_SIGN_IN_H
#include "base/bytes.h"
#include "store/store.h"

#define SIGN_IN_FRAGMENT "/#code=" /* between the server's address and a code, in a link */

enum { SIGN_IN_CODE_SIZE = 33 }; /* with its NUL */
enum { SIGN_IN_CODE_SECONDS = 600, SIGN_IN_MAX_CODES = 16 };

struct sign_in;

struct sign_in *sign_in_new(struct store *store);
void sign_in_free(struct sign_in *sign_in);

/* Past SIGN_IN_MAX_CODES, a new code takes the place of the oldest. */
MUST_CHECK enum status sign_in_issue(struct sign_in *sign_in, char code[SIGN_IN_CODE_SIZE],
                                     struct error *err);

/* ST_UNAUTHORIZED for a code that no node ever issued. It asks none of them. */
MUST_CHECK enum status sign_in_screen(struct sign_in *sign_in, struct bytes code,
                                      struct error *err);

/* ST_OK at most once for each code, and only within SIGN_IN_CODE_SECONDS of its issue. */
MUST_CHECK enum status sign_in_redeem(struct sign_in *sign_in, struct bytes code,
                                      struct error *err);
#endif
