/* authors.h: who wrote something, for a person to read. */
#ifndef API_AUTHORS_H
#define API_AUTHORS_H
#include "api/request.h"

/* "local" for a command run on the data folder, "token 3 (front desk)" for a token, and a person's
 * name with the username in brackets for an account. An analyst gets no name. Held by the request's
 * arena. */
const char *author_name(struct request *request, uint32_t author);

/* The same with no name: "local" or "token 3". */
const char *author_number(struct request *request, uint32_t author);

/* Appends `,"written_from":"…"` for a version that was written then. A version keeps no address, so
 * this is that of the audit entries which its author's writes to the patient made in those seconds.
 * It appends nothing if there are none, as in the middle of an import, or if they differ. */
MUST_CHECK enum status author_write_address(struct request *request, uint32_t author,
                                            const struct patient_key *patient, int64_t written_s,
                                            struct buffer *out, struct error *err);
#endif
