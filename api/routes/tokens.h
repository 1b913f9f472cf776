/* routes/tokens.h: what the routes of tokens share with those of accounts. */
#ifndef API_ROUTES_TOKENS_H
#define API_ROUTES_TOKENS_H
#include "api/request.h"

enum { TOKEN_NAME_MAX_BYTES = 200 };

/* A new object, with nothing secret in it. */
json_t *token_describe(const struct request *request, const json_t *document);

/* Refuses a member that the role lacks and needs, or has and may not. The sets are routes.h's. */
MUST_CHECK enum status token_check_binding(struct request *request, enum role role,
                                           const char *member, bool given, unsigned needed_by,
                                           unsigned allowed_for, struct error *err);

MUST_CHECK enum status token_set_hospital(struct request *request, const char *text,
                                          json_t *document, bool *is_new, struct error *err);
#endif
