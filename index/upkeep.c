#include "index/upkeep.h"

#include <stdlib.h>

#include "index/entry.h"
#include "index/indexes.h"
#include "index/search_terms.h"
#include "index/statistics.h"

struct upkeep {
    struct database *db;
    struct txn *txn;
    const struct index_set *set;
    const struct index *built_in; /* of the last row's item */
    struct index_entry entry;
    struct arena scratch;
    uint64_t rows;
};

struct upkeep *upkeep_new(struct database *db, struct txn *txn)
{
    struct upkeep *upkeep = mem_zeroed(1, sizeof *upkeep);
    upkeep->db = db;
    upkeep->txn = txn;
    upkeep->set = indexes_now(db);
    upkeep->entry.vault = store_vault(db->store);
    return upkeep;
}

void upkeep_free(struct upkeep *upkeep)
{
    if (!upkeep)
        return;
    statistics_note_changes(upkeep->db->statistics, upkeep->rows);
    entry_free(&upkeep->entry);
    arena_free(&upkeep->scratch);
    free(upkeep);
}

/* NULL if there is no such item. */
static const struct index *turn_to_item(struct upkeep *upkeep, unsigned item)
{
    if (upkeep->built_in && upkeep->built_in->number == item)
        return upkeep->built_in;
    const struct dataset *dataset = schema_dataset(upkeep->db->schema, item);
    if (!dataset)
        return NULL;
    indexes_note_item(upkeep->db, item);
    upkeep->entry.dataset = dataset;
    return upkeep->built_in = indexes_built_in(upkeep->db, dataset);
}

enum status upkeep_row(struct upkeep *upkeep, struct patient *patient, struct arena *arena,
                       const struct rowkey *key, const struct row *before, const struct row *after,
                       struct error *err)
{
    unsigned item = rowkey_item(key);
    if (patient->state & PATIENT_RESTRICTED)
        return ST_OK;
    const struct index *built_in = turn_to_item(upkeep, item);
    if (!built_in)
        return error_set(err, ST_DAMAGED, "a record is of an unknown item");

    upkeep->rows++;
    struct index_entry *entry = &upkeep->entry;
    for (size_t i = 0; i <= upkeep->set->count; i++) {
        const struct index *index = i ? upkeep->set->all[i - 1] : built_in;
        if (index->dataset->number != item)
            continue;
        if (index->changed_homes && !index->changed_homes[patient_home(&key->patient)])
            index->changed_homes[patient_home(&key->patient)] = true;
        /* If the key stays the same, the later change stands. */
        if (before) {
            if (entry_make(entry, index, patient, arena, key, before, err) != ST_OK)
                return err->status;
            txn_delete(upkeep->txn, key_bytes(&entry->key));
        }
        if (after) {
            if (entry_make(entry, index, patient, arena, key, after, err) != ST_OK)
                return err->status;
            txn_put(upkeep->txn, key_bytes(&entry->key), buffer_bytes(&entry->value));
        }
    }
    return ST_OK;
}

enum status upkeep_spelling(struct upkeep *upkeep, const struct patient *patient, uint32_t spelling,
                            bool added, struct error *err)
{
    struct search_terms terms = {0};
    arena_reset(&upkeep->scratch);
    enum status st = search_terms_of_identity(
        upkeep->entry.vault, patient->spellings[spelling].identity, &upkeep->scratch, &terms, err);
    for (size_t i = 0; i < terms.count; i++) {
        struct key key;
        search_term_key(&key, terms.items[i], &patient->key, spelling);
        if (added)
            txn_put(upkeep->txn, key_bytes(&key), BYTES_NONE);
        else
            txn_delete(upkeep->txn, key_bytes(&key));
    }
    return st;
}

bool upkeep_is_local(struct database *db)
{
    const struct index_set *set = indexes_now(db);
    for (size_t i = 0; i < set->count; i++)
        if (set->all[i]->table == TABLE_GLOBAL_INDEX)
            return false;
    return true;
}
