#include "index/lister.h"

#include "index/walk.h"

void lister_open(struct lister *lister, struct database *db, struct view *view)
{
    lister->iter = iter_new(view);
    lister->entry.vault = store_vault(db->store);
    lister->entry.dataset = schema_dataset(db->schema, lister->index->dataset->number);
}

void lister_close(struct lister *lister)
{
    iter_free(lister->iter);
    arena_free(&lister->arena);
    entry_free(&lister->entry);
}

void lister_seek(struct lister *lister, uint32_t home)
{
    struct key key;
    key_start(&key, TABLE_RECORDS);
    if (home == PATIENT_HOMES) {
        iter_seek_past(lister->iter, key_bytes(&key));
        return;
    }
    key_add_be(&key, home, 2);
    iter_seek(lister->iter, key_bytes(&key));
}

uint32_t lister_home(const struct lister *lister)
{
    const struct iter *iter = lister->iter;
    if (!iter->valid || key_table_of(iter->key) != TABLE_RECORDS)
        return PATIENT_HOMES;
    uint32_t home = key_home(iter->key);
    if (home >= PATIENT_HOMES)
        view_damaged(iter->view, "a patient's key");
    return MIN(home, PATIENT_HOMES);
}

enum status lister_step(struct lister *lister, struct error *err)
{
    const struct index *index = lister->index;
    struct index_entry *entry = &lister->entry;
    struct iter *iter = lister->iter;
    struct patient patient;
    arena_reset(&lister->arena);
    if (!walk_patient(iter, &lister->arena, &patient))
        return view_status(iter->view, err);
    for (const struct rowkey *key; (key = walk_row(iter, &patient)); iter_next(iter)) {
        struct row row;
        lister->rows++;
        if (rowkey_item(key) != index->dataset->number || patient.state & PATIENT_RESTRICTED)
            continue;
        if (!row_decode(iter->value, &row))
            return error_set(err, ST_DAMAGED, "a record is malformed");
        if (row.flags & ROW_VOIDED)
            continue;
        if (entry_make(entry, index, &patient, &lister->arena, key, &row, err) != ST_OK)
            return err->status;
        lister->put(lister->context, key_bytes(&entry->key), buffer_bytes(&entry->value));
    }
    return ST_OK;
}
