#include "ingest/import/rejections.h"

#include <stdlib.h>

#include "base/memory.h"
#include "store/files/sorter.h"

#define HELD_BYTES (8 * MIB)

struct rejections {
    struct sorter *sorter; /* of places, and the rejections themselves */
};

struct rejections *rejections_new(struct store *store)
{
    struct rejections *rejections = mem_alloc(sizeof *rejections);
    rejections->sorter = sorter_new(store_folder(store), 1, HELD_BYTES, SIZE_MAX);
    return rejections;
}

void rejections_free(struct rejections *rejections)
{
    if (rejections)
        sorter_free(rejections->sorter);
    free(rejections);
}

enum status rejections_add(struct rejections *rejections, struct rejection rejection,
                           struct error *err)
{
    uint64_t key = htobe64(rejection.place);
    return sorter_add(rejections->sorter, 0, (struct pair){KEY_BYTES(&key), KEY_BYTES(&rejection)},
                      err);
}

enum status rejections_next(struct rejections *rejections, struct rejection *rejection,
                            struct error *err)
{
    struct pair pair;
    enum status st = sorter_next(rejections->sorter, &pair, err);
    rejection->place = PLACE_NONE;
    bytes_put((uint8_t *)rejection, pair.value);
    return st;
}
