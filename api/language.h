/* language.h: a response in the language that its request asks for.
 * Handlers and other nodes speak English, and the node that took the request translates. */
#ifndef API_LANGUAGE_H
#define API_LANGUAGE_H
#include "api/request.h"

bool language_is_chinese(const struct request *request);

/* Translates the messages in a finished JSON body. A stream must translate its own. */
void language_translate_response(struct request *request);
#endif
