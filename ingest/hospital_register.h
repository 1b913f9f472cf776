/* hospital_register.h: the hospitals' codes, names and aliases, their places in the tree, and their
 * closing.
 *
 * Every text here is a normalised FIELD_HOSPITAL. Threads: any.
 */
#ifndef INGEST_HOSPITAL_REGISTER_H
#define INGEST_HOSPITAL_REGISTER_H
#include "index/database.h"
#include "records/hospitals.h"

enum {
    REGISTER_TEXT_LIMIT = 100, /* in one entry; and of a hospital's former names */
    REGISTER_DEPTH_LIMIT = 8,  /* levels of the tree */
};

/* {hospital, code, name, aliases, joined, parent, closed}, owned by the caller. */
json_t *register_describe(const struct hierarchy *hierarchy, const struct hospital_entry *root);

enum register_outcome {
    REGISTER_UNCHANGED,
    REGISTER_ADDED,
    REGISTER_MOVED,
    REGISTER_CHANGED,
    REGISTER_REFUSED,
    REGISTER_WAITING,
};

/* Says that all its texts mean one hospital, which is entered if none of them is known. Whatever is
 * left empty stays as it is. */
struct register_entry {
    struct bytes hospital; /* for an edit: the one that is meant, as hospitals_resolve takes it */
    struct bytes code, name;
    const struct bytes *aliases;
    size_t alias_count;

    struct bytes parent;                 /* as hospitals_resolve takes it */
    struct register_entry *parent_entry; /* or else another entry of the same change */
    bool leaves_parent;
    bool sets_last_open_day;
    int32_t last_open_day;

    /* Of a sheet's entry, where they decide whether a name alone means a known hospital. */
    bool is_from_sheet, is_parent, has_namesake;

    enum register_outcome outcome;
    struct bytes text;   /* as the hospital's records show it */
    const char *refusal; /* NULL too if it was its parent that was refused */
};

/* Stores all the entries or none. It is ST_CONFLICT, with the first refusal, if an entry's texts
 * mean two hospitals or one that it does not plainly describe, or if it would make a cycle, two
 * siblings of one name or too deep a tree. `arena` holds what the entries are given. */
MUST_CHECK enum status register_add(struct database *db, struct register_entry *const *entries,
                                    size_t count, bool is_dry_run, struct arena *arena,
                                    struct error *err);

MUST_CHECK enum status register_drop_alias(struct database *db, struct bytes text,
                                           struct bytes alias, struct error *err);

/* For a job that is about to store `entry`: refuses a cycle, or too deep a tree. */
MUST_CHECK enum status register_check_place(struct database *db, struct txn *txn, json_t *entry,
                                            struct error *err);
#endif
