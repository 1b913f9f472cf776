/* ledger.h: keeping the ledger's files current. README.md, beside this file, has the design.
 * Threads: any. */
#ifndef API_LEDGER_LEDGER_H
#define API_LEDGER_LEDGER_H
#include "index/database.h"

struct ledger;

/* Keeps a copy in the data folder, and one in the backup folder that it was last given. A copy that
 * cannot be written is no error: it is logged, and tried again each second. Close it whatever the
 * result. */
MUST_CHECK enum status ledger_open(struct database *db, struct ledger **ledger, struct error *err);
void ledger_close(struct ledger *ledger);

/* Makes the folder, which may be NULL for none. It is remembered, so that a command keeps that copy
 * current while the server is stopped. Call it before any request. */
MUST_CHECK enum status ledger_set_backup_folder(struct ledger *ledger, const char *folder,
                                                struct error *err);

/* Where a copy is behind, in a static phrase; NULL if none is. */
const char *ledger_place_behind(struct ledger *ledger);

/* Whether replicas that this node has set aside may lack some of its entries. */
bool ledger_is_unapplied(const struct ledger *ledger);
#endif
