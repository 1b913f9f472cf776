/* authors.h: who wrote something, for a person to read. */
#ifndef API_AUTHORS_H
#define API_AUTHORS_H
#include "api/request.h"

/* "local" for a command run on the data folder, else as "token 3 (front desk)". A token's name may
 * be a person's, so an analyst gets none. Held by the request's arena. */
const char *author_name(struct request *request, uint32_t author);

/* The same with no name: "local" or "token 3". */
const char *author_number(struct request *request, uint32_t author);
#endif
