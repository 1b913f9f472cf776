#include "api/ledger/apply.h"

#include <stdlib.h>

#include "api/ledger/kinds.h"
#include "api/tokens.h"
#include "schema/json.h"
#include "store/backup/backup.h"
#include "store/catalogue.h"
#include "store/manifest.h"

static bool is_of_kind(const json_t *entry, const struct ledger_kind *kind)
{
    return bytes_is(json_bytes(json_object_get(entry, "kind")), kind->name);
}

static enum status list_held(struct database *db, const struct ledger_kind *kind, json_t *held,
                             struct error *err)
{
    json_t *documents = NULL;
    enum status st = catalogue_list(db->store, kind->name, &documents, err);
    for (size_t i = 0; st == ST_OK && i < json_array_size(documents); i++)
        st = ledger_kind_derive(kind, db, json_array_get(documents, i), held, err);
    json_decref(documents);
    return st;
}

/* An entry is later than the backup if the backup lacks it, so no clock is trusted for that. */
static enum status apply_kind(struct ledger_replay replay, const struct ledger_kind *kind,
                              const struct ledger_content *ledger, struct error *err)
{
    json_t *held = json_array();
    json_t *given = json_array();
    json_t *later = json_array();
    struct ledger_content seen = {0};
    enum status st = list_held(replay.db, kind, held, err);
    for (size_t i = 0; i < json_array_size(held); i++)
        ledger_content_add(&seen, json_array_get(held, i));
    const char *text = NULL;
    json_t *entry = NULL;
    json_object_foreach(ledger->entries, text, entry)
    {
        if (!is_of_kind(entry, kind))
            continue;
        json_array_append(given, entry);
        if (ledger_content_add(&seen, entry))
            json_array_append(later, entry);
    }
    replay.held = held;
    replay.given = given;
    replay.later = later;
    if (st == ST_OK)
        st = kind->apply(&replay, err);
    ledger_content_free(&seen);
    json_decref(held);
    json_decref(given);
    json_decref(later);
    return st;
}

/* To pass over such an entry could leave open what it closed. */
static enum status refuse_unknown_kinds(const struct ledger_content *ledger, struct error *err)
{
    const char *text = NULL;
    json_t *entry = NULL;
    json_object_foreach(ledger->entries, text, entry)
    {
        size_t i = 0;
        while (i < LEDGER_KINDS && !is_of_kind(entry, &ledger_kinds[i]))
            i++;
        if (i == LEDGER_KINDS)
            return error_set(err, ST_NEWER_FORMAT,
                             "cannot apply the ledger: a newer version has added to it");
    }
    return ST_OK;
}

/* Entries about tokens that this backup lacks still matter if a later one is restored. */
static enum status carry_over(struct store *store, const struct ledger_content *ledger,
                              int64_t backup_ms, struct error *err)
{
    char *path = ledger_file_path(store_vault(store), store_folder(store), NULL);
    struct ledger_content carried = {.entries = json_copy(ledger->entries),
                                     .date_ms = ledger->date_ms};
    json_t *restored = ledger_restore_entry(MAX(ledger->date_ms, backup_ms - 1));
    ledger_content_add(&carried, restored);
    json_decref(restored);
    enum status st = ledger_file_update(store_vault(store), path, &carried, err);
    ledger_content_free(&carried);
    free(path);
    return st;
}

static enum status apply_all(struct ledger_replay replay, const struct ledger_content *ledger,
                             struct error *err)
{
    enum status st = tokens_open(replay.db->store, &replay.tokens, err);
    for (size_t i = 0; i < LEDGER_KINDS && st == ST_OK; i++)
        st = apply_kind(replay, &ledger_kinds[i], ledger, err);
    tokens_close(replay.tokens);
    return st;
}

enum status ledger_finish_restore(const struct store_options *options,
                                  const struct ledger_content *ledger,
                                  struct ledger_outcome *outcome, struct error *err)
{
    struct store_options unfinished = *options;
    unfinished.finishes_restore = true;
    struct ledger_replay replay = {.outcome = outcome};
    outcome->is_current = ledger->date_ms >= outcome->backup_ms;
    enum status st = refuse_unknown_kinds(ledger, err);
    if (st == ST_OK)
        st = database_open(&unfinished, &replay.db, err);
    if (st == ST_OK)
        st = apply_all(replay, ledger, err);
    if (st == ST_OK)
        st = carry_over(replay.db->store, ledger, outcome->backup_ms, err);
    if (st == ST_OK)
        st = backup_finish_restore(replay.db->store, err);
    database_close(replay.db);
    return st;
}

enum status ledger_apply_to_set_aside(const char *node_folder, const char *folder,
                                      struct error *err)
{
    struct manifest node = {0};
    struct manifest own = {0};
    struct ledger_content ledger = {0};
    struct ledger_replay replay = {.outcome = &(struct ledger_outcome){.is_current = true}};
    enum status st = manifest_read(folder, &own, err); /* or opening it would make a store */
    if (st == ST_NOT_FOUND)
        error_set(err, st, "%s holds no replicas that were set aside", folder);
    if (st == ST_OK)
        st = manifest_read(node_folder, &node, err);
    if (st == ST_OK)
        st = database_open(&(struct store_options){.folder = folder, .key_file = node.key_file},
                           &replay.db, err);
    if (st == ST_OK)
        st = ledger_file_read_all(store_vault(replay.db->store), node_folder, &ledger, err);
    if (st == ST_OK)
        st = apply_all(replay, &ledger, err);
    database_close(replay.db);
    ledger_content_free(&ledger);
    free(node.key_file);
    free(own.key_file);
    return st;
}
