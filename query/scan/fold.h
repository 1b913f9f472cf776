/* fold.h: reducing a scan's rows to a few figures, beside the data.
 *
 * A fold is a question in bytes, and an answer in parts that merge. A patient's rows all go into
 * one part. On one machine `run` is called here; in a cluster, on each node that has shards to
 * read.
 */
#ifndef QUERY_SCAN_FOLD_H
#define QUERY_SCAN_FOLD_H
#include "base/decoder.h"
#include "query/scan/scan.h"

typedef enum status (*fold_taker)(void *context, struct bytes part, struct error *err);

struct fold_run {
    struct database *db;
    struct scan *scan; /* of the shards that are here, to visit */
    struct decoder question;
    struct buffer part; /* for fold_submit */

    fold_taker take;
    void *context;
};

/* Each is listed in api/api.c, so that other nodes can ask for it. */
struct fold {
    const char *name;
    enum status (*run)(struct fold_run *job, struct error *err);
    fold_taker merge; /* is given the asker's context, and each part in turn */
};

extern const struct fold fold_count, fold_stats, fold_items;

/* Takes in every row, wherever the pull has got to. The audit note is as after scan_visit. */
MUST_CHECK enum status scan_fold(struct scan *scan, const struct fold *fold, struct bytes question,
                                 void *context, struct error *err);

/* Runs the fold on the job's scan, and frees the job. */
MUST_CHECK enum status fold_run(const struct fold *fold, struct fold_run *job, struct error *err);

/* Gives up what has been written to the job's `part`, and empties that. */
MUST_CHECK enum status fold_submit(struct fold_run *job, struct error *err);

/* ST_DAMAGED unless the question or the part has been read exactly to its end. */
MUST_CHECK enum status fold_check_read(const struct decoder *in, struct error *err);

/* For a fold whose answer is a sum. The context is a uint64_t. */
MUST_CHECK enum status fold_submit_sum(struct fold_run *job, uint64_t sum, struct error *err);
MUST_CHECK enum status fold_merge_sum(void *total, struct bytes part, struct error *err);
#endif
