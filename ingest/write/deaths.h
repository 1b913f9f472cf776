/* deaths.h: whether a follow-up is dated after its patient's death.
 *
 * Only a death that the chart's caller may read counts, or the warning would tell a clinic what
 * others have stored. Zero it, call deaths_open, and use it for one patient after another.
 */
#ifndef INGEST_WRITE_DEATHS_H
#define INGEST_WRITE_DEATHS_H
#include "ingest/write/slot.h"

/* Of a patient's stored records, so that a write stays quick however many there are. */
enum { DEATHS_MAX_READS = 1000 };

struct deaths {
    struct chart *chart;
    int64_t earliest_ms; /* INT64_MAX if none is known */
    size_t stored_spellings, reads_left;
    struct map corrected; /* rowkeys of the events that the transaction has changed */
};

void deaths_open(struct deaths *deaths, struct chart *chart);
void deaths_close(struct deaths *deaths);

/* Call it once the chart has turned to a patient. */
void deaths_turn(struct deaths *deaths);

/* A transaction does not see its own changes, so show this each slot that it has decided. */
void deaths_note(struct deaths *deaths, const struct slot *slot);

/* When the day after the patient's death begins. INT64_MAX unless there is a death before
 * `before_ms`. Damage fails the view. */
int64_t deaths_next_day_ms(struct deaths *deaths, int64_t before_ms);
#endif
