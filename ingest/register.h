/* register.h: the hospitals' codes, names and aliases.
 *
 * Every text here is a normalised FIELD_HOSPITAL, and any of a hospital's will do to name it.
 * A description is {hospital, code, name, aliases, joined}, and is owned by the caller.
 * Threads: any.
 */
#ifndef INGEST_REGISTER_H
#define INGEST_REGISTER_H
#include "records/scope.h"
#include "store/hospitals.h"

enum { REGISTER_TEXT_LIMIT = 100 }; /* in one change */

/* Those whose records the caller may read, in the order of their texts. */
MUST_CHECK enum status register_list(struct store *store, const struct scope *scope,
                                     json_t **descriptions, struct error *err);
MUST_CHECK enum status register_describe(struct store *store, const struct scope *scope,
                                         struct bytes text, json_t **description,
                                         struct error *err);

struct register_entry {
    struct bytes texts[REGISTER_TEXT_LIMIT]; /* a new hospital's records will show the first */
    size_t count;
    struct bytes code, name; /* each is among `texts`, or nothing */
    bool is_edit;            /* the first text says which hospital is meant, if it is known */
};

/* Says that all the texts mean one hospital, which is entered if none of them is known.
 * ST_CONFLICT if they already mean two, or one that the entry does not plainly describe. */
MUST_CHECK enum status register_add(struct store *store, const struct register_entry *entry,
                                    struct error *err);
MUST_CHECK enum status register_drop_alias(struct store *store, struct bytes text,
                                           struct bytes alias, struct error *err);
#endif
