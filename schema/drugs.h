/* drugs.h: prescriptions as doctors write them, such as "硝苯地平缓释片 20mg bid". */
#ifndef SCHEMA_DRUGS_H
#define SCHEMA_DRUGS_H
#include "base/buffer.h"

/* The positions of the members of a group whose syntax is SYNTAX_DRUGS. The last may be absent. */
enum { DRUG_NAME, DRUG_TIMES, DRUG_DOSE, DRUG_FREQUENCY };

/* Texts are borrowed from what was read. */
struct drug {
    struct bytes name, dose;
    int times_per_day;     /* 0 if not stated */
    const char *frequency; /* NULL, or the national code for a timing that says more than a count */
    bool is_oral;          /* it is said to be */
};

/* Takes the first drug off `text`; false if there is none. What is not understood is its name. */
MUST_CHECK bool drugs_next(struct bytes *text, struct drug *drug);

/* False unless all of `text` says how often and how much, such as "每日1次 每次5mg". */
MUST_CHECK bool drugs_read_usage(struct bytes text, struct drug *drug);

/* Appends the name, times a day and dose in the words of the paper form. */
void drugs_write(struct buffer *out, const struct drug *drug);
#endif
