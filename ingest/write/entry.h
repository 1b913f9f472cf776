/* entry.h: a record made ready for the writer, on the sender's thread: permitted, keyed and
 * packed into bytes that sort by slot and then by place.
 *
 *     length 4 | slot 30 | place 8 | date only 1 | each record_part, sized |
 *     follow-up 1 | warnings 1 | sent as 6?
 *
 * The slot has the root of joined hospitals, so that their entries for one time sort together. The
 * last part is the hospital that the record was sent as, if that is another.
 */
#ifndef INGEST_WRITE_ENTRY_H
#define INGEST_WRITE_ENTRY_H
#include "base/decoder.h"
#include "base/map.h"
#include "base/sort.h"
#include "index/database.h"
#include "ingest/write/outcome.h"
#include "records/hierarchy.h"
#include "records/hospitals.h"
#include "schema/codec.h"

enum { ITEM_OF_CARD = 0 }; /* of an entry that brings a spelling and no record */

struct entry {
    struct rowkey key; /* with the hospital that it was sent as, and record 0 */
    uint64_t place;
    bool date_only;
    struct bytes parts[PART_COUNT]; /* borrowed from the packed bytes */
    bool is_followup;               /* its item has one record at a time */
    uint8_t warnings;               /* those of enum write_warning that the record alone gives */
};

/* One thread's. Start with `db` and `scope` set, and the rest zeroed. */
struct packer {
    struct database *db;
    struct scope scope;
    struct map hospitals; /* text to struct hospital */
    struct map survivors; /* a merged identity's key to the one that its entries were given */
    struct buffer part;

    /* Of the last record's item. */
    const struct dataset *dataset;
    const struct field *systolic, *diastolic;
};

void packer_free(struct packer *packer);

/* Appends the record's entry to `out`. ST_FORBIDDEN if the caller may not write it. */
MUST_CHECK enum status entry_pack(struct packer *packer, const struct record *record,
                                  uint64_t place, struct buffer *out, struct error *err);

/* Sets `is_followup`, and the warnings that a follow-up's pressures call for. */
void entry_inspect(struct packer *packer, const struct record *record, struct entry *entry);

/* A transaction calls this before it stores the entries packed so far. ST_BUSY if a join or a merge
 * has made one of their keys wrong since. Hospitals that are new are entered, as hospitals_enter
 * does.
 */
MUST_CHECK enum status packer_confirm(const struct packer *packer, struct txn *txn,
                                      struct error *err);
bool packer_has_new_hospital(const struct packer *packer);

/* What the keys rest on, so that another node can confirm it. Several packers' may be joined.
 *
 *     each:  0 | a hospital's text, sized | root 6 | sent as 6
 *       or:  1 | merged identity 16 | survivor 16 */
void packer_write_assumptions(const struct packer *packer, struct buffer *out);

/* Into a new packer, which may borrow from `assumptions`. Fails as packer_confirm would. */
MUST_CHECK enum status packer_read_assumptions(struct packer *packer, struct bytes assumptions,
                                               struct error *err);

/* Takes the next packed entry from `in`, as an item to sort. False at the end. */
bool entry_next(struct decoder *in, struct sort_item *item);
uint64_t entry_place(const struct sort_item *item);
struct bytes entry_bytes(const struct sort_item *item); /* as it was packed */

void entry_unpack(const struct sort_item *item, struct entry *entry);

/* ST_BUSY if a join or its undo has changed which entries it must be decided with. */
MUST_CHECK enum status entry_confirm_root(const struct sort_item *item, const struct entry *entry,
                                          const struct hierarchy *hierarchy, struct error *err);

/* The patient of the entry that starts `packed`, or that `item` stands for. */
const struct patient_key *entry_patient(struct bytes packed);

static inline const struct patient_key *entry_item_patient(const struct sort_item *item)
{
    return (const struct patient_key *)item->key;
}
#endif
