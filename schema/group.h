/* group.h: the values that are lists: a group's entries, and the named texts of `extra`.
 *
 *     struct decoder in = decoder_of(record_text(record, field->number));
 *     for (struct group_entry entry; group_next(field, &in, &entry);)
 */
#ifndef SCHEMA_GROUP_H
#define SCHEMA_GROUP_H
#include "base/decoder.h"
#include "schema/dataset.h"

enum { GROUP_MEMBER_LIMIT = 16, GROUP_ENTRY_LIMIT = 32 };

struct group_entry {
    uint32_t present; /* a bit for each member's position */
    union value values[GROUP_MEMBER_LIMIT];
};

static inline bool group_entry_has(const struct group_entry *entry, unsigned member)
{
    return entry->present >> member & 1;
}

/* False after the last entry, or at a malformed one. Texts are borrowed from the group's bytes. */
MUST_CHECK bool group_next(const struct field *group, struct decoder *in,
                           struct group_entry *entry);
MUST_CHECK bool extra_next(struct decoder *in, struct bytes *name, struct bytes *text);

/* Each returns `list` with one more at its end, held by the arena. A list that is not empty must
 * have come from the same function, and is given up. */
struct bytes group_append(const struct field *group, struct bytes list,
                          const struct group_entry *entry, struct arena *arena);
struct bytes extra_append(struct bytes list, struct bytes name, struct bytes text,
                          struct arena *arena);
#endif
