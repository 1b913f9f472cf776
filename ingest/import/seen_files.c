#include "ingest/import/seen_files.h"

#include <stdlib.h>

#include "ingest/import/held.h"
#include "store/catalogue.h"
#include "store/vault.h"

#define SEEN_FILE_KIND "import_file"

enum { PIECE_BYTES = 256 * KIB, DIGEST_BYTES = 8, IMPORTS_KEPT = 20 };

enum status seen_files_digest(struct store *store, const struct import_file *file, json_t *digests,
                              struct error *err)
{
    uint8_t *piece = mem_alloc(PIECE_BYTES);
    uint64_t hash = 0;
    enum status st = ST_OK;
    for (uint64_t at = 0; st == ST_OK && at < file->input.size_bytes; at += PIECE_BYTES) {
        size_t size = MIN(file->input.size_bytes - at, (uint64_t)PIECE_BYTES);
        if ((st = input_read(&file->input, piece, size, at, err)) == ST_OK)
            hash = bytes_hash(bytes_at(piece, size), hash);
    }
    uint8_t digest[DIGEST_BYTES];
    char name[2 * DIGEST_BYTES];
    be_put(piece, hash, sizeof hash);
    vault_hash(store_vault(store), HASH_HOSPITAL, bytes_at(piece, sizeof hash), digest,
               sizeof digest);
    hex_encode(name, bytes_at(digest, sizeof digest));
    json_object_setn_new(digests, name, sizeof name, json_string(file->name));
    free(piece);
    return st;
}

static enum status name_imports(struct store *store, const struct scope *scope, uint32_t import,
                                const json_t *numbers, json_t *file, json_t *earlier,
                                struct error *err)
{
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < json_array_size(numbers); i++) {
        uint32_t other = (uint32_t)json_integer_value(json_array_get(numbers, i));
        json_t *summary = NULL;
        if (other != import)
            st = import_find_standing(store, scope, other, &summary, err);
        if (summary)
            json_array_append_new(earlier,
                                  json_pack("{sO sI sO}", "file", file, "import", (json_int_t)other,
                                            "started", json_object_get(summary, "started")));
        json_decref(summary);
    }
    return st;
}

enum status seen_files_find(struct store *store, const struct scope *scope, uint32_t import,
                            json_t *digests, json_t *earlier, struct error *err)
{
    const char *digest = NULL;
    json_t *file = NULL;
    json_object_foreach(digests, digest, file)
    {
        json_t *seen = NULL;
        enum status st = catalogue_get(store, SEEN_FILE_KIND, bytes_of(digest), &seen, err);
        if (st == ST_OK)
            st = name_imports(store, scope, import, json_object_get(seen, "imports"), file, earlier,
                              err);
        json_decref(seen);
        if (st != ST_OK && st != ST_NOT_FOUND)
            return st;
    }
    return ST_OK;
}

enum status seen_files_add(struct txn *txn, uint32_t import, json_t *digests, struct error *err)
{
    for (void *at = json_object_iter(digests); at; at = json_object_iter_next(digests, at)) {
        struct bytes digest = bytes_of(json_object_iter_key(at));
        json_t *seen = NULL;
        enum status st = catalogue_get_in(txn, SEEN_FILE_KIND, digest, &seen, err);
        if (st != ST_OK && st != ST_NOT_FOUND)
            return st;
        seen = seen ? seen : json_pack("{s[]}", "imports");
        json_t *numbers = json_object_get(seen, "imports");
        json_array_append_new(numbers, json_integer(import));
        if (json_array_size(numbers) > IMPORTS_KEPT)
            json_array_remove(numbers, 0);
        catalogue_put(txn, SEEN_FILE_KIND, digest, seen);
        json_decref(seen);
    }
    return ST_OK;
}
