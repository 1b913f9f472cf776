/* note.h: what one request has touched, gathered for its entry in the audit trail.
 *
 * A thread has a current note while it works for a request. Scans and charts add to it, and the
 * writer stores it with each transaction that changes something, so a route has nothing to
 * remember. With no current note these calls do nothing. Threads: a note is current on one thread
 * at a time.
 */
#ifndef RECORDS_AUDIT_NOTE_H
#define RECORDS_AUDIT_NOTE_H
#include <netinet/in.h>

#include "base/buffer.h"
#include "base/decoder.h"
#include "base/map.h"
#include "store/keys.h"

/* The numbers are part of the format, and there is room for 16. */
enum audit_action {
    AUDIT_READ,
    AUDIT_WRITE,
    AUDIT_REFUSED,
    AUDIT_EXPORT,
    AUDIT_IMPORT,
    AUDIT_UNDO,
    AUDIT_ERASE,
    AUDIT_RESTRICT,
    AUDIT_LIFT,
    AUDIT_ADMIN,
    AUDIT_LOST,    /* entries that there was no room for */
    AUDIT_SESSION, /* signing in or out, or changing what one signs in with */
    AUDIT_ACTION_COUNT,
};
#define AUDIT_ACTION_NAMES \
    "read write refused export import undo erase restrict lift admin lost session"

#define AUDIT_NOBODY UINT32_MAX /* the author of a request that had no known token */

/* What an entry says, but for its route and patients. */
struct audit_facts {
    enum audit_action action;
    uint32_t author; /* caller.h */
    uint32_t status; /* HTTP's, if it failed; otherwise 0 */
    uint32_t import; /* its number, or 0 */
    uint64_t count;  /* of records shown or stored; with `tally`, of requests */
    bool bulk;       /* it names no patients, and could have touched any */
    bool shared;     /* it showed records of a hospital outside the caller's scope */
    bool tally;      /* it stands for requests that have no entries of their own */

    uint32_t account;        /* the one that it managed, or 0 */
    struct in6_addr address; /* the caller's, with IPv4 mapped; zeros if it used no network */
};

/* Zero it, and set the facts and the route. */
struct audit_note {
    struct audit_facts facts;
    const char *method, *route; /* static; a route is a pattern, never a path (invariant 7) */
    bool is_recorded;           /* nothing has been added since its last entry */

    size_t patient_count;
    struct patient_key latest;
    struct buffer earlier; /* the others, so that a note of one patient allocates nothing */
};

void audit_note_free(struct audit_note *note);

/* Makes `note`, which may be NULL, this thread's current one. Returns the one that was. */
struct audit_note *audit_note_switch(struct audit_note *note);
struct audit_note *audit_note_current(void);

/* The patient was asked about, and that many records were shown or stored. Past a page's worth of
 * patients the note becomes a bulk one. */
void audit_note_patient(const struct patient_key *patient, uint64_t records);
void audit_note_shared(void);
void audit_note_bulk(void);

/* Adds the patients and the count of `part`, a zeroed note that was current for some of the work.
 */
void audit_note_absorb(const struct audit_note *part);

/* For work that is thrown away, to be done again. `before` is a plain copy made at its start. */
void audit_note_rewind(struct audit_note *note, const struct audit_note *before);

/* For another node to go on with. `texts` keeps the method and the route that are read. */
void audit_note_write(struct audit_note *note, struct buffer *out);
void audit_note_read(struct decoder *in, struct map *texts, struct audit_note *note);

/* For the trail. Each patient once, borrowed until the note changes; more than `most` make it a
 * bulk note, which has none. */
struct bytes audit_note_patients(struct audit_note *note, size_t most);
void audit_note_mark_recorded(struct audit_note *note);
#endif
