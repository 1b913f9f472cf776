#include "ingest/privacy/traces.h"

#include <stdlib.h>

#include "base/map.h"
#include "ingest/slot.h"

void traces_free(struct traces *traces)
{
    buffer_free(&traces->keys);
    free(traces->links);
}

static void note_link(struct traces *traces, struct iter *iter)
{
    struct row row;
    /* A row starts with its flags, lowest bits first. */
    if (iter->key.len < 1 + ROWKEY_BYTES || !iter->value.len || !(iter->value.data[0] & ROW_LINKED))
        return;
    const struct rowkey *from = (const struct rowkey *)(iter->key.data + 1);
    if (!row_decode(iter->value, &row)) {
        view_damaged(iter->view, "a record");
        return;
    }
    bool left = iter->key.data[0] == TABLE_RECORDS && row.flags & ROW_VOIDED;
    if (patient_key_equal(&from->patient, &traces->patient) ||
        !(left || patient_key_equal(&row.link.patient, &traces->patient)))
        return;
    traces->links =
        mem_grow(traces->links, traces->link_count, &traces->link_capacity, sizeof(struct link));
    traces->links[traces->link_count++] = (struct link){*from, row.link, left, false};
}

static enum status search_shard(struct traces *traces, struct view *view, bool has_keys,
                                const atomic_bool *give_up, struct error *err)
{
    struct iter *iter = iter_new(view);
    for (iter_seek(iter, BYTES_NONE); iter->valid && !*give_up; iter_next(iter)) {
        if (iter->key.data[0] <= TABLE_VERSIONS)
            note_link(traces, iter);
        else if (!has_keys)
            break;
        else if (memmem(iter->key.data, iter->key.len, &traces->patient, PATIENT_BYTES))
            buffer_add_sized(&traces->keys, iter->key);
    }
    iter_free(iter);
    return *give_up ? error_set(err, ST_BUSY, "the server is stopping") : view_status(view, err);
}

static int compare_links(const void *a, const void *b)
{
    return memcmp(a, b, ROWKEY_BYTES);
}

/* A record may have been moved more than once on its way to the patient. */
static void choose_links(struct traces *traces)
{
    struct map blanked = {.value_size = 1};
    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < traces->link_count; i++) {
            struct link *link = &traces->links[i];
            if (link->is_cut || !(patient_key_equal(&link->to.patient, &traces->patient) ||
                                  map_find(&blanked, KEY_BYTES(&link->to))))
                continue;
            link->is_cut = grew = true;
            if (link->left)
                map_add(&blanked, KEY_BYTES(&link->from), NULL);
        }
    }
    map_free(&blanked);
    size_t count = 0;
    for (size_t i = 0; i < traces->link_count; i++)
        if (traces->links[i].is_cut)
            traces->links[count++] = traces->links[i];
    traces->link_count = count;
    if (count)
        qsort(traces->links, count, sizeof(struct link), compare_links);
}

enum status traces_find(struct store *store, struct traces *traces, const atomic_bool *give_up,
                        struct error *err)
{
    struct snapshot snapshot;
    if (snapshot_open(store, &snapshot, err) != ST_OK)
        return err->status;
    struct view *own = snapshot_view(&snapshot, patient_home(&traces->patient));
    enum status st =
        search_shard(traces, snapshot_view(&snapshot, HOME_GLOBAL), true, give_up, err);
    for (size_t i = 0; st == ST_OK && i < snapshot.count; i++)
        st = search_shard(traces, snapshot.views[i], snapshot.views[i] == own, give_up, err);
    snapshot_close(&snapshot);
    choose_links(traces);
    return st;
}

/* The reason for a move may well name the other patient, so it goes with the link. */
static enum status cut(struct slot *slot, const struct link *link, struct error *err)
{
    struct vault *vault = slot->chart->vault;
    struct tie *tie = &slot->ties[link->from.tie];
    bool blanks = link->left && !tie_is_live(tie);
    for (size_t i = 0; i < tie->count; i++) {
        struct row *row = &tie->versions[i].row;
        struct row_secrets secrets = {0};
        if (blanks) {
            row->flags = (row->flags | ROW_VOIDED) & ~(uint32_t)ROW_HAS_NOTES;
            row->body = BYTES_NONE;
        } else if (!(row->flags & ROW_LINKED) || memcmp(&row->link, &link->to, ROWKEY_BYTES) != 0) {
            continue;
        } else if (row_unseal(vault, &link->from, row, &slot->arena, &secrets, err) != ST_OK) {
            return err->status;
        }
        row->flags &= ~(uint32_t)(ROW_LINKED | ROW_MOVED);
        secrets.reason = row->sealed = BYTES_NONE;
        row_seal(vault, &link->from, &secrets, &slot->arena, row);
        tie->versions[i].changed = true;
    }
    return ST_OK;
}

enum status traces_remove(struct database *db, struct txn *txn, const struct traces *traces,
                          json_t *homes, struct error *err)
{
    for (struct decoder in = decoder_of(buffer_bytes(&traces->keys)); in.left;)
        txn_delete(txn, decode_sized(&in));
    if (!traces->link_count)
        return ST_OK;

    const struct write_options options = {0};
    struct chart chart;
    struct slot slot = {0};
    chart_open(&chart, db, txn, &options);
    enum status st = ST_OK;
    const struct link *end = traces->links + traces->link_count;
    for (const struct link *link = traces->links; st == ST_OK && link != end;) {
        const struct link *first = link;
        if (first == traces->links || memcmp(first, first - 1, PATIENT_BYTES) != 0) {
            chart_turn_to(&chart, &first->from.patient);
            json_array_append_new(homes, json_integer(patient_home(&first->from.patient)));
        }
        st = slot_load(&slot, &chart, &first->from, err);
        for (; st == ST_OK && link != end && !memcmp(link, first, SLOT_BYTES); link++)
            if (link->from.tie < slot.count)
                st = cut(&slot, link, err);
        if (st == ST_OK)
            st = slot_store(&slot, err);
    }
    slot_free(&slot);
    chart_close(&chart);
    return st;
}
