/* staff_sheet.h: the accounts that a sheet of staff asks for. docs/accounts.md lists its headings.
 */
#ifndef CLI_STAFF_SHEET_H
#define CLI_STAFF_SHEET_H
#include <jansson.h>

#include "ingest/small_sheet.h"

struct staff_member {
    const char *sheet; /* NULL if the file has only one */
    uint64_t row;
    json_t *account; /* a body for POST /v1/users; the caller releases it */
};

struct staff_sheet {
    struct small_sheet table;
    struct sheet_findings findings;
    struct staff_member *members;
    size_t count, capacity;
    struct bytes township; /* the last that a row named */
    bool is_among_villages;
};

/* Set `findings.arena` and zero the rest. A row that cannot be read becomes a finding. */
MUST_CHECK enum status staff_sheet_read(struct staff_sheet *sheet, const char *path,
                                        struct error *err);
#endif
