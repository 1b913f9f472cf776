/* GET /v1/audit: searching the audit trail. */
#include <inttypes.h>

#include "api/address.h"
#include "api/authors.h"
#include "api/params.h"
#include "api/routes.h"
#include "api/staff/accounts.h"
#include "base/budget.h"
#include "base/calendar.h"
#include "base/json_text.h"
#include "base/map.h"
#include "base/text.h"
#include "base/words.h"
#include "query/output/page.h"
#include "records/audit/search.h"
#include "records/survivors.h"

struct listing {
    struct request *request;
    struct page_options page;
    uint64_t seen;
    uint64_t last;      /* the position of the last entry shown */
    struct map authors; /* -> its name, which the request's arena holds */
};

static enum status read_bound(struct request *request, const char *name, bool is_last,
                              int64_t *time_ms, struct error *err)
{
    struct bytes text = param_text(request, name);
    struct rules rules = request_rules(request);
    int64_t span_ms[2];
    if (!text.data)
        return ST_OK;
    if (normalise_span(&rules, text, &span_ms[0], &span_ms[1], err) != ST_OK)
        return request_refuse(request, err, ST_BAD_REQUEST, name,
                              "%s must be a time, a day, a month or a year", name);
    *time_ms = span_ms[is_last];
    return ST_OK;
}

static enum status read_author(struct request *request, struct audit_query *query,
                               struct error *err)
{
    struct bytes text = param_text(request, "token");
    int64_t author = bytes_is(text, "none") ? AUDIT_NOBODY : AUTHOR_LOCAL;
    if (text.data && !words_find("local none", text, NULL) &&
        !words_read_integer((const char *)text.data, AUTHOR_LOCAL, AUDIT_NOBODY - 1, &author))
        return request_refuse(request, err, ST_BAD_REQUEST, "token",
                              "token must be a token's id, local or none");
    const char *username = (const char *)param_text(request, "user").data;
    json_t *account = NULL;
    if (username && text.data)
        return request_refuse(request, err, ST_BAD_REQUEST, "user", "give token or user, not both");
    if (username && account_find(request, username, &account, err) != ST_OK)
        return err->status;
    if (account)
        author = token_number(account, "id");
    query->has_author = text.data || username;
    query->author = (uint32_t)author;
    return ST_OK;
}

/* An entry keeps the handle that a patient had then, so a search takes in all that are one now. */
static enum status read_patients(struct request *request, struct bytes *patients, struct error *err)
{
    struct bytes text = param_text(request, "patient");
    struct patient_key patient;
    if (!text.data)
        return ST_OK;
    if (param_patient(request, text, &patient, err) != ST_OK)
        return err->status;
    struct buffer keys = {0};
    survivors_resolve(request->db->survivors, &patient);
    buffer_add(&keys, KEY_BYTES(&patient));
    survivors_list_merged(request->db->survivors, &patient, &keys);
    *patients = arena_copy(&request->arena, buffer_bytes(&keys));
    buffer_free(&keys);
    return ST_OK;
}

static enum status read_query(struct request *request, struct audit_query *query, struct error *err)
{
    const char *cursor = (const char *)param_text(request, "cursor").data;
    *query = (struct audit_query){.has_action = param_text(request, "action").data,
                                  .from_ms = INT64_MIN,
                                  .to_ms = INT64_MAX,
                                  .deadline_us = allowance_current()->deadline_us};
    unsigned action = 0;
    bool with_bulk = true;
    int64_t before = AUDIT_POSITION_MAX;
    if (read_patients(request, &query->patients, err) != ST_OK ||
        read_author(request, query, err) != ST_OK ||
        param_choice(request, "action", AUDIT_ACTION_NAMES, &action, err) != ST_OK ||
        param_boolean(request, "bulk", &with_bulk, err) != ST_OK ||
        read_bound(request, "from", false, &query->from_ms, err) != ST_OK ||
        read_bound(request, "to", true, &query->to_ms, err) != ST_OK)
        return err->status;
    if (cursor && !words_read_integer(cursor, 0, AUDIT_POSITION_MAX, &before))
        return request_refuse(request, err, ST_BAD_REQUEST, "cursor",
                              "cursor must be as a page gave it");
    query->action = action;
    query->without_bulk = !with_bulk;
    query->before = (uint64_t)before;
    return ST_OK;
}

static struct bytes name_of(struct listing *listing, uint32_t author)
{
    const char **name = map_add(&listing->authors, KEY_BYTES(&author), NULL);
    if (!*name)
        *name = author_name(listing->request, author);
    return bytes_of(*name);
}

static void write_author(struct listing *listing, uint32_t author, struct buffer *out)
{
    if (author == AUDIT_NOBODY) {
        buffer_add_text(out, ",\"token\":null,\"author\":null");
        return;
    }
    json_put_number(out, "token", author);
    json_put_string(out, "author", name_of(listing, author));
}

static void write_entry(struct listing *listing, const struct audit_entry *entry,
                        struct buffer *out)
{
    const struct audit_facts *facts = &entry->facts;
    const char *names = AUDIT_ACTION_NAMES;
    struct bytes action = BYTES_NONE;
    for (unsigned i = 0; i <= facts->action; i++)
        words_next(&names, &action);
    json_put_object(out, NULL);
    json_put_number(out, "id", entry->position);
    json_put_time(out, "time", entry->time_ms,
                  store_utc_offset_minutes(listing->request->db->store));
    json_put_string(out, "action", action);
    write_author(listing, facts->author, out);
    if (!IN6_IS_ADDR_UNSPECIFIED(&facts->address))
        json_put_string(out, "address", bytes_of(address_text(&facts->address).text));
    if (facts->account)
        json_put_string(out, "account", name_of(listing, facts->account));
    if (entry->route.len && text_is_utf8(entry->route))
        json_put_string(out, "route", entry->route);
    if (facts->status)
        json_put_number(out, "status", facts->status);
    if (facts->import)
        json_put_number(out, "import", facts->import);
    json_put_number(out, facts->tally ? "requests" : "records", facts->count);
    if (facts->bulk)
        json_put_bool(out, "bulk", true);
    if (facts->shared)
        json_put_bool(out, "shared_history", true);
    json_put_array(out, "patients");
    for (size_t at = 0; at < entry->patients.len; at += PATIENT_BYTES)
        json_put_hex(out, NULL, bytes_at(entry->patients.data + at, PATIENT_BYTES));
    json_end_array(out);
    json_end_object(out);
}

static bool take_entry(void *context, const struct audit_entry *entry)
{
    struct listing *listing = context;
    struct buffer *out = &listing->request->response.body;
    uint64_t place = listing->seen++;
    if (place >= listing->page.offset + listing->page.limit)
        return listing->page.total;
    if (place >= listing->page.offset)
        write_entry(listing, entry, out);
    listing->last = entry->position;
    return true;
}

enum status audit_get(struct request *request, struct error *err)
{
    struct listing listing = {.request = request, .authors.value_size = sizeof(const char *)};
    struct audit_query query;
    if (param_page(request, &listing.page, err) != ST_OK ||
        read_query(request, &query, err) != ST_OK)
        return err->status;
    struct buffer *out = &request->response.body;
    buffer_add_text(out, "{\"entries\":[");
    enum status st = audit_search(request->db->store, &query, take_entry, &listing, err);
    map_free(&listing.authors);
    if (listing.seen > listing.page.offset + listing.page.limit)
        buffer_printf(out, "],\"next\":\"%" PRIu64 "\"", listing.last);
    else
        buffer_add_text(out, "],\"next\":null");
    if (listing.page.total)
        json_put_number(out, "total", listing.seen);
    json_end_object(out);
    return st;
}
