#include "records/audit/link.h"

enum { ACTION_MASK = 15, BULK = 16, SHARED = 32, FAILED = 64, TALLY = 128, OF_IMPORT = 256 };
enum { OF_ACCOUNT = 512, FROM_IPV4 = 1024, FROM_IPV6 = 2048 };
enum { ENTRY_NUMBERS = 10, LINK_KEY_BYTES = 2 + AUDIT_POSITION_BYTES };

void audit_head_write(const struct audit_head *head, struct buffer *out)
{
    uint8_t position[AUDIT_POSITION_BYTES];
    be_put(position, head->position, sizeof position);
    buffer_add_hex(out, KEY_BYTES(&position));
    buffer_add_hex(out, KEY_BYTES(&head->seal));
}

bool audit_head_read(struct bytes text, struct audit_head *head)
{
    uint8_t both[AUDIT_POSITION_BYTES + AUDIT_SEAL_BYTES];
    if (!hex_decode(both, sizeof both, text))
        return false;
    head->position = be_get(both, AUDIT_POSITION_BYTES);
    memcpy(head->seal, both + AUDIT_POSITION_BYTES, AUDIT_SEAL_BYTES);
    return true;
}

struct audit_head audit_head_advance(struct vault *vault, const struct audit_head *head,
                                     struct bytes entries, struct buffer *scratch)
{
    struct audit_head next = {.position = head->position + entries.len};
    scratch->len = 0;
    buffer_add(scratch, KEY_BYTES(&head->seal));
    buffer_add_be(scratch, head->position, AUDIT_POSITION_BYTES);
    buffer_add(scratch, entries);
    vault_hash(vault, HASH_AUDIT, buffer_bytes(scratch), next.seal, sizeof next.seal);
    return next;
}

static void add_route(struct audit_draft *draft, struct audit_route route)
{
    struct buffer *out = &draft->entries;
    for (size_t i = 0; i < draft->route_count; i++) {
        const struct audit_route *known = &draft->routes[i];
        if (known->pattern == route.pattern && known->method == route.method &&
            bytes_equal(known->text, route.text)) {
            buffer_add_varint(out, i + 1);
            return;
        }
    }
    if (draft->route_count < AUDIT_LINK_ROUTES)
        draft->routes[draft->route_count++] = route;
    buffer_add_varint(out, 0);
    if (!route.pattern) {
        buffer_add_sized(out, route.text);
        return;
    }
    buffer_add_varint(out, strlen(route.method) + 1 + strlen(route.pattern));
    buffer_add_text(out, route.method);
    buffer_add_byte(out, ' ');
    buffer_add_text(out, route.pattern);
}

static void add_entry(struct audit_draft *draft, const struct audit_facts *facts,
                      struct audit_route route, struct bytes patients, int64_t time_ms)
{
    struct buffer *out = &draft->entries;
    unsigned from = IN6_IS_ADDR_V4MAPPED(&facts->address)      ? FROM_IPV4
                    : IN6_IS_ADDR_UNSPECIFIED(&facts->address) ? 0
                                                               : FROM_IPV6;
    buffer_add_varint(out, facts->action | (facts->bulk ? BULK : 0) | (facts->shared ? SHARED : 0) |
                               (facts->status ? FAILED : 0) | (facts->tally ? TALLY : 0) |
                               (facts->import ? OF_IMPORT : 0) | (facts->account ? OF_ACCOUNT : 0) |
                               from);
    buffer_add_varint(out, zigzag(time_ms - draft->time_ms));
    draft->time_ms = time_ms;
    buffer_add_varint(out, (uint32_t)(facts->author + 1));
    add_route(draft, route);
    buffer_add_varint(out, facts->count);
    if (facts->status)
        buffer_add_varint(out, facts->status);
    if (facts->import)
        buffer_add_varint(out, facts->import);
    if (facts->account)
        buffer_add_varint(out, facts->account);
    if (from)
        buffer_add(out, bytes_skip(KEY_BYTES(&facts->address), from == FROM_IPV4 ? 12 : 0));
    buffer_add_sized(out, patients);
}

void audit_draft_add(struct audit_draft *draft, const struct audit_note *note,
                     struct bytes patients, int64_t time_ms)
{
    add_entry(draft, &note->facts, (struct audit_route){note->method, note->route, {0}}, patients,
              time_ms);
}

void audit_draft_copy(struct audit_draft *draft, const struct audit_entry *entry)
{
    add_entry(draft, &entry->facts, (struct audit_route){.text = entry->route}, entry->patients,
              entry->time_ms);
}

void audit_draft_clear(struct audit_draft *draft)
{
    draft->entries.len = draft->route_count = 0;
    draft->time_ms = 0;
}

size_t audit_entry_room(const struct audit_note *note, struct bytes patients)
{
    return (size_t)ENTRY_NUMBERS * VARINT_MAX_BYTES + bytes_of(note->method).len + 1 +
           bytes_of(note->route).len + sizeof note->facts.address + patients.len;
}

struct bytes audit_link_key(struct key *key, uint64_t position)
{
    key_start(key, TABLE_AUDIT);
    key_add_be(key, 0, 1);
    key_add_be(key, position, AUDIT_POSITION_BYTES);
    return key_bytes(key);
}

bool audit_link_at(const struct iter *iter, struct audit_link *link)
{
    if (!iter_within(iter, bytes_at((const uint8_t[]){TABLE_AUDIT, 0}, 2)))
        return false;
    if (iter->key.len != LINK_KEY_BYTES || iter->value.len <= AUDIT_SEAL_BYTES) {
        view_damaged(iter->view, "a link of the audit trail");
        return false;
    }
    link->view = iter->view;
    link->position = be_get(iter->key.data + 2, AUDIT_POSITION_BYTES);
    link->entries = bytes_at(iter->value.data, iter->value.len - AUDIT_SEAL_BYTES);
    link->head.position = link->position + link->entries.len;
    memcpy(link->head.seal, iter->value.data + link->entries.len, AUDIT_SEAL_BYTES);
    link->in = decoder_of(link->entries);
    link->time_ms = 0;
    link->route_count = 0;
    return true;
}

static struct bytes read_route(struct audit_link *link)
{
    uint64_t number = decode_varint(&link->in);
    link->in.failed |= number > link->route_count;
    if (number)
        return link->in.failed ? BYTES_NONE : link->routes[number - 1];
    struct bytes route = decode_sized(&link->in);
    if (link->route_count < AUDIT_LINK_ROUTES)
        link->routes[link->route_count++] = route;
    return route;
}

bool audit_link_next(struct audit_link *link, struct audit_entry *entry)
{
    struct decoder *in = &link->in;
    if (!in->left)
        return false;
    entry->position = link->head.position - in->left;
    uint64_t kind = decode_varint(in);
    uint64_t step_ms = (uint64_t)unzigzag(decode_varint(in));
    entry->time_ms = link->time_ms = (int64_t)((uint64_t)link->time_ms + step_ms);
    struct audit_facts *facts = &entry->facts;
    *facts = (struct audit_facts){.action = kind & ACTION_MASK,
                                  .author = (uint32_t)decode_varint(in) - 1,
                                  .bulk = kind & BULK,
                                  .shared = kind & SHARED,
                                  .tally = kind & TALLY};
    entry->route = read_route(link);
    facts->count = decode_varint(in);
    facts->status = kind & FAILED ? (uint32_t)decode_varint(in) : 0;
    facts->import = kind & OF_IMPORT ? (uint32_t)decode_varint(in) : 0;
    facts->account = kind & OF_ACCOUNT ? (uint32_t)decode_varint(in) : 0;
    if (kind & FROM_IPV4) {
        facts->address.s6_addr16[5] = UINT16_MAX;
        decode_into(in, &facts->address.s6_addr32[3], sizeof(uint32_t));
    } else if (kind & FROM_IPV6) {
        decode_into(in, &facts->address, sizeof facts->address);
    }
    entry->patients = decode_sized(in);
    return (!in->failed && facts->action < AUDIT_ACTION_COUNT &&
            entry->patients.len % PATIENT_BYTES == 0) ||
           view_damaged(link->view, "an entry of the audit trail");
}
