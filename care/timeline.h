/* timeline.h: one patient's follow-ups, care events and home readings, folded from that patient's
 * rows. Everything else in this folder is a function of a timeline.
 *
 * Rows come in rowkey order, and a finished timeline is ordered by their values alone, so it is the
 * same whatever order they were sent in. Threads: one at a time.
 */
#ifndef CARE_TIMELINE_H
#define CARE_TIMELINE_H
#include "query/scan/fold.h"
#include "records/management.h"

enum visit_mark {
    MARK_FACE_TO_FACE = 1,
    MARK_SATISFACTORY = 2,
    MARK_UNSATISFACTORY = 4,
    MARK_ADVERSE_REACTION = 8,
    MARK_COMPLICATION = 16,
};

struct contact {
    int64_t time_ms;
    int32_t day;
    int32_t next_visit;           /* or DAY_NEVER */
    uint16_t systolic, diastolic; /* 0 if not taken */
    struct hospital_key hospital; /* the root, of those that are joined */
    uint8_t marks;                /* of a follow-up */
    bool date_only;
};

/* Newest first; at one time, the highest systolic and then diastolic first. */
struct contacts {
    struct contact *items;
    size_t count, capacity;
};

/* Which follow-ups are needed. The others are passed over by their keys, undecoded. */
struct reach {
    int32_t first_day, last_day;
    unsigned days_before; /* and back to so many earlier days that have a pressure */
    const char *fields;   /* as in a scan_query; the marks of fields left out are not reliable */
};

/* The fields that every reach needs, and all that any may. */
#define TIMELINE_FIELDS "birth_date,systolic,diastolic"
#define TIMELINE_ALL_FIELDS TIMELINE_FIELDS ",method,classification,adverse_reaction,next_visit"

/* Where the datasets keep what a timeline holds, looked up once. */
struct timeline_layout {
    const struct dataset *visit, *reading;
    unsigned systolic, diastolic, home_systolic, home_diastolic;
    unsigned method, classification, adverse_reaction, next_visit;
    int64_t face_to_face[2], classes[4]; /* positions of codes */
};

struct timeline {
    struct patient_key patient;
    struct contacts visits, readings; /* up to the reach's last day */
    struct management management;     /* has those visits, and all the events */
    const struct scope *scope; /* only what counts at its hospitals is counted; may be NULL */
    int64_t first_visit_ms;    /* of all of them, or INT64_MAX */
    int32_t birth_day;         /* as the newest record to state it does, or DAY_NEVER */
    int utc_offset_minutes;

    /* The fold's own. */
    const struct hierarchy *hierarchy;
    struct timeline_layout layout;
    int64_t first_ms, last_ms, birth_stated_ms;
    unsigned days_before;
    uint64_t run;        /* the hospital of the last follow-up */
    int64_t run_from_ms; /* its earlier ones are not needed */
    unsigned run_days_left;
    int32_t run_day;
};

void timeline_open(struct timeline *timeline, struct database *db, const struct reach *reach);
void timeline_close(struct timeline *timeline);

/* Add each row. Then finish, read, and clear. */
void timeline_add(struct timeline *timeline, const struct scan_row *row);
void timeline_finish(struct timeline *timeline);
void timeline_clear(struct timeline *timeline);

/* Adds a row of a SCAN_TO_COUNT, as management_add_row does. */
MUST_CHECK bool timeline_manage_row(struct management *management, const struct scan_series *series,
                                    const struct series_row *stored);

static inline bool timeline_covers(const struct timeline *timeline,
                                   const struct hospital_key *hospital)
{
    return hospital && (!timeline->scope || scope_covers(timeline->scope, hospital));
}

/* Who is asking. */
struct care_asker {
    struct database *db;
    struct scope scope;
};

/* Starts a query for timelines in the asker's scope. It is SCAN_TO_DERIVE, so it has the birth
 * date, which picks a patient's target and must not be shown to an anonymous scope. */
void timeline_query(const struct care_asker *asker, const char *fields, struct scan_query *query);

/* Narrows it to follow-ups and care events. */
MUST_CHECK enum status timeline_query_no_readings(struct scan_query *query, struct error *err);

/* Runs a fold over the follow-ups and care events, from every hospital, of the patients who have
 * one in the asker's scope and, unless it is NULL, at `hospital`. It may take in others too. */
MUST_CHECK enum status timelines_fold(const struct care_asker *asker,
                                      const struct hospital_key *hospital, bool or_below,
                                      const char *fields, const struct fold *fold,
                                      struct bytes question, void *context, struct error *err);

/* Within that fold: calls `take` with each patient's finished timeline, on the terms of
 * scan_visitor. */
typedef void timeline_taker(void *context, size_t worker, const struct timeline *timeline);
MUST_CHECK enum status timelines_visit(const struct fold_run *job, const struct reach *reach,
                                       timeline_taker *take, void *context, struct error *err);
#endif
