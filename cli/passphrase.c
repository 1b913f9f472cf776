#include "cli/passphrase.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/locale.h"
#include "cli/output.h"

enum { ADVISED_BYTES = 12 };

static enum status ask(struct invocation *invocation, const char *option, bool is_new,
                       struct bytes *typed, struct error *err)
{
    if (!isatty(STDIN_FILENO))
        return command_misused(invocation, err,
                               "a passphrase is needed: set SUIFANG_PASSPHRASE, or give --%s",
                               option);
    *typed = arena_copy(&invocation->arena, bytes_of(getpass(locale_text("Passphrase: "))));
    if (is_new && !bytes_equal(*typed, bytes_of(getpass(locale_text("The same again: ")))))
        return error_set(err, ST_BAD_REQUEST, "the two passphrases differ");
    return ST_OK;
}

enum status passphrase_get(struct invocation *invocation, const char *option, bool is_new,
                           struct bytes *passphrase, struct error *err)
{
    const char *path = option_text(invocation, option);
    struct bytes given = bytes_of(getenv("SUIFANG_PASSPHRASE"));
    enum status st = ST_OK;
    if (path) {
        struct buffer file = {0};
        st = file_load(path, 4 * KIB, &file, err);
        given = arena_copy(&invocation->arena, buffer_bytes(&file));
        buffer_wipe(&file);
    } else if (!given.data) {
        st = ask(invocation, option, is_new, &given, err);
    }
    if (st != ST_OK)
        return st;
    if (!text_is_utf8(given))
        return command_misused(invocation, err, "the passphrase is not UTF-8");
    /* So that it is the same typed, or saved by any editor. */
    *passphrase = text_compose(text_trim(given), &invocation->arena);
    if (!passphrase->len)
        return command_misused(invocation, err, "the passphrase is empty");
    if (is_new && passphrase->len < ADVISED_BYTES)
        output_line(stderr, "A passphrase this short can be guessed; several words are safer.");
    return ST_OK;
}
