/* entry.h: what an index holds for one record.
 *
 *     key:   table | index 4 | columns | time 6, inverted | patient | hospital | ordinal
 *     value: spelling and flags | version, unless 1 | the carried fields that are present
 *
 * The built-in index has the hospital as its column, and does not repeat it. Each column has a
 * fixed width, which costs little because neighbouring keys share their prefixes. A text is cut
 * short and an identifying value is hashed, so a key only narrows a search: the value decides it.
 */
#ifndef INDEX_ENTRY_H
#define INDEX_ENTRY_H
#include "index/definition.h"
#include "records/patient.h"
#include "records/row.h"
#include "schema/codec.h"

enum { ENTRY_PREFIX_BYTES = 5, ENTRY_COLUMN_MAX_BYTES = 25 };

/* Zero it, set the first two, use it for many rows, and end with entry_free. */
struct index_entry {
    struct vault *vault;
    const struct dataset *dataset; /* the rows' item as it is now, which may have gained fields */
    struct key key;
    struct buffer value;

    struct record record;
    struct codec_memo memo;
    /* A patient's rows come together, and hashing their identity once is enough. */
    const struct index *hashed_index;
    struct patient_key hashed_patient;
    uint32_t hashed_spelling;
    uint8_t hashed[INDEX_MAX_COLUMNS][SORTABLE_BYTES];
};

void entry_free(struct index_entry *entry);

/* Makes the entry for a row that is not voided. Spellings may be opened into `arena`. */
MUST_CHECK enum status entry_make(struct index_entry *entry, const struct index *index,
                                  struct patient *patient, struct arena *arena,
                                  const struct rowkey *key, const struct row *row,
                                  struct error *err);

/* Starts `key` with what all the index's keys start with, and returns its bytes. */
struct bytes entry_prefix(struct key *key, const struct index *index);

size_t entry_column_bytes(const struct index_column *column);

/* Whether keys sort by the column's whole value, rather than a hash or the start of it. */
static inline bool entry_column_is_exact(const struct index_column *column)
{
    return !field_holds_text(column->column.field) && !column_in_identity(&column->column);
}

/* Writes a value, or a blank for NULL, of any column but the hospital, whose key stands for it. */
void entry_put_column(struct vault *vault, const struct index_column *column,
                      const union value *value, struct arena *arena, uint8_t *out);

/* The home of the patient whose entry it is, for a key of any but the built-in index. */
static inline uint32_t entry_home(struct bytes key)
{
    return (uint32_t)be_get(key.data + key.len - (PATIENT_BYTES + HOSPITAL_BYTES + 1), 2);
}

/* `key` must have the length of the index's keys. */
struct rowkey entry_rowkey(const struct index *index, struct bytes key);

/* Sets the row's flags, spelling and version, and adds the carried fields to `record`. Texts are
 * borrowed from `value`. False if it is malformed. */
MUST_CHECK bool entry_decode(const struct index *index, struct bytes value, struct row *row,
                             struct record *record);
#endif
