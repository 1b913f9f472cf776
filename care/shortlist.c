#include "care/shortlist.h"

#include <stdlib.h>

#include "base/decoder.h"
#include "base/memory.h"

void shortlist_free(struct shortlist *list)
{
    free(list->kept);
}

static int compare_placings(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct placing));
}

void shortlist_trim(struct shortlist *list)
{
    if (list->count)
        qsort(list->kept, list->count, sizeof *list->kept, compare_placings);
    list->count = MIN(list->count, list->wanted);
    list->full = list->count == list->wanted;
}

static void keep(struct shortlist *list, const struct placing *placing)
{
    if ((list->full && compare_placings(placing, &list->kept[list->wanted - 1]) > 0) ||
        (list->after && compare_placings(placing, list->after) <= 0))
        return;
    list->kept = mem_grow(list->kept, list->count, &list->capacity, sizeof *list->kept);
    list->kept[list->count++] = *placing;
    if (list->count == 2 * list->wanted)
        shortlist_trim(list);
}

void shortlist_offer(struct shortlist *list, uint64_t rank, const struct patient_key *patient)
{
    struct placing placing = {.patient = *patient};
    be_put(placing.rank, rank, sizeof placing.rank);
    list->total++;
    keep(list, &placing);
}

void shortlist_encode(struct shortlist *list, struct buffer *out)
{
    shortlist_trim(list);
    buffer_add_varint(out, list->total);
    buffer_add_varint(out, list->count);
    buffer_add(out, bytes_at(list->kept, list->count * sizeof *list->kept));
}

bool shortlist_merge(struct shortlist *list, struct bytes encoded)
{
    struct decoder in = decoder_of(encoded);
    list->total += decode_varint(&in);
    for (uint64_t count = decode_varint(&in); count && !in.failed; count--) {
        struct placing placing;
        decode_into(&in, &placing, sizeof placing);
        keep(list, &placing);
    }
    return !in.failed && !in.left;
}
