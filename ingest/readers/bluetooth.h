/* bluetooth.h: the Blood Pressure Measurement characteristic, 0x2A35, as named raw values.
 *
 *     flags 1 | systolic 2 | diastolic 2 | mean 2 | time 7? | pulse 2? | user 1? | status 2?
 *
 * Numbers are little-endian, and measures are IEEE 11073 SFLOATs.
 */
#ifndef INGEST_READERS_BLUETOOTH_H
#define INGEST_READERS_BLUETOOTH_H
#include "base/arena.h"
#include "base/error.h"
#include "schema/raw.h"

enum { BLUETOOTH_NO_USER = -1, BLUETOOTH_UNKNOWN_USER = 255 };

/* What the packet lacks, or gives as unknown, is nothing. Texts are held by the arena. */
struct bluetooth_packet {
    struct bytes systolic, diastolic; /* with their unit; a failed measurement has neither */
    struct bytes pulse;
    struct bytes time;  /* with no offset */
    struct bytes flags; /* codes of bp_reading, with semicolons between them */
    int user;
};

/* ST_INVALID if it is shorter than its flags say, or longer. */
MUST_CHECK enum status bluetooth_read(struct bytes packet, struct arena *arena,
                                      struct bluetooth_packet *read, struct error *err);

/* A packet written as text, which may have spaces, colons or dashes between pairs of digits; and
 * one in base64. False if the text is not that. */
MUST_CHECK bool bluetooth_from_hex(struct bytes text, struct arena *arena, struct bytes *packet);
MUST_CHECK bool bluetooth_from_base64(struct bytes text, struct arena *arena, struct bytes *packet);
#endif
