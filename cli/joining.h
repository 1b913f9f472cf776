/* joining.h: the options with which `serve` is a node of a cluster. */
#ifndef CLI_JOINING_H
#define CLI_JOINING_H
#include "cli/command.h"
#include "cluster/startup.h"

/* Without --nats it leaves `options->node` NULL. Waiting ends on a blocked SIGTERM or SIGINT. */
MUST_CHECK enum status joining_read(struct invocation *invocation, struct cluster_options *options,
                                    struct error *err);
#endif
