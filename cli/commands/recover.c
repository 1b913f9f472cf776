/* Giving a cluster what only the replicas that a node has set aside still hold. Those are a store
 * of their own (docs/cluster.md), so this is an export from it and an ordinary import. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "api/ledger/apply.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

#define REASON "repeated from a replica that was set aside"

enum { LOCK_PATIENCE_US = 60000000, LOCK_POLL_US = 50000 };

struct set_aside_recovery {
    struct invocation *cluster;
    struct invocation aside;
    int pipe_fd; /* that the export is written to */
    struct error export_result;
};

/* The node does the same now and then, and has the folder meanwhile. */
static enum status apply_ledger(const struct set_aside_recovery *recovery, struct error *err)
{
    int64_t give_up_us = clock_steady_us() + LOCK_PATIENCE_US;
    enum status st;
    owner_enter(recovery->cluster->owner);
    while ((st = ledger_apply_to_set_aside(recovery->cluster->store.folder,
                                           recovery->aside.store.folder, err)) == ST_LOCKED &&
           clock_steady_us() < give_up_us)
        usleep(LOCK_POLL_US);
    owner_leave(recovery->cluster->owner);
    return st;
}

/* A list of what is withheld or revoked, as each side has it. */
struct recovered_list {
    struct call aside, cluster;
    const json_t *aside_rows, *cluster_rows;
};

static enum status list_both(struct set_aside_recovery *recovery, const char *path,
                             const char *member, struct recovered_list *listing, struct error *err)
{
    call_path(&listing->aside, path);
    call_path(&listing->cluster, path);
    if (client_send(&recovery->aside, &listing->aside, err) != ST_OK ||
        client_send(recovery->cluster, &listing->cluster, err) != ST_OK)
        return err->status;
    listing->aside_rows = json_object_get(listing->aside.document, member);
    listing->cluster_rows = json_object_get(listing->cluster.document, member);
    return ST_OK;
}

static void listing_free(struct recovered_list *listing)
{
    call_free(&listing->aside);
    call_free(&listing->cluster);
}

static bool agree(const json_t *one, const json_t *other, const char *member)
{
    return json_equal(json_object_get(one, member), json_object_get(other, member));
}

/* The cluster's row with the same `member`, or NULL. */
static const json_t *counterpart(const struct recovered_list *listing, const json_t *row,
                                 const char *member)
{
    for (size_t i = 0; i < json_array_size(listing->cluster_rows); i++)
        if (agree(row, json_array_get(listing->cluster_rows, i), member))
            return json_array_get(listing->cluster_rows, i);
    return NULL;
}

/* Frees the call. The cluster may have lost the patient too. */
static enum status repeat(struct set_aside_recovery *recovery, struct call *call, struct error *err)
{
    enum status st = option_text(recovery->cluster, "dry-run")
                         ? ST_OK
                         : client_send(recovery->cluster, call, err);
    call_free(call);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

static enum status repeat_withholdings(struct set_aside_recovery *recovery, struct error *err)
{
    struct recovered_list listing = {0};
    enum status st = list_both(recovery, "/v1/withheld", "patients", &listing, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(listing.aside_rows); i++) {
        const json_t *row = json_array_get(listing.aside_rows, i);
        const json_t *known = counterpart(&listing, row, "patient");
        const char *patient = text_member(row, "patient");
        bool is_restricted = !strcmp(text_member(row, "state"), "restricted");
        if (is_restricted)
            output_line(stderr, "Patient %s is restricted, and is not imported.", patient);
        if (known && (is_restricted || agree(row, known, "state")))
            continue;
        struct call call = {.method = is_restricted ? METHOD_PUT : METHOD_DELETE};
        call_path(&call, "/v1/patients");
        call_segment(&call, patient);
        call_path(&call, is_restricted ? "/restriction" : "");
        call_param(&call, "reason", REASON);
        if (is_restricted)
            output_line(stderr, "To be restricted again: patient %s", patient);
        else
            output_line(stderr, "To be erased again: patient %s", patient);
        st = repeat(recovery, &call, err);
    }
    listing_free(&listing);
    return st;
}

/* The cluster may have given a lost token's id to another. */
static enum status repeat_revocations(struct set_aside_recovery *recovery, struct error *err)
{
    struct recovered_list listing = {0};
    enum status st = list_both(recovery, "/v1/tokens", "tokens", &listing, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(listing.aside_rows); i++) {
        const json_t *row = json_array_get(listing.aside_rows, i);
        const json_t *known = counterpart(&listing, row, "id");
        if (!json_object_get(row, "revoked") || !agree(row, known, "created") ||
            json_object_get(known, "revoked"))
            continue;
        json_int_t id = json_integer_value(json_object_get(row, "id"));
        struct call call = {.method = METHOD_DELETE};
        buffer_printf(&call.target, "/v1/tokens/%" JSON_INTEGER_FORMAT, id);
        output_line(stderr, "To be revoked again: token %" JSON_INTEGER_FORMAT, id);
        st = repeat(recovery, &call, err);
    }
    listing_free(&listing);
    return st;
}

static enum status write_piece(void *context, struct bytes piece, struct error *err)
{
    struct set_aside_recovery *recovery = context;
    return file_write(recovery->pipe_fd, piece, "the import", err);
}

static void *export_records(void *context)
{
    struct set_aside_recovery *recovery = context;
    struct call call = {.download = write_piece, .download_context = recovery};
    call_path(&call, "/v1/export");
    recovery->export_result.status = client_send(&recovery->aside, &call, &recovery->export_result);
    call_free(&call);
    close(recovery->pipe_fd);
    return NULL;
}

/* Through a pipe, since a file would hold identities in the clear. */
static enum status import_records(struct set_aside_recovery *recovery, struct error *err)
{
    static char standard_input[] = "-";
    int ends[2];
    pthread_t exporter;
    if (pipe(ends) != 0 || dup2(ends[0], STDIN_FILENO) < 0)
        return error_from_errno(err, errno, "could not make a pipe");
    close(ends[0]);
    signal(SIGPIPE, SIG_IGN);
    recovery->pipe_fd = ends[1];
    if (thread_start(&exporter, "export", export_records, recovery, err) != ST_OK)
        return err->status;
    recovery->cluster->arguments[0] = standard_input;
    enum status st = import_command.run(recovery->cluster, err);
    close(STDIN_FILENO); /* which ends an export that is no longer read */
    pthread_join(exporter, NULL);
    return st != ST_OK || recovery->export_result.status == ST_OK
               ? st
               : (*err = recovery->export_result).status;
}

/* Of the joins in a list of hospitals, one that can be undone now, borrowed; NULL if there is none.
 * That is one into a root. */
static json_t *find_outer_join(const json_t *hospitals)
{
    for (size_t i = 0; i < json_array_size(hospitals); i++) {
        const json_t *root = json_array_get(hospitals, i);
        const json_t *joined = json_object_get(root, "joined");
        for (size_t j = 0; j < json_array_size(joined); j++)
            if (!strcmp(text_member(json_array_get(joined, j), "into"),
                        text_member(root, "hospital")))
                return json_array_get(joined, j);
    }
    return NULL;
}

static enum status send_join(struct invocation *aside, enum method method, const json_t *join,
                             struct error *err)
{
    struct call call = {.method = method};
    if (method == METHOD_POST)
        call.json = json_pack("{ss}", "into", text_member(join, "into"));
    call_path(&call, "/v1/hospitals");
    call_segment(&call, text_member(join, "hospital"));
    call_path(&call, "/join");
    enum status st = client_send(aside, &call, err);
    call_free(&call);
    return st;
}

/* Undoes every join in the folder, and lists them in `parted`, the last to be undone first. */
static enum status part_hospitals(struct invocation *aside, json_t *parted, struct error *err)
{
    enum status st = ST_OK;
    for (bool has_more = true; st == ST_OK && has_more;) {
        struct call list = {0};
        call_path(&list, "/v1/hospitals");
        st = client_send(aside, &list, err);
        json_t *join = find_outer_join(json_object_get(list.document, "hospitals"));
        has_more = join;
        if (join && (st = send_join(aside, METHOD_DELETE, join, err)) == ST_OK)
            json_array_insert(parted, 0, join);
        call_free(&list);
    }
    return st;
}

/* An export shows joined hospitals as one, and a record that both sent once. So the folder's joins
 * are undone while it is read, and each record goes in as the hospital that sent it. */
static enum status import_as_sent(struct set_aside_recovery *recovery, struct error *err)
{
    json_t *parted = json_array();
    enum status st = part_hospitals(&recovery->aside, parted, err);
    if (st == ST_OK)
        st = import_records(recovery, err);
    for (size_t i = 0; i < json_array_size(parted); i++) {
        enum status joined = send_join(&recovery->aside, METHOD_POST, json_array_get(parted, i),
                                       st == ST_OK ? err : &(struct error){0});
        st = st == ST_OK ? joined : st;
    }
    json_decref(parted);
    return st;
}

static enum status recover(struct invocation *invocation, struct error *err)
{
    struct set_aside_recovery recovery = {.cluster = invocation,
                                          .aside = {.command = invocation->command,
                                                    .store.folder = invocation->arguments[0],
                                                    .owner = invocation->owner}};
    /* A node answers only once it has heard of every erasure, and has those in its ledger. */
    struct call call = {0};
    call_path(&call, "/v1/tokens/self");
    enum status st = client_send(invocation, &call, err);
    call_free(&call);
    if (st == ST_OK)
        st = apply_ledger(&recovery, err);
    if (st == ST_OK)
        st = repeat_revocations(&recovery, err);
    if (st == ST_OK)
        st = repeat_withholdings(&recovery, err);
    if (st == ST_OK)
        st = import_as_sent(&recovery, err);
    client_close(recovery.aside.client);
    return st;
}

const struct command recover_command = {
    .name = "recover",
    .arguments = "FOLDER",
    .summary = "import the replicas that a node set aside when NATS lost writes",
    .details =
        "Run it beside that node, while it is up. It repeats the revocations, erasures and\n"
        "restrictions that were lost, and then imports the records as suifang import would.\n"
        "Repeating it is harmless. The folder stays until you remove it.\n\n"
        "  suifang recover /var/lib/suifang/set-aside/1767225600000 --dry-run",
    .options =
        (const struct command_option[]){
            {"on-conflict", "MODE", "reject, correct or keep a row that differs from a stored one",
             "on_conflict", false},
            {"reason", "TEXT", "kept with each correction", "reason", false},
            {"dry-run", NULL, "show what would be done, and store nothing", "dry_run", false},
            {"rejects", "FILE", .help = "save the rejected rows, with reasons"},
            {0},
        },
    .reach = REACH_FOLDER,
    .run = recover,
};
