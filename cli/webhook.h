/* webhook.h: sending a server's alerts through libcurl, between remote_start and remote_finish. */
#ifndef CLI_WEBHOOK_H
#define CLI_WEBHOOK_H
#include "api/monitor/monitor.h"

/* Whether `address` is an http or https URL. */
bool webhook_is_address(const char *address);

/* A webhook_sender. Only a 2xx answer is success; a redirect is not followed. */
MUST_CHECK enum status webhook_send(const char *address, struct bytes body,
                                    const atomic_bool *stopping, struct error *err);
#endif
