/* grade.h: the grades of blood pressure in the Chinese guideline for hypertension. */
#ifndef QUERY_STATS_GRADE_H
#define QUERY_STATS_GRADE_H
#include "schema/dataset.h"

enum grade { GRADE_NORMAL, GRADE_HIGH_NORMAL, GRADE_1, GRADE_2, GRADE_3, GRADE_COUNT };

extern const char *const grade_names[GRADE_COUNT][LABELS_COUNT];

/* Pressures are in whole mmHg. Where the two disagree, the higher grade wins. */
static inline enum grade grade_of(int64_t systolic, int64_t diastolic)
{
    int by_systolic = (systolic >= 120) + (systolic >= 140) + (systolic >= 160) + (systolic >= 180);
    int by_diastolic =
        (diastolic >= 80) + (diastolic >= 90) + (diastolic >= 100) + (diastolic >= 110);
    return (enum grade)(by_systolic > by_diastolic ? by_systolic : by_diastolic);
}
#endif
