#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/ledger/apply.h"
#include "base/calendar.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/passphrase.h"
#include "schema/json.h"
#include "store/backup/backup.h"

#define PASSPHRASE_OPTION "passphrase-file"
#define PASSPHRASE_HELP "read the passphrase here, in place of SUIFANG_PASSPHRASE or asking"

static json_t *time_of(const struct backup_summary *summary, int64_t time_ms)
{
    struct buffer text = {0};
    calendar_write_time(&text, time_ms / 1000 * 1000, summary->utc_offset_minutes);
    json_t *time = json_of_bytes(buffer_bytes(&text));
    buffer_free(&text);
    return time;
}

/* `more` is added to the JSON, and may be NULL. */
static void show(const struct invocation *invocation, const char *done,
                 const struct backup_summary *summary, json_t *more)
{
    json_int_t records = (json_int_t)summary->records;
    json_int_t files = (json_int_t)summary->files;
    json_int_t bytes = (json_int_t)summary->bytes;
    json_t *made = time_of(summary, summary->made_ms);
    json_t *all = json_pack("{so sI sI sI}", "made", made, "records", records, "attachments", files,
                            "bytes", bytes);
    json_object_update(all, more);
    struct buffer text = {0};
    json_write(&text, all);
    if (invocation->json)
        output_line(stdout, "%s", buffer_text(&text));
    else
        output_line(stdout, "%s Made: %s; records: %lld; attachments: %lld; bytes: %lld.", done,
                    json_string_value(made), records, files, bytes);
    buffer_free(&text);
    json_decref(all);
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
        show(invocation, "The backup is written and verified.", &summary, NULL);
    call_free(&call);
    return st;
}

struct restoration {
    const char *path;
    struct bytes passphrase;
    struct backup_summary summary;
    struct ledger_content ledger;
    struct ledger_outcome outcome;
};

/* Every ledger of the store counts, since each may know what the others do not. */
static enum status read_ledgers(struct invocation *invocation, struct vault *vault,
                                struct restoration *restoration, struct error *err)
{
    struct ledger_content *ledger = &restoration->ledger;
    ledger->backup_ms = restoration->summary.made_ms;
    const char *beside = dirname(arena_printf(&invocation->arena, "%s", restoration->path));
    enum status st = option_text(invocation, "no-ledger")
                         ? ST_OK
                         : ledger_file_read_all(vault, beside, ledger, err);
    if (st != ST_OK && st != ST_NOT_FOUND)
        return error_hint(err, "Give --no-ledger to pass over those beside the backup, and name "
                               "another copy with --ledger: the old data folder has one.");
    const char *place = NULL;
    for (size_t i = 0; (place = option_nth(invocation, "ledger", i)); i++) {
        struct stat facts;
        bool is_folder = stat(place, &facts) == 0 && S_ISDIR(facts.st_mode);
        if ((is_folder ? ledger_file_read_all : ledger_file_read)(vault, place, ledger, err) !=
            ST_OK)
            return err->status;
    }
    return ST_OK;
}

/* Everything is read through first, so that a bad file leaves nothing behind. */
static enum status verify(struct invocation *invocation, struct restoration *restoration,
                          struct error *err)
{
    struct vault *vault = NULL;
    enum status st = backup_verify(restoration->path, restoration->passphrase,
                                   &restoration->summary, &vault, err);
    if (st == ST_OK)
        st = read_ledgers(invocation, vault, restoration, err);
    vault_free(vault);
    return st;
}

static enum status make_store(struct invocation *invocation, struct restoration *restoration,
                              struct error *err)
{
    int fd = open(restoration->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(err, errno, "could not open %s", restoration->path);
    owner_enter(invocation->owner);
    enum status st =
        backup_restore(fd, restoration->passphrase, &invocation->store, &restoration->summary, err);
    restoration->outcome.backup_ms = restoration->summary.made_ms;
    if (st == ST_OK)
        st = ledger_finish_restore(&invocation->store, &restoration->ledger, &restoration->outcome,
                                   err);
    owner_leave(invocation->owner);
    close(fd);
    return st;
}

/* On standard error, so that it is seen beside --json, and if the check then fails. */
static void warn_of_the_unknown(const struct ledger_content *ledger,
                                const struct ledger_outcome *outcome)
{
    if (!outcome->is_current)
        output_line(stderr,
                    "%s, so this store cannot know which tokens were revoked, or which patients "
                    "were erased or restricted, after the backup was made. Any such patients are "
                    "back. Restore again with --ledger, which can name the old data folder, or "
                    "else repeat those changes.",
                    ledger->date_ms ? "The ledger is older than the backup" : "There is no ledger");
    if (outcome->suspended)
        output_line(stderr,
                    "Tokens suspended: %zu, counting accounts. Look through suifang token list and "
                    "suifang user list, stop any that should not work, then run suifang token "
                    "resume.",
                    outcome->suspended);
}

static void show_restoration(const struct invocation *invocation,
                             const struct restoration *restoration, bool is_made)
{
    const struct ledger_outcome *outcome = &restoration->outcome;
    const struct reapplied *patients = &outcome->patients;
    int64_t date_ms = restoration->ledger.date_ms;
    json_t *date = date_ms ? time_of(&restoration->summary, date_ms) : json_null();
    json_t *more = json_pack("{so}", "ledger", date);
    if (is_made)
        json_object_update_new(more, json_pack("{sI sI sI sI sI}", "revoked",
                                               (json_int_t)outcome->revoked, "suspended",
                                               (json_int_t)outcome->suspended, "erased",
                                               (json_int_t)patients->erased, "restricted",
                                               (json_int_t)patients->restricted, "lifted",
                                               (json_int_t)patients->lifted));
    show(invocation, is_made ? "The store is restored and checked." : "The backup is whole.",
         &restoration->summary, more);
    if (!invocation->json && date_ms)
        output_line(stdout, "The ledger is dated %s, and knows of nothing later.",
                    json_string_value(date));
    if (!invocation->json && !date_ms && !is_made)
        output_line(stdout, "There is no ledger beside it, so a restore would bring back patients "
                            "who were erased or restricted since.");
    if (!invocation->json && date_ms && is_made)
        output_line(stdout,
                    "Tokens revoked: %zu; patients erased: %zu, restricted: %zu, lifted: %zu.",
                    outcome->revoked, patients->erased, patients->restricted, patients->lifted);
    json_decref(more);
}

static enum status check_restored(struct invocation *invocation, struct error *err)
{
    struct call call = call_route(invocation, "POST /v1/check");
    enum status st = client_send(invocation, &call, err);
    if (st == ST_OK && !flag_member(call.document, "ok")) {
        error_set(err, ST_DAMAGED, "the store is restored, but was damaged when it was backed up");
        st = error_hint(err, "Run suifang check to see how, or restore an earlier backup.");
    }
    call_free(&call);
    return st;
}

static enum status restore(struct invocation *invocation, struct error *err)
{
    struct restoration restoration = {.path = invocation->arguments[0]};
    bool makes = !option_text(invocation, "verify");
    enum status st =
        passphrase_get(invocation, PASSPHRASE_OPTION, false, &restoration.passphrase, err);
    if (st == ST_OK)
        st = verify(invocation, &restoration, err);
    if (st == ST_OK && makes && (st = make_store(invocation, &restoration, err)) == ST_OK) {
        warn_of_the_unknown(&restoration.ledger, &restoration.outcome);
        st = check_restored(invocation, err);
    }
    if (st == ST_OK)
        show_restoration(invocation, &restoration, makes);
    ledger_content_free(&restoration.ledger);
    return st;
}

const struct command backup_command = {
    .name = "backup",
    .arguments = "FILE",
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
    .summary = "make a store from a backup, and check it",
    .details =
        "The data folder must hold no store. What was revoked, erased, restricted or lifted after\n"
        "the backup is repeated from the ledger beside it, or from --ledger. With no ledger, the\n"
        "tokens are suspended until suifang token resume.",
    .options =
        (const struct command_option[]){
            {PASSPHRASE_OPTION, "FILE", .help = PASSPHRASE_HELP},
            {"ledger", "FILE", .help = "apply this ledger too, or those in this folder",
             .repeats = true},
            {"no-ledger", .help = "pass over the ledgers beside the backup"},
            {"verify", .help = "only read the backup through, and restore nothing"},
            {"json", .help = "print the summary as JSON"},
            {0},
        },
    .reach = REACH_FOLDER,
    .run = restore,
};
