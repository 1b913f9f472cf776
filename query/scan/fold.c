#include "query/scan/fold.h"

enum status fold_run(const struct fold *fold, struct fold_run *job, struct error *err)
{
    enum status st = fold->run(job, err);
    buffer_free(&job->part);
    return st;
}

enum status fold_submit(struct fold_run *job, struct error *err)
{
    enum status st = job->take(job->context, buffer_bytes(&job->part), err);
    job->part.len = 0;
    return st;
}

enum status fold_check_read(const struct decoder *in, struct error *err)
{
    if (in->failed || in->left)
        return error_set(err, ST_DAMAGED, "a part of a query or of its answer is malformed");
    return ST_OK;
}

enum status fold_submit_sum(struct fold_run *job, uint64_t sum, struct error *err)
{
    buffer_add_varint(&job->part, sum);
    return fold_submit(job, err);
}

enum status fold_merge_sum(void *total, struct bytes part, struct error *err)
{
    struct decoder in = decoder_of(part);
    *(uint64_t *)total += decode_varint(&in);
    return fold_check_read(&in, err);
}
