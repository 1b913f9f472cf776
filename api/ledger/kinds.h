/* kinds.h: the kinds of catalogue document that the ledger follows.
 *
 * An entry is a JSON object with `kind`, `action` and `time_ms`. It is derived from a document, and
 * must come out the same whenever and wherever that is done.
 */
#ifndef API_LEDGER_KINDS_H
#define API_LEDGER_KINDS_H
#include "api/ledger/apply.h"

/* What a restored store is brought up to date with. */
struct ledger_replay {
    struct database *db;
    struct tokens *tokens;
    const json_t *held;  /* an array of the kind's entries that the backup has */
    const json_t *given; /* and of those in the ledger */
    const json_t *later; /* and of those in the ledger alone */
    struct ledger_outcome *outcome;
};

struct ledger_kind {
    const char *name; /* the catalogue's, which must be among CATALOGUE_URGENT_KINDS */
    /* Appends a document's entries, less their `kind`. */
    enum status (*derive)(struct database *db, const json_t *document, json_t *entries,
                          struct error *err);
    enum status (*apply)(struct ledger_replay *replay, struct error *err);
};

enum { LEDGER_KINDS = 3 };

extern const struct ledger_kind ledger_kinds[LEDGER_KINDS]; /* in the order that they are applied */

MUST_CHECK enum status ledger_kind_derive(const struct ledger_kind *kind, struct database *db,
                                          const json_t *document, json_t *entries,
                                          struct error *err);

/* Whether a restore is as safe without it, so that it may go with the next refresh. */
bool ledger_entry_can_wait(const json_t *entry);
#endif
