/* catalogue.h: the small things that describe a store, such as tokens, hospitals, indexes and
 * imports. Each is a JSON document under a kind and a name. Documents are sealed; names are not.
 * Every json_t returned is owned by the caller. */
#ifndef STORE_CATALOGUE_H
#define STORE_CATALOGUE_H
#include <jansson.h>

#include "store/commit.h"

/* A transaction that changes one of these may use the room that is reserved for a full disk. They
 * are the kinds that grant and withdraw access, those that the ledger follows, and jobs' entries.
 */
#define CATALOGUE_URGENT_KINDS "token withheld backup placement_job"

/* A transaction that begins by deleting a document of this kind, of which there is none, leaves the
 * last of that room to the others. The mark is among its changes so that every replica judges it
 * alike.
 */
#define CATALOGUE_ROUTINE_KIND "routine"

/* Whether `key` is that of a document of one of `kinds`, which have spaces between them. */
bool catalogue_key_is_of(struct bytes key, const char *kinds);

/* Reads what is acknowledged. ST_NOT_FOUND if there is no such document. */
MUST_CHECK enum status catalogue_get(struct store *store, const char *kind, struct bytes name,
                                     json_t **document, struct error *err);

/* An array of every document of that kind, in the order of their names. */
MUST_CHECK enum status catalogue_list(struct store *store, const char *kind, json_t **documents,
                                      struct error *err);

/* The same two for a transaction, which must see those before it. */
MUST_CHECK enum status catalogue_get_in(struct txn *txn, const char *kind, struct bytes name,
                                        json_t **document, struct error *err);
MUST_CHECK enum status catalogue_list_in(struct txn *txn, const char *kind, json_t **documents,
                                         struct error *err);

void catalogue_put(struct txn *txn, const char *kind, struct bytes name, const json_t *document);
void catalogue_delete(struct txn *txn, const char *kind, struct bytes name);

/* Takes the kind's next number, from 1, never given twice. Call it once a kind in a transaction. */
MUST_CHECK enum status catalogue_take_number(struct txn *txn, const char *kind, uint32_t *number,
                                             struct error *err);

/* Sees that no number up to `last` is given from now on. */
MUST_CHECK enum status catalogue_skip_numbers(struct txn *txn, const char *kind, uint32_t last,
                                              struct error *err);

/* A number as a name that sorts in order; it lasts as long as the enclosing block. */
#define CATALOGUE_NUMBER(number) bytes_at(&(uint32_t){htobe32(number)}, sizeof(uint32_t))

/* Is given a document that has changed, borrowed, or NULL for one that is gone. It may be given the
 * same one twice. Writes wait for it, so it must not wait for one, or for a lock that is held by a
 * thread that does. It may read the catalogue. An error stops the store's writes. */
typedef enum status (*catalogue_watcher)(void *context, struct bytes name, const json_t *document,
                                         struct error *err);

/* Keeps what is held in memory true, whichever node makes a change. `tell` is given every document
 * of that kind now; and later each that changes, before that transaction is done on any node and
 * before the next decides. Kinds that change together are told in the order in which they were
 * watched. */
MUST_CHECK enum status catalogue_watch(struct store *store, const char *kind,
                                       catalogue_watcher tell, void *context, struct error *err);
void catalogue_unwatch(struct store *store, const void *context); /* with NULL, all */

/* catalogue_put as a transaction of its own, waited for. */
MUST_CHECK enum status catalogue_save(struct store *store, const char *kind, struct bytes name,
                                      const json_t *document, struct error *err);
#endif
