#include "api/cuffs.h"

#include "api/tokens.h"
#include "base/calendar.h"
#include "base/words.h"
#include "ingest/readers/bluetooth.h"
#include "query/scan/scan.h"
#include "records/patient.h"
#include "records/survivors.h"

enum { PACKET_MEMBERS = 5, RESEND_MINUTES = 10 };

/* A reading's members, on their way to the normaliser. */
struct draft {
    struct request *request;
    struct cuff_reading *reading;
    struct raw *members;
    size_t count;
    int user;
    bool has_time, pulse_dropped;
};

static bool refuse(struct draft *draft, const char *field, const char *code, const char *message)
{
    draft->reading->findings.errors[0] = (struct finding){field, code, message};
    draft->reading->findings.error_count = 1;
    return false;
}

static void add(struct draft *draft, const char *name, struct bytes text)
{
    if (text.len)
        draft->members[draft->count++] = (struct raw){RAW_TEXT, bytes_of(name), .text = text};
}

/* Some cuffs swap the pulse's bytes, which should not cost the pressure. */
static bool is_possible_pulse(struct draft *draft, const struct rules *rules, struct bytes text)
{
    const struct field *field = dataset_field(rules->item, bytes_of("heart_rate"));
    const uint8_t *point = memchr(text.data, '.', text.len);
    struct bytes whole = point ? bytes_at(text.data, (size_t)(point - text.data)) : text;
    int64_t pulse = 0;
    return words_read_integer(arena_text(&draft->request->arena, whole), field->min, field->max,
                              &pulse);
}

static bool take_packet(struct draft *draft, const struct rules *rules, const struct raw *written)
{
    struct arena *arena = &draft->request->arena;
    bool is_hex = bytes_is(written->name, "hex");
    const char *field = is_hex ? "hex" : "base64";
    struct bytes bytes;
    struct bluetooth_packet packet;
    struct error fault;
    if (written->kind != RAW_TEXT ||
        !(is_hex ? bluetooth_from_hex : bluetooth_from_base64)(written->text, arena, &bytes))
        return refuse(draft, field, "bad_packet", "is not a string in that encoding");
    if (bluetooth_read(bytes, arena, &packet, &fault) != ST_OK)
        return refuse(draft, "", "bad_packet", arena_text(arena, bytes_of(fault.message)));
    if (!packet.systolic.len) {
        draft->reading->verdict = CUFF_NO_READING;
        return false;
    }
    if (packet.user != BLUETOOTH_NO_USER) {
        if (draft->user != BLUETOOTH_NO_USER && draft->user != packet.user)
            return refuse(draft, "user", "user_differs", "is not the user in the packet");
        draft->user = packet.user;
    }
    draft->pulse_dropped = packet.pulse.len && !is_possible_pulse(draft, rules, packet.pulse);
    draft->has_time = packet.time.len;
    add(draft, "systolic", packet.systolic);
    add(draft, "diastolic", packet.diastolic);
    add(draft, "heart_rate", draft->pulse_dropped ? BYTES_NONE : packet.pulse);
    add(draft, "flags", packet.flags);
    add(draft, "time", packet.time);
    return true;
}

static bool take_user(struct draft *draft, const struct raw *member)
{
    int64_t user = 0;
    if (!words_read_integer(arena_text(&draft->request->arena, member->text), 0,
                            BLUETOOTH_UNKNOWN_USER, &user))
        return refuse(draft, "user", "out_of_range", "must be a whole number from 0 to 255");
    draft->user = (int)user;
    return true;
}

/* The packet's own time outranks the sender's, which may differ each time that it is sent. */
static bool take_members(struct draft *draft, const struct rules *rules, const struct raw *sent)
{
    const struct raw *packet = NULL;
    const struct raw *time = NULL;
    if (sent->kind != RAW_OBJECT)
        return refuse(draft, "", "wrong_type", "a reading must be a JSON object");
    draft->members =
        arena_zeroed(&draft->request->arena, sent->item_count + PACKET_MEMBERS, sizeof *sent);
    for (const struct raw *member = sent->items; member < sent->items + sent->item_count;
         member++) {
        if (member->kind == RAW_NULL)
            continue;
        if (words_find("hex base64", member->name, NULL)) {
            if (packet)
                return refuse(draft, "", "bad_packet", "give hex or base64, not both");
            packet = member;
        } else if (bytes_is(member->name, "user")) {
            if (!take_user(draft, member))
                return false;
        } else if (bytes_is(member->name, "time")) {
            time = member;
        } else {
            draft->members[draft->count++] = *member;
        }
    }
    if (packet && !take_packet(draft, rules, packet))
        return false;
    if (time && !draft->has_time)
        draft->members[draft->count++] = *time;
    draft->has_time |= time != NULL;
    return true;
}

/* Any other sender names the patient itself. */
static bool find_user(struct draft *draft, struct rules *rules)
{
    const struct token *token = draft->request->token;
    struct cuff_reading *reading = draft->reading;
    if (!scope_can(&reading->scope, CAN_SEND_READINGS))
        return true;
    if (draft->user == BLUETOOTH_NO_USER)
        return token->has_patient ||
               refuse(draft, "user", "no_user",
                      "is missing, and this token has a patient only for each user of the cuff");
    for (const struct token_user *user = token->users; user; user = user->next) {
        if (user->slot != draft->user)
            continue;
        reading->user = user;
        reading->scope.patient = user->patient;
        rules->defaults = user->defaults;
        rules->default_count = user->default_count;
        return true;
    }
    if (draft->user == BLUETOOTH_UNKNOWN_USER)
        return refuse(draft, "user", "unknown_user", "the cuff does not know who was measured");
    return refuse(
        draft, "user", "unbound_user",
        arena_printf(&draft->request->arena,
                     "%d has no patient in this token, and may be someone else who uses the cuff; "
                     "ask for a token made with --user %d=PATIENT",
                     draft->user, draft->user));
}

static bool has_same_values(const struct record *record, const struct record *other)
{
    struct buffer values = {0};
    struct buffer others = {0};
    codec_encode(record, PART_BODY, &values);
    codec_encode(other, PART_BODY, &others);
    bool same = bytes_equal(buffer_bytes(&values), buffer_bytes(&others));
    buffer_free(&values);
    buffer_free(&others);
    return same;
}

/* A reading without a time is known for a resend only by its values. Giving it the time of a
 * recent twin makes it a duplicate, which is all that its sender learns. */
static enum status adopt_recent_time(struct request *request, struct record *record,
                                     struct error *err)
{
    struct scan_query query = {.scope = request->scope,
                               .use = SCAN_TO_DERIVE,
                               .item = record->dataset,
                               .has_patient = true};
    scope_keep_to_own(&query.scope);
    int64_t *time_ms = &record->values[FIELD_TIME].number;
    patient_key_of(store_vault(request->db->store), record, &query.patient);
    survivors_resolve(request->db->survivors, &query.patient);
    struct scan *scan = NULL;
    const struct scan_row *row = NULL;
    enum status st = scan_open(request->db, &query, &scan, err);
    while (st == ST_OK && (st = scan_next(scan, &row, err)) == ST_OK && row) {
        int64_t stored_ms = row->record.values[FIELD_TIME].number;
        if (stored_ms < *time_ms - RESEND_MINUTES * MS_PER_MINUTE)
            break;
        if (stored_ms <= *time_ms && has_same_values(record, &row->record)) {
            *time_ms = stored_ms;
            break;
        }
    }
    scan_close(scan);
    return st;
}

/* To the minute, so that a resend which overtakes the first is a duplicate too. */
static void add_arrival(struct draft *draft, const struct rules *rules)
{
    struct buffer now = {0};
    calendar_write_time(&now, rules->now_ms - rules->now_ms % MS_PER_MINUTE,
                        rules->utc_offset_minutes);
    add(draft, "time", arena_copy(&draft->request->arena, buffer_bytes(&now)));
    buffer_free(&now);
}

enum status cuff_read(struct request *request, const struct rules *rules, const struct raw *sent,
                      struct cuff_reading *reading, struct error *err)
{
    struct draft draft = {request, reading, .user = BLUETOOTH_NO_USER};
    struct rules own = *rules;
    own.item = schema_dataset(own.schema, DATASET_READING);
    reading->verdict = CUFF_REFUSED;
    reading->user = NULL;
    reading->scope = request->scope;
    if (!take_members(&draft, &own, sent) || !find_user(&draft, &own))
        return ST_OK;
    if (!draft.has_time)
        add_arrival(&draft, &own);
    struct raw object = {RAW_OBJECT, .items = draft.members, .item_count = draft.count};
    if (!normalise_object(&own, &object, &request->arena, &reading->record, &reading->findings))
        return ST_OK;
    if (reading->record.dataset->number != DATASET_READING) {
        refuse(&draft, "item", "wrong_item", "must be bp_reading");
        return ST_OK;
    }
    reading->verdict = CUFF_READ;
    if (draft.pulse_dropped)
        findings_warn(&draft.reading->findings, (struct finding){"heart_rate", "impossible_pulse",
                                                                 "is impossible, and is left out"});
    if (draft.has_time)
        return ST_OK;
    findings_warn(
        &draft.reading->findings,
        (struct finding){"time", "time_of_arrival", "is missing, so the time of arrival is used"});
    return adopt_recent_time(request, &reading->record, err);
}
