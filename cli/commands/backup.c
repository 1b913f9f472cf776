#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/calendar.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/passphrase.h"
#include "store/backup.h"

#define PASSPHRASE_OPTION "passphrase-file"
#define PASSPHRASE_HELP "read the passphrase here, in place of SUIFANG_PASSPHRASE or asking"

static void show(const struct invocation *invocation, const char *done,
                 const struct backup_summary *summary)
{
    struct buffer made = {0};
    calendar_write_time(&made, summary->made_ms / 1000 * 1000, summary->utc_offset_minutes);
    unsigned long long records = summary->records;
    unsigned long long files = summary->files;
    unsigned long long bytes = summary->bytes;
    if (invocation->json)
        output_line(stdout,
                    "{\"made\":\"%s\",\"records\":%llu,\"attachments\":%llu,\"bytes\":%llu}",
                    buffer_text(&made), records, files, bytes);
    else
        output_line(stdout, "%s Made: %s; records: %llu; attachments: %llu; bytes: %llu.", done,
                    buffer_text(&made), records, files, bytes);
    buffer_free(&made);
}

static enum status back_up(struct invocation *invocation, struct error *err)
{
    struct backup_draft draft;
    struct backup_summary summary;
    struct bytes passphrase = BYTES_NONE;
    struct call call = {
        .method = METHOD_POST, .download = backup_draft_add, .download_context = &draft};
    call_path(&call, "/v1/backup");
    enum status st = passphrase_get(invocation, PASSPHRASE_OPTION, true, &passphrase, err);
    if (st == ST_OK) {
        call.json = json_pack("{ss%}", "passphrase", passphrase.data, passphrase.len);
        st = backup_draft_open(&draft, invocation->arguments[0], err);
        if (st == ST_OK)
            st = client_send(invocation, &call, err);
        if (st == ST_OK)
            st = backup_draft_finish(&draft, passphrase, &summary, err);
        backup_draft_close(&draft);
    }
    if (st == ST_OK)
        show(invocation, "The backup is written and verified.", &summary);
    call_free(&call);
    return st;
}

static enum status make_store(struct invocation *invocation, const char *path,
                              struct bytes passphrase, struct backup_summary *summary,
                              struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "could not open %s", path);
    owner_enter(invocation->owner);
    enum status st = backup_restore_from(fd, passphrase, &invocation->store, summary, err);
    owner_leave(invocation->owner);
    close(fd);
    return st;
}

static enum status check_restored(struct invocation *invocation, struct error *err)
{
    struct call call = {.method = METHOD_POST};
    call_path(&call, "/v1/check");
    enum status st = client_send(invocation, &call, err);
    if (st == ST_OK && !json_is_true(json_object_get(call.document, "ok"))) {
        error_set(err, ST_DAMAGED, "the store is restored, but was damaged when it was backed up");
        st = error_hint(err, "Run suifang check to see how, or restore an earlier backup.");
    }
    call_free(&call);
    return st;
}

static enum status restore(struct invocation *invocation, struct error *err)
{
    const char *path = invocation->arguments[0];
    bool only_verify = option_text(invocation, "verify");
    struct backup_summary summary;
    struct bytes passphrase;
    /* Read through first, so that a bad file leaves nothing behind. */
    enum status st = passphrase_get(invocation, PASSPHRASE_OPTION, false, &passphrase, err);
    if (st == ST_OK)
        st = backup_restore(path, passphrase, NULL, &summary, err);
    if (st == ST_OK && !only_verify)
        st = make_store(invocation, path, passphrase, &summary, err);
    if (st == ST_OK && !only_verify)
        st = check_restored(invocation, err);
    if (st == ST_OK)
        show(invocation,
             only_verify ? "The backup is whole." : "The store is restored and checked.", &summary);
    return st;
}

const struct command backup_command = {
    .name = "backup",
    .arguments = "FILE",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "write the whole store to one encrypted file, and verify it",
    .details = "A server goes on working meanwhile. The file holds the store's key, so it and the\n"
               "passphrase are all that a restore needs. Without the passphrase it is useless.",
    .options =
        (const struct command_option[]){{PASSPHRASE_OPTION, "FILE", .help = PASSPHRASE_HELP}, {0}},
    .run = back_up,
};

const struct command restore_command = {
    .name = "restore",
    .arguments = "FILE",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "make a store from a backup, and check it",
    .details =
        "The data folder must hold no store. Tokens work as they did when the backup was made.",
    .options =
        (const struct command_option[]){
            {PASSPHRASE_OPTION, "FILE", .help = PASSPHRASE_HELP},
            {"verify", .help = "only read the backup through, and restore nothing"},
            {"json", .help = "print the summary as JSON"},
            {0},
        },
    .reach = REACH_FOLDER,
    .run = restore,
};
