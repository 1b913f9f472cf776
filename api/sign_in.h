/* sign_in.h: codes that open the console once, so that a link never has to hold a token.
 *
 * Codes are kept in memory only, as keyed hashes, and end with the process.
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
void sign_in_issue(struct sign_in *sign_in, char code[SIGN_IN_CODE_SIZE]);

/* True at most once for each code, and only within SIGN_IN_CODE_SECONDS of its issue. */
MUST_CHECK bool sign_in_redeem(struct sign_in *sign_in, struct bytes code);
#endif
