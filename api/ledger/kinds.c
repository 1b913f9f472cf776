#include "api/ledger/kinds.h"

#include "api/erasure.h"
#include "api/staff/accounts.h"
#include "base/words.h"
#include "ingest/privacy/reapply.h"
#include "schema/json.h"
#include "store/backup/backup.h"
#include "store/catalogue.h"

static enum status derive_backup(struct database *db, const json_t *made_ms, json_t *entries,
                                 struct error *err)
{
    (void)db;
    (void)err;
    json_array_append_new(
        entries, json_pack("{ss sI}", "action", "back_up", "time_ms", json_integer_value(made_ms)));
    return ST_OK;
}

/* A ledger that has heard of the backup is later than it, whatever the nodes' clocks say. */
static enum status apply_backups(struct ledger_replay *replay, struct error *err)
{
    struct ledger_outcome *outcome = replay->outcome;
    (void)err;
    for (size_t i = 0; i < json_array_size(replay->given); i++)
        outcome->is_current |= json_integer_value(json_object_get(json_array_get(replay->given, i),
                                                                  "time_ms")) == outcome->backup_ms;
    return ST_OK;
}

static const struct {
    const char *action, *member;
} token_times[] = {{"create", "created_ms"},
                   {"revoke", "revoked_ms"},
                   {"suspend", "suspended_ms"},
                   {"resume", "resumed_ms"},
                   {"edit", "edited_ms"}};

/* A token is known by its hash, since a store restored without a ledger gives its ids again. */
static enum status derive_token(struct database *db, const json_t *document, json_t *entries,
                                struct error *err)
{
    (void)db;
    (void)err;
    for (size_t i = 0; i < COUNT_OF(token_times); i++)
        if (json_object_get(document, token_times[i].member))
            json_array_append_new(
                entries, json_pack("{ss so sI sI}", "action", token_times[i].action, "hash",
                                   json_of_bytes(json_bytes(json_object_get(document, "hash"))),
                                   "id", token_number(document, "id"), "time_ms",
                                   token_number(document, token_times[i].member)));
    if (json_object_get(document, "edited_ms"))
        json_object_set_new(json_array_get(entries, json_array_size(entries) - 1), "settings",
                            account_settings(document));
    return ST_OK;
}

/* By each token's hash, the last time of each action, and the settings of an account's last edit.
 */
static json_t *gather_times(const json_t *entries, uint32_t *last_id)
{
    json_t *by_hash = json_object();
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *hash = json_string_value(json_object_get(entry, "hash"));
        const char *action = json_string_value(json_object_get(entry, "action"));
        if (!json_object_get(by_hash, hash))
            json_object_set_new(by_hash, hash, json_object());
        json_t *times = json_object_get(by_hash, hash);
        if (token_number(entry, "time_ms") > token_number(times, action)) {
            json_object_set(times, action, json_object_get(entry, "time_ms"));
            if (json_object_get(entry, "settings"))
                json_object_set(times, "settings", json_object_get(entry, "settings"));
        }
        *last_id = MAX(*last_id, (uint32_t)token_number(entry, "id"));
    }
    return by_hash;
}

/* A ledger that never heard of a token, as that of a store restored from an earlier backup has not,
 * would not have heard of its revocation either. */
static void update_token(json_t *document, const json_t *times, struct ledger_outcome *outcome)
{
    if (json_object_get(times, "revoke")) {
        token_mark_revoked(document, token_number(times, "revoke"));
        outcome->revoked++;
        return;
    }
    json_object_del(document, "sessions"); /* any of them may have been ended since */
    if (token_number(times, "edit") > token_number(document, "edited_ms"))
        account_replace_settings(document, json_object_get(times, "settings"));
    for (size_t i = 0; i < COUNT_OF(token_times); i++)
        if (token_number(times, token_times[i].action) >
            token_number(document, token_times[i].member))
            json_object_set(document, token_times[i].member,
                            json_object_get(times, token_times[i].action));
    if (!times || !outcome->is_current)
        token_mark_suspended(document, true);
    outcome->suspended += token_is_suspended(document);
}

static enum status decide_tokens(void *context, struct txn *txn, struct error *err)
{
    const struct ledger_replay *replay = context;
    json_t *documents = NULL;
    if (catalogue_list_in(txn, TOKEN_KIND, &documents, err) != ST_OK)
        return err->status;
    uint32_t last_id = 0;
    json_t *by_hash = gather_times(replay->given, &last_id);
    replay->outcome->revoked = replay->outcome->suspended = 0;
    for (size_t i = 0; i < json_array_size(documents); i++) {
        json_t *document = json_array_get(documents, i);
        if (json_object_get(document, "revoked_ms"))
            continue;
        const char *hash = json_string_value(json_object_get(document, "hash"));
        update_token(document, json_object_get(by_hash, hash), replay->outcome);
        catalogue_put(txn, TOKEN_KIND, CATALOGUE_NUMBER((uint32_t)token_number(document, "id")),
                      document);
    }
    json_decref(by_hash);
    json_decref(documents);
    return catalogue_skip_numbers(txn, TOKEN_KIND, last_id, err);
}

static enum status apply_tokens(struct ledger_replay *replay, struct error *err)
{
    return commit_run(replay->db->store, decide_tokens, replay, err);
}

static enum status finish_erasures(void *context, struct error *err)
{
    const struct ledger_replay *replay = context;
    return erasures_finish_alone(replay->db, replay->tokens, err);
}

static enum status apply_withheld(struct ledger_replay *replay, struct error *err)
{
    return reapply_events(replay->db, replay->held, replay->later, finish_erasures, replay,
                          &replay->outcome->patients, err);
}

const struct ledger_kind ledger_kinds[LEDGER_KINDS] = {
    {BACKUP_KIND, derive_backup, apply_backups},
    {TOKEN_KIND, derive_token, apply_tokens},
    {WITHHELD_KIND, reapply_list_events, apply_withheld},
};

enum status ledger_kind_derive(const struct ledger_kind *kind, struct database *db,
                               const json_t *document, json_t *entries, struct error *err)
{
    size_t first = json_array_size(entries);
    enum status st = kind->derive(db, document, entries, err);
    for (size_t i = first; i < json_array_size(entries); i++)
        json_object_set_new(json_array_get(entries, i), "kind", json_string(kind->name));
    return st;
}

bool ledger_entry_can_wait(const json_t *entry)
{
    return words_find("create resume", json_bytes(json_object_get(entry, "action")), NULL);
}
