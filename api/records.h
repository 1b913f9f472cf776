/* records.h: what the routes that write records share: reading one from a body, and saying what
 * became of it. */
#ifndef API_RECORDS_H
#define API_RECORDS_H
#include "api/request.h"
#include "ingest/write/outcome.h"
#include "schema/normalise.h"

#define CONFLICT_MESSAGE "a different record has the same patient, hospital, item and time"
#define CRITICAL_MESSAGE "the pressure is critical: the patient needs urgent care"

/* What a reply needs to remember of a record while it is being written. */
struct record_notes {
    const struct dataset *dataset;
    const struct finding *warnings;
    size_t warning_count;
    bool critical; /* its pressure needs action now */
};

/* Normalises the body, a JSON object. ST_INVALID blames every bad field. All that `record` and
 * `notes` point at lasts as long as the request. */
MUST_CHECK enum status body_record(struct request *request, const struct rules *rules,
                                   struct record *record, struct record_notes *notes,
                                   struct error *err);

/* The same for an object that has been read already. */
MUST_CHECK enum status object_record(struct request *request, const struct rules *rules,
                                     const struct raw *object, struct record *record,
                                     struct record_notes *notes, struct error *err);

/* Blames each of the errors, of which there is at least one, and returns ST_INVALID. */
enum status refuse_findings(struct request *request, const struct finding *errors, size_t count,
                            struct error *err);

/* Answers for one record: {status, id, patient, version, warnings}, or a problem. */
MUST_CHECK enum status respond_outcome(struct request *request, const struct outcome *outcome,
                                       const struct record_notes *notes, struct error *err);

/* Appends the members that follow `status`, each after a comma: id, patient and version, then the
 * warnings of a record that stands or the differing fields of one in conflict, then any alert. */
void outcome_write_members(struct buffer *out, const struct outcome *outcome,
                           const struct record_notes *notes);

/* Appends findings as entries of an `errors` or `warnings` list, with commas between them. */
void findings_write(struct buffer *out, const struct finding *findings, size_t count);
#endif
