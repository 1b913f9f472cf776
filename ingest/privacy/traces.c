#include "ingest/privacy/traces.h"

#include <stdlib.h>

#include "base/map.h"
#include "ingest/write/slot.h"
#include "store/peers/peers.h"

void traces_free(struct traces *traces)
{
    buffer_free(&traces->keys);
    free(traces->links);
}

static void add_link(struct traces *traces, struct link link)
{
    traces->links =
        mem_grow(traces->links, traces->link_count, &traces->link_capacity, sizeof link);
    traces->links[traces->link_count++] = link;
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
    bool left = key_table_of(iter->key) == TABLE_RECORDS && row.flags & ROW_VOIDED;
    if (patient_key_equal(&from->patient, &traces->patient) ||
        !(left || patient_key_equal(&row.link.patient, &traces->patient)))
        return;
    uint8_t kind = row.flags & ROW_MOVED         ? LINK_MOVE
                   : row.flags & ROW_SAME_PERSON ? LINK_SAME_PERSON
                                                 : LINK_OTHER_PERSON;
    add_link(traces, (struct link){*from, row.link, kind, left, false});
}

static enum status search_shard(struct traces *traces, struct view *view, bool has_keys,
                                const atomic_bool *give_up, struct error *err)
{
    struct iter *iter = iter_new(view);
    for (iter_seek(iter, BYTES_NONE); iter->valid && !*give_up; iter_next(iter)) {
        if (key_table_of(iter->key) <= TABLE_VERSIONS)
            note_link(traces, iter);
        else if (!has_keys || key_table_of(iter->key) == TABLE_PENDING_FILES ||
                 key_table_of(iter->key) == TABLE_FILES)
            break;
        else if (memmem(iter->key.data, iter->key.len, &traces->patient, PATIENT_BYTES))
            buffer_add_sized(&traces->keys, iter->key);
    }
    iter_free(iter);
    return *give_up ? error_set(err, ST_BUSY, "the server is stopping") : view_status(view, err);
}

/* A join of release 1.0 left a link for each record. One within a patient can lead to another
 * patient only by way of one that is not, so few need be sent. */
static void write_links(const struct traces *traces, struct buffer *out)
{
    const struct link *links = traces->links;
    struct map leavers = {.value_size = 1};
    for (size_t i = 0; i < traces->link_count; i++)
        if (!patient_key_equal(&links[i].from.patient, &links[i].to.patient))
            map_add(&leavers, KEY_BYTES(&links[i].from.patient), NULL);
    for (size_t i = 0; i < traces->link_count; i++) {
        if (!map_find(&leavers, KEY_BYTES(&links[i].from.patient)))
            continue;
        buffer_add(out, KEY_BYTES(&links[i].from));
        buffer_add(out, KEY_BYTES(&links[i].to));
        buffer_add_byte(out, links[i].kind);
        buffer_add_byte(out, links[i].left);
    }
    map_free(&leavers);
}

/* CALL_FIND_TRACES: patient 16 -> keys, each sized, all sized | for each link: from, to, kind 1,
 * left 1 */
static enum status search_own(void *give_up, const struct peer_request *request,
                              struct buffer *reply, struct error *err)
{
    const struct snapshot *snapshot = request->snapshot;
    struct traces traces = {0};
    struct decoder in = decoder_of(request->body);
    decode_into(&in, &traces.patient, sizeof traces.patient);
    uint32_t home = patient_home(&traces.patient);
    enum status st =
        store_is_clustered(request->store) /* which has no global indexes */
            ? ST_OK
            : search_shard(&traces, snapshot_view(snapshot, HOME_GLOBAL), true, give_up, err);
    for (size_t i = 0; st == ST_OK && i < snapshot->count; i++)
        st = search_shard(&traces, snapshot->views[i], view_has_home(snapshot->views[i], home),
                          give_up, err);
    buffer_add_sized(reply, buffer_bytes(&traces.keys));
    write_links(&traces, reply);
    traces_free(&traces);
    return st;
}

void traces_serve(struct store *store, atomic_bool *give_up)
{
    peers_serve(store, CALL_FIND_TRACES, search_own, give_up);
}

static bool read_found(struct bytes reply, struct traces *traces)
{
    struct decoder in = decoder_of(reply);
    buffer_add(&traces->keys, decode_sized(&in));
    while (in.left) {
        struct link link = {0};
        decode_into(&in, &link.from, sizeof link.from);
        decode_into(&in, &link.to, sizeof link.to);
        link.kind = (uint8_t)decode_be(&in, 1);
        link.left = decode_be(&in, 1);
        add_link(traces, link);
    }
    return !in.failed;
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
            const bool *target = map_find(&blanked, KEY_BYTES(&link->to));
            if (link->is_cut || !(target || patient_key_equal(&link->to.patient, &traces->patient)))
                continue;
            link->is_cut = grew = true;
            /* A successor that only merges took there has been parted from the patient since. */
            bool changed_person = link->kind == LINK_OTHER_PERSON || (target && *target);
            link->left &= link->kind != LINK_SAME_PERSON || changed_person;
            if (link->left)
                *(bool *)map_add(&blanked, KEY_BYTES(&link->from), NULL) = changed_person;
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

enum status traces_find(struct store *store, struct traces *traces, struct error *err)
{
    struct snapshot snapshot;
    if (snapshot_open(store, &snapshot, err) != ST_OK)
        return err->status;
    struct peer_call call = {.procedure = CALL_FIND_TRACES, .body = KEY_BYTES(&traces->patient)};
    struct peer_calls calls = snapshot_calls(store, &snapshot, &call);
    enum status st = peers_call(store, calls.each, calls.count, err);
    snapshot_close(&snapshot);
    for (size_t i = 0; st == ST_OK && i < calls.count; i++)
        if (!read_found(buffer_bytes(&calls.each[i].reply), traces))
            st = peers_malformed(err);
    peer_calls_free(&calls);
    choose_links(traces);
    return st;
}

/* The reason for a move may well name the other patient, so it goes with the link. */
static enum status cut(struct slot *slot, const struct link *link, struct error *err)
{
    struct vault *vault = slot->chart->vault;
    struct slot_record *record = &slot->records[link->from.ordinal];
    bool blanks = link->left && !slot_record_is_live(record);
    for (size_t i = 0; i < record->count; i++) {
        struct row *row = &record->versions[i].row;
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
        record->versions[i].changed = true;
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
    chart.hierarchy = NULL; /* a link names one key, so each hospital's slot is loaded apart */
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
            if (link->from.ordinal < slot.count)
                st = cut(&slot, link, err);
        if (st == ST_OK)
            st = slot_store(&slot, err);
    }
    slot_free(&slot);
    chart_close(&chart);
    return st;
}
