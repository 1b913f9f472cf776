/* remote.h: a call sent to another process, through libcurl. Threads: any, once one is open. */
#ifndef CLI_REMOTE_H
#define CLI_REMOTE_H
#include <curl/curl.h>

#include "api/local.h"

/* The strings are borrowed. */
struct remote {
    const char *url;
    const char *socket_path, *token, *ca_file; /* each may be NULL */
};

void remote_start(void);
void remote_finish(void);

/* Points a transfer at an http or https URL; any other fails. */
void remote_set_url(CURL *curl, const char *url);

/* As local_send. */
MUST_CHECK enum status remote_send(const struct remote *remote, const struct local_call *call,
                                   struct error *err);
#endif
