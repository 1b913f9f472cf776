/* mask.h: what an analyst gets of a record, and may ask about it, by each field's `disclosure`.
 *
 * A record is masked before any condition, order or group is worked out from it, so those can tell
 * no more than the record shows. A question that needs what was taken away is refused, since its
 * answer would say that nothing is stored. No refusal depends on what is.
 */
#ifndef QUERY_SCAN_MASK_H
#define QUERY_SCAN_MASK_H
#include "query/scan/criterion.h"

/* A name's handle is the same wherever one hospital of one store has that name. New texts are held
 * by `arena`. */
void mask_record(struct vault *vault, const struct hospital_key *hospital, struct record *record,
                 struct arena *arena);

struct bytes mask_name(struct vault *vault, const struct hospital_key *hospital, struct bytes name,
                       struct arena *arena);

/* ST_FORBIDDEN unless `text`, which an analyst gave for that field, is a handle. */
MUST_CHECK enum status mask_check_handle(const struct field *field, struct bytes text,
                                         struct error *err);

/* ST_FORBIDDEN if an analyst gets nothing of the field, or of one that the column needs. */
MUST_CHECK enum status mask_check_field(const struct field *field, struct error *err);
MUST_CHECK enum status mask_check_column(const struct dataset *dataset, const struct column *column,
                                         struct error *err);

/* ST_FORBIDDEN if an analyst gets nothing of the group's member. */
MUST_CHECK enum status mask_check_member(const struct field *group, const struct field *member,
                                         struct error *err);

/* As criterion_read, for masked records. */
MUST_CHECK enum status mask_read_criterion(const struct rules *rules, const struct column *column,
                                           const struct scan_condition *condition,
                                           struct arena *arena, struct criterion *criterion,
                                           struct error *err);
#endif
