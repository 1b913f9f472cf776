/* resident_id.h: the resident identity number of GB 11643-1999. Area codes are not checked, since
 * a number keeps its area after the area is abolished. */
#ifndef SCHEMA_RESIDENT_ID_H
#define SCHEMA_RESIDENT_ID_H
#include "base/arena.h"

enum { RESIDENT_ID_LENGTH = 18 };

enum resident_id_fault {
    RESIDENT_ID_VALID,
    RESIDENT_ID_MALFORMED,
    RESIDENT_ID_BAD_DATE,
    RESIDENT_ID_BAD_CHECK,
};

struct resident_id {
    struct bytes number; /* 18 characters: the text itself, or held by the arena */
    int32_t birth_day;
    bool male;
};

/* Takes 18 characters or the old 15, with any spaces and any of the ways that X is typed. */
enum resident_id_fault resident_id_read(struct bytes text, struct arena *arena,
                                        struct resident_id *id);

/* The character that follows these 17, or 0 if they are not all digits. */
uint8_t resident_id_check_character(const uint8_t *digits);
#endif
