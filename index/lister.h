/* lister.h: the entries that an index should have, patient by patient. */
#ifndef INDEX_LISTER_H
#define INDEX_LISTER_H
#include "index/database.h"
#include "index/entry.h"

struct lister {
    const struct index *index;
    void (*put)(void *context, struct bytes key, struct bytes value); /* both are borrowed */
    void *context;
    size_t rows; /* passed so far, whether or not they have entries */

    struct iter *iter; /* on TABLE_RECORDS; the caller moves it from one patient to another */
    struct index_entry entry;
    struct arena arena;
};

/* Set the first three, and zero the rest. */
void lister_open(struct lister *lister, struct database *db, struct view *view);
void lister_close(struct lister *lister);

void lister_seek(struct lister *lister, uint32_t home);
uint32_t lister_home(const struct lister *lister); /* PATIENT_HOMES past the shard's last patient */

/* Lists the entries of the patient that it has reached, and moves on to the next. */
MUST_CHECK enum status lister_step(struct lister *lister, struct error *err);
#endif
