#include <stdio.h>

#include "cli/commands.h"
#include "cli/output.h"
#include "store/keyfile.h"

static enum status make_key(struct invocation *invocation, struct error *err)
{
    uint8_t secret[VAULT_SECRET_BYTES];
    vault_random(secret, sizeof secret);
    enum status st = keyfile_write(invocation->arguments[0], secret, err);
    explicit_bzero(secret, sizeof secret);
    if (st == ST_OK)
        output_line(stdout, "wrote a new key to %s", invocation->arguments[0]);
    return st;
}

const struct command key_new_command = {
    .name = "key new",
    .arguments = "FILE",
    .summary = "make the key that a cluster's nodes share",
    .details =
        "Copy the file to each node, and name it there with --key-file. Nothing can be read\n"
        "without it. One machine alone makes its own. A file that exists is never replaced.",
    .reach = REACH_NOTHING,
    .run = make_key,
};
