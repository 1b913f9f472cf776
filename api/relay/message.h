/* message.h: a request and its response as bytes between nodes. Numbers are varints, and texts
 * are sized.
 *
 *     CALL_RELAY       request -> outcome | HTTP status | type | headers | stream | its size + 1 |
 *                      the node that answered | body, or the stream's first piece
 *     CALL_RELAY_READ  body -> its next piece; nothing at the end
 *     CALL_RELAY_PULL  stream -> outcome | its next piece; nothing at the end
 *     CALL_RELAY_DROP  stream
 *
 *     request  id 16 | hops | from the folder's owner | over TLS | method | target | headers |
 *              declared size + 1 | body, or 0 | what there is of the body, if that was 0
 *     outcome  status | message | hint | a problem's errors | its other members
 *     headers  how many | name and value of each
 *
 * A body is a ticket of the sender's (tickets.h), and a stream is one of the receiver's.
 */
#ifndef API_RELAY_MESSAGE_H
#define API_RELAY_MESSAGE_H
#include "api/dispatch.h"

/* Each writer leaves the body for its caller to add, and each reader leaves it in `in`. */
void message_write_request(const struct exchange *exchange, uint64_t body, struct buffer *out);
uint64_t message_read_request(struct decoder *in, struct exchange *exchange);

void message_write_outcome(const struct exchange *exchange, struct buffer *out);
MUST_CHECK enum status message_read_outcome(struct decoder *in, struct exchange *exchange,
                                            struct error *err);

/* What follows the outcome. */
void message_write_response(const struct response *response, uint64_t stream, struct buffer *out);
uint64_t message_read_response(struct decoder *in, struct request *request);
#endif
