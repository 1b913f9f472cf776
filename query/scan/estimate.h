/* estimate.h: how many of an item's rows pass some of a query's conditions. Only sampled rows in
 * the caller's scope are tried, so a plan tells a clinic nothing of other hospitals' values. */
#ifndef QUERY_SCAN_ESTIMATE_H
#define QUERY_SCAN_ESTIMATE_H
#include "index/statistics.h"
#include "query/scan/filter.h"

/* A condition is a bit: one for each of the selection's criteria, and this for the times. */
#define ESTIMATE_TIME ((uint32_t)1 << SCAN_MAX_CONDITIONS)

struct estimate {
    struct tried_row {
        uint32_t passed;
        double weight;
    } * rows; /* of the filter's hospitals */
    size_t count;
    double least;    /* what the sample is too small to show */
    double widening; /* from the filter's hospitals to all of them */
};

/* It is held by `arena`, and does not borrow from the sample. */
void estimate_make(const struct filter *filter, const struct selection *selection,
                   const struct sample *sample, struct arena *arena, struct estimate *estimate);
double estimate_rows(const struct estimate *estimate, uint32_t conditions);

/* The share of patients that pass those of the conditions on the identity. The sample holds no
 * identities, so this goes by the kind of condition alone. */
double estimate_identity_share(const struct filter *filter, uint32_t conditions);
#endif
