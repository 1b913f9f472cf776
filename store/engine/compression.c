/* Each item's codec. The catalogue has its number, under the item's. */
#include <assert.h>

#include "store/catalogue.h"
#include "store/engine/state.h"

static const char kind[] = "compression";

enum compression store_compression(const struct store *store, unsigned item)
{
    return item < STORE_MAX_ITEMS ? store->compression[item] : COMPRESSION_NONE;
}

enum status store_set_compression(struct store *store, unsigned item, enum compression codec,
                                  struct error *err)
{
    assert(item < STORE_MAX_ITEMS);
    json_t *document = json_integer(codec);
    enum status st = catalogue_save(store, kind, CATALOGUE_NUMBER(item), document, err);
    json_decref(document);
    return st;
}

static enum status remember(void *context, struct bytes name, const json_t *document,
                            struct error *err)
{
    struct store *store = context;
    uint64_t item = be_get(name.data, name.len);
    uint64_t codec = (uint64_t)json_integer_value(document);
    if (item >= STORE_MAX_ITEMS || codec >= COMPRESSION_COUNT)
        return error_set(err, ST_DAMAGED, "the catalogue names a codec that is not known");
    store->compression[item] = (uint8_t)codec;
    return ST_OK;
}

enum status store_watch_compression(struct store *store, const struct store_seed *seed,
                                    struct error *err)
{
    for (size_t item = 0; seed && item < STORE_MAX_ITEMS; item++)
        store->compression[item] = seed->compression[item];
    return catalogue_watch(store, kind, remember, store, err);
}
