#include "api/authors.h"

#include "api/address.h"
#include "api/tokens.h"
#include "records/audit/search.h"
#include "store/catalogue.h"

enum { ENTRY_LAG_S = 10 }; /* the most that a write is expected to wait for its audit entry */

const char *author_number(struct request *request, uint32_t author)
{
    return author == AUTHOR_LOCAL ? "local" : arena_printf(&request->arena, "token %u", author);
}

const char *author_name(struct request *request, uint32_t author)
{
    if (author == AUTHOR_LOCAL)
        return author_number(request, author);
    json_t *token = NULL;
    struct error ignored;
    const char *name = NULL;
    if (!scope_is_anonymous(&request->scope) &&
        catalogue_get(request->db->store, TOKEN_KIND, CATALOGUE_NUMBER(author), &token, &ignored) ==
            ST_OK)
        name = json_string_value(json_object_get(token, "name"));
    const char *username = json_string_value(json_object_get(token, "username"));
    const char *text = username ? arena_printf(&request->arena, "%s (%s)", name, username)
                       : name   ? arena_printf(&request->arena, "token %u (%s)", author, name)
                                : author_number(request, author);
    json_decref(token);
    return text;
}

struct origin {
    bool is_found;
    struct in6_addr address;
};

static bool take_origin(void *context, const struct audit_entry *entry)
{
    struct origin *origin = context;
    const struct audit_facts *facts = &entry->facts;
    if (facts->status || (facts->action != AUDIT_WRITE && facts->action != AUDIT_IMPORT))
        return true;
    bool agrees = !origin->is_found || IN6_ARE_ADDR_EQUAL(&origin->address, &facts->address);
    *origin = (struct origin){true, agrees ? facts->address : in6addr_any};
    return agrees;
}

enum status author_write_address(struct request *request, uint32_t author,
                                 const struct patient_key *patient, int64_t written_s,
                                 struct buffer *out, struct error *err)
{
    struct audit_query query = {.has_author = true,
                                .author = author,
                                .patients = KEY_BYTES(patient),
                                .from_ms = 1000 * written_s,
                                .to_ms = 1000 * (written_s + ENTRY_LAG_S),
                                .before = AUDIT_POSITION_MAX,
                                .deadline_us = allowance_current()->deadline_us};
    struct origin origin = {0};
    enum status st = audit_search(request->db->store, &query, take_origin, &origin, err);
    if (!IN6_IS_ADDR_UNSPECIFIED(&origin.address))
        buffer_printf(out, ",\"written_from\":\"%s\"", address_text(&origin.address).text);
    return st;
}
