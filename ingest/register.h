/* register.h: the hospitals' codes, names and aliases, and joining two hospitals into one.
 *
 * Every text here is a normalised FIELD_HOSPITAL, and any of a hospital's will do to name it.
 * A description is {hospital, code, name, aliases, joined}, and is owned by the caller.
 * Threads: any, but the caller keeps joins apart from each other and from imports.
 */
#ifndef INGEST_REGISTER_H
#define INGEST_REGISTER_H
#include "ingest/sweep.h"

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

struct joining {
    struct database *db;
    struct scope scope;
    struct progress *progress;
    struct bytes hospital; /* that gives up its records, or gets them back */
    struct bytes into;     /* for a join */
};

/* Makes one hospital an alias of another and moves its records there (move.h), or takes that back.
 * Calling either again finishes one that was interrupted. `report` counts this call's records. */
MUST_CHECK enum status register_join(const struct joining *joining, json_t **report,
                                     struct error *err);
MUST_CHECK enum status register_undo_join(const struct joining *joining, json_t **report,
                                          struct error *err);
#endif
