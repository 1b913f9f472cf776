/* audit.h: which requests leave an entry in the audit trail, and as what. For dispatch.c. */
#ifndef API_AUDIT_H
#define API_AUDIT_H
#include "api/dispatch.h"

/* Fills the exchange's note, once it has been admitted or refused. */
void audit_begin_request(struct exchange *exchange);

/* Enters what the trail does not have yet. Call it as the response leaves, and as a stream ends. */
void audit_end_request(struct exchange *exchange);
#endif
