#include "ingest/write/chart.h"

#include "base/clock.h"
#include "base/text.h"
#include "records/audit/note.h"
#include "schema/codec.h"

void chart_open(struct chart *chart, struct database *db, struct txn *txn,
                const struct write_options *options)
{
    *chart = (struct chart){.db = db,
                            .txn = txn,
                            .vault = store_vault(db->store),
                            .options = options,
                            .upkeep = upkeep_new(db, txn),
                            .hierarchy = hierarchy_now(db->hierarchy),
                            .now_s = clock_now_ms() / 1000,
                            .spellings.value_size = sizeof(uint32_t)};
}

static void unmap_spellings(struct chart *chart)
{
    if (chart->spellings_mapped)
        map_free(&chart->spellings);
    chart->spellings_mapped = 0;
}

void chart_close(struct chart *chart)
{
    iter_free(chart->iter);
    upkeep_free(chart->upkeep);
    unmap_spellings(chart);
    map_free(&chart->joined_slots);
    arena_free(&chart->arena);
    buffer_free(&chart->value);
}

void chart_turn_to(struct chart *chart, const struct patient_key *patient)
{
    chart_turn_in(chart, txn_view(chart->txn, patient_home(patient)), patient);
}

void chart_turn_in(struct chart *chart, struct view *view, const struct patient_key *patient)
{
    if (!chart->iter || chart->iter->view != view) {
        iter_free(chart->iter);
        chart->iter = iter_new(view);
    }
    audit_note_patient(patient, 0);
    unmap_spellings(chart);
    if (chart->joined_slots.count)
        map_free(&chart->joined_slots);
    arena_reset(&chart->arena);
    patient_find(chart->iter, patient, &chart->arena, &chart->patient);
    key_of_spelling(&chart->passed, patient, PATIENT_MAX_SPELLINGS);
}

/* In a sorted write the iterator is nearly always there already. */
struct bytes chart_seek(struct chart *chart, const struct rowkey *slot, struct key *room)
{
    struct iter *iter = chart->iter;
    struct bytes prefix = bytes_at(key_of_row(room, slot).data, 1 + SLOT_BYTES);
    if (bytes_compare(key_bytes(&chart->passed), prefix) >= 0 ||
        (iter->valid && bytes_compare(iter->key, prefix) < 0))
        iter_seek(iter, prefix);
    key_start(&chart->passed, TABLE_VERSIONS); /* past every row, so the next one is sought */
    return prefix;
}

const char *chart_refusal(const struct chart *chart)
{
    if (chart->patient.state & PATIENT_ERASED)
        return CHART_ERASED;
    if (chart->patient.state & PATIENT_RESTRICTED)
        return CHART_RESTRICTED;
    if (chart->patient.state & PATIENT_MERGED)
        return CHART_MERGED;
    return NULL;
}

static bool stands_for(const struct spelling *spelling, const struct hospital_key *hospital)
{
    return !spelling_is_withdrawn(spelling) &&
           bytes_equal(KEY_BYTES(&spelling->hospital), KEY_BYTES(hospital));
}

/* What was sent directly is never withdrawn, so it needs no other source. */
void chart_credit_spelling(struct chart *chart, size_t number, struct bytes sources)
{
    struct spelling *spelling = &chart->patient.spellings[number];
    size_t len = spelling->sources.len;
    if (sources_hold(spelling->sources, SOURCE_DIRECT))
        return;
    for (struct decoder in = decoder_of(sources); in.left;)
        spelling->sources = sources_with(spelling->sources, decode_varint(&in), &chart->arena);
    if (spelling->sources.len != len)
        patient_put_spelling(chart->txn, &chart->patient, number, spelling->identity);
}

/* Lasts until `chart->value` is next used. */
static struct bytes spelling_key(struct chart *chart, const struct hospital_key *hospital,
                                 struct bytes identity)
{
    chart->value.len = 0;
    buffer_add(&chart->value, KEY_BYTES(hospital));
    buffer_add(&chart->value, identity);
    return buffer_bytes(&chart->value);
}

static enum status map_spellings(struct chart *chart, struct error *err)
{
    struct patient *patient = &chart->patient;
    while (chart->spellings_mapped < patient->spelling_count) {
        size_t number = chart->spellings_mapped++;
        const struct spelling *spelling = &patient->spellings[number];
        ++*(uint32_t *)map_add(&chart->spellings, KEY_BYTES(&spelling->hospital), NULL);
        if (spelling_is_withdrawn(spelling))
            continue;
        struct bytes identity;
        if (patient_identity(chart->vault, patient, number, &chart->arena, &identity, err) != ST_OK)
            return err->status;
        *(uint32_t *)map_add(&chart->spellings, spelling_key(chart, &spelling->hospital, identity),
                             NULL) = (uint32_t)number;
    }
    return ST_OK;
}

/* Gives the patient's count of spellings if there is no such one. Most writes bring one of the
 * latest, and so make no map. */
static enum status find_spelling(struct chart *chart, const struct hospital_key *hospital,
                                 struct bytes identity, uint32_t *spelling, struct error *err)
{
    enum { LATEST = 16 };
    struct patient *patient = &chart->patient;
    size_t count = patient->spelling_count;
    for (size_t i = count; i-- > count - MIN(count, LATEST);) {
        if (!stands_for(&patient->spellings[i], hospital))
            continue;
        struct bytes stored;
        if (patient_identity(chart->vault, patient, i, &chart->arena, &stored, err) != ST_OK)
            return err->status;
        *spelling = (uint32_t)i;
        if (bytes_equal(stored, identity))
            return ST_OK;
    }
    *spelling = (uint32_t)count;
    if (count <= LATEST)
        return ST_OK;
    if (map_spellings(chart, err) != ST_OK)
        return err->status;
    const uint32_t *mapped = map_find(&chart->spellings, spelling_key(chart, hospital, identity));
    *spelling = mapped ? *mapped : *spelling;
    return ST_OK;
}

/* For a patient whose spellings are mapped, if there are many. */
static bool has_had_share(const struct chart *chart, const struct hospital_key *hospital)
{
    const uint32_t *own = map_find(&chart->spellings, KEY_BYTES(hospital));
    return chart->patient.spelling_count >= CHART_OPEN_SPELLINGS && own &&
           *own >= CHART_SPELLINGS_ASSURED;
}

static enum status take_spelling(struct chart *chart, const struct hospital_key *hospital,
                                 struct bytes identity, struct bytes sources, bool within_share,
                                 uint32_t *spelling, struct error *err)
{
    struct patient *patient = &chart->patient;
    if (find_spelling(chart, hospital, identity, spelling, err) != ST_OK)
        return err->status;
    if (*spelling < patient->spelling_count) {
        chart_credit_spelling(chart, *spelling, sources);
        return ST_OK;
    }
    if (patient->spelling_count == PATIENT_MAX_SPELLINGS ||
        (within_share && has_had_share(chart, hospital)))
        return error_set(err, ST_TOO_LARGE, "%s", CHART_TOO_MANY_SPELLINGS);
    patient_add_spelling(chart->txn, patient, hospital, arena_copy(&chart->arena, identity),
                         arena_copy(&chart->arena, sources), &chart->arena);
    return upkeep_spelling(chart->upkeep, patient, *spelling, true, err);
}

enum status chart_spelling_from(struct chart *chart, const struct hospital_key *hospital,
                                struct bytes identity, struct bytes sources, uint32_t *spelling,
                                struct error *err)
{
    return take_spelling(chart, hospital, identity, sources, false, spelling, err);
}

enum status chart_spelling(struct chart *chart, const struct hospital_key *hospital,
                           struct bytes identity, uint32_t *spelling, struct error *err)
{
    uint8_t source[VARINT_MAX_BYTES];
    size_t len = (size_t)(varint_put(source, chart->options->source) - source);
    return take_spelling(chart, hospital, identity, bytes_at(source, len), true, spelling, err);
}

enum status chart_withdraw_spellings(struct chart *chart, uint64_t import, struct error *err)
{
    struct patient *patient = &chart->patient;
    for (size_t i = 0; i < patient->spelling_count; i++) {
        struct spelling *spelling = &patient->spellings[i];
        struct bytes identity;
        if (!sources_hold(spelling->sources, import))
            continue;
        if (patient_identity(chart->vault, patient, i, &chart->arena, &identity, err) != ST_OK)
            return err->status;
        spelling->sources = sources_without(spelling->sources, import, &chart->arena);
        patient_put_spelling(chart->txn, patient, i, identity);
        unmap_spellings(chart);
    }
    return ST_OK;
}

enum status chart_read_spelling(struct chart *chart, size_t spelling, struct record *identity,
                                struct error *err)
{
    record_start(identity, NULL);
    return patient_decode_identity(chart->vault, &chart->patient, spelling, &chart->arena, identity,
                                   err);
}

enum status chart_document(struct chart *chart, size_t spelling, struct bytes *document,
                           struct error *err)
{
    struct record identity = {0};
    if (chart_read_spelling(chart, spelling, &identity, err) != ST_OK)
        return err->status;
    for (unsigned field = FIELD_NAME; field <= FIELD_RECORD_NUMBER; field++)
        field_set_remove(&identity.present, field);
    struct buffer encoded = {0};
    codec_encode(&identity, PART_IDENTITY, &encoded);
    *document = arena_copy(&chart->arena, buffer_bytes(&encoded));
    buffer_free(&encoded);
    return ST_OK;
}

enum status chart_forget_spelling(struct chart *chart, uint32_t spelling, struct error *err)
{
    struct bytes document = BYTES_NONE;
    if (chart_document(chart, 0, &document, err) != ST_OK ||
        upkeep_spelling(chart->upkeep, &chart->patient, spelling, false, err) != ST_OK)
        return err->status;
    patient_put_spelling(chart->txn, &chart->patient, spelling, document);
    unmap_spellings(chart);
    return upkeep_spelling(chart->upkeep, &chart->patient, spelling, true, err);
}

enum status chart_standing_spelling(struct chart *chart, const struct row *row, uint32_t *spelling,
                                    struct error *err)
{
    const struct patient *patient = &chart->patient;
    if (row->spelling >= patient->spelling_count)
        return error_set(err, ST_DAMAGED, "a record's identity is missing");
    *spelling = row->spelling;
    if (!spelling_is_withdrawn(&patient->spellings[row->spelling]))
        return ST_OK;
    struct hospital_key hospital = patient->spellings[row->spelling].hospital;
    struct decoder sources = decoder_of(row->sources);
    uint64_t sender = decode_varint(&sources);
    for (*spelling = 0; *spelling < patient->spelling_count; ++*spelling)
        if (stands_for(&patient->spellings[*spelling], &hospital) &&
            sources_hold(patient->spellings[*spelling].sources, sender))
            return ST_OK;
    struct bytes document = BYTES_NONE;
    if (chart_document(chart, row->spelling, &document, err) != ST_OK)
        return err->status;
    return chart_spelling_from(chart, &hospital, document, row->sources, spelling, err);
}

/* Nothing if it has no name, is withdrawn, or is another hospital's: the warning must not tell a
 * clinic what others have stored. */
static enum status visible_name(struct chart *chart, size_t number, struct bytes *name,
                                struct error *err)
{
    *name = BYTES_NONE;
    if (!spelling_is_visible(&chart->patient.spellings[number], &chart->options->scope))
        return ST_OK;
    struct record identity;
    enum status st = chart_read_spelling(chart, number, &identity, err);
    if (st == ST_OK)
        *name = text_search_key(record_text(&identity, FIELD_NAME), &chart->arena);
    return st;
}

enum status chart_compare_names(struct chart *chart, size_t first_new,
                                struct outcome *const *first_users, struct error *err)
{
    size_t count = chart->patient.spelling_count;
    if (count < 2 || first_new == count)
        return ST_OK;
    struct map names = {.value_size = sizeof(struct outcome *)}; /* NULL: it was stored before */
    enum status st = ST_OK;
    for (size_t i = 0; i < count && st == ST_OK; i++) {
        struct bytes name;
        st = visible_name(chart, i, &name, err);
        if (!name.len)
            continue;
        bool added = false;
        struct outcome **first = map_add(&names, name, &added);
        struct outcome *first_user = i < first_new ? NULL : first_users[i - first_new];
        if (added || (*first && first_user && first_user->place < (*first)->place))
            *first = first_user;
    }
    for (size_t i = 1; i < names.count; i++) { /* the first name is the patient's */
        struct outcome *first = *(struct outcome **)names.entries[i].value;
        if (first)
            first->warnings |= WARNING_NAME_DIFFERS;
    }
    map_free(&names);
    return st;
}
