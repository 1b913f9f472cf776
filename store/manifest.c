#include "store/manifest.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "store/keys.h"

enum { DEFAULT_UTC_OFFSET_MINUTES = 8 * 60 };

static char *path_in(const char *folder)
{
    return mem_printf("%s/store.json", folder);
}

/* Over everything but the checksum itself; small enough for any JSON reader to keep exact. */
static json_int_t checksum_of(const json_t *document)
{
    char *text = mem_checked(json_dumps(document, JSON_COMPACT | JSON_SORT_KEYS));
    uint64_t hash = bytes_hash(bytes_of(text), 0);
    free(text);
    return (json_int_t)(hash >> 11);
}

bool manifest_is_sound(const struct manifest *manifest)
{
    bool sound = manifest->shard_count && !manifest->shards[0].first_home;
    for (size_t i = 1; i < manifest->shard_count; i++)
        sound &= manifest->shards[i - 1].first_home < manifest->shards[i].first_home &&
                 manifest->shards[i].first_home < PATIENT_HOMES;
    return sound;
}

void manifest_shape(const struct store_options *options, struct manifest *manifest)
{
    manifest->utc_offset_minutes =
        options->has_utc_offset ? options->utc_offset_minutes : DEFAULT_UTC_OFFSET_MINUTES;
    manifest->shard_count = options->shards ? options->shards : STORE_DEFAULT_SHARDS;
    for (size_t i = 0; i < manifest->shard_count; i++) {
        manifest->shards[i].id = (uint32_t)i + 1;
        manifest->shards[i].first_home = (uint32_t)(i * PATIENT_HOMES / manifest->shard_count);
    }
}

static bool read_membership(const json_t *document, struct manifest *manifest)
{
    manifest->node = node_name_of(bytes_of(json_string_value(json_object_get(document, "node"))));
    return !*manifest->node.text ||
           hex_decode(manifest->cluster, CLUSTER_ID_BYTES,
                      bytes_of(json_string_value(json_object_get(document, "cluster"))));
}

static bool read_shards(const json_t *shards, struct manifest *manifest)
{
    manifest->shard_count = json_array_size(shards);
    for (size_t i = 0; i < manifest->shard_count; i++)
        if (i == STORE_MAX_SHARDS ||
            json_unpack(json_array_get(shards, i), "{sisi}", "id", &manifest->shards[i].id, "from",
                        &manifest->shards[i].first_home) != 0)
            return false;
    return true;
}

static bool read_document(json_t *document, struct manifest *manifest)
{
    json_int_t checksum = json_integer_value(json_object_get(document, "checksum"));
    const char *key_check = NULL;
    const char *key_file = NULL;
    json_t *shards = NULL;
    if (json_object_del(document, "checksum") != 0 || checksum != checksum_of(document) ||
        json_unpack(document, "{sisss?sso}", "utc_offset_minutes", &manifest->utc_offset_minutes,
                    "key_check", &key_check, "key_file", &key_file, "shards", &shards) != 0 ||
        !hex_decode(manifest->key_check, KEY_CHECK_BYTES, bytes_of(key_check)) ||
        !read_shards(shards, manifest) || !read_membership(document, manifest) ||
        !manifest_is_sound(manifest))
        return false;
    manifest->key_file = key_file ? mem_printf("%s", key_file) : NULL;
    return true;
}

enum status manifest_read(const char *folder, struct manifest *manifest, struct error *err)
{
    char *path = path_in(folder);
    struct buffer text = {0};
    enum status st = file_load(path, MIB, &text, err);
    json_t *document = json_loads(buffer_text(&text), JSON_REJECT_DUPLICATES, NULL);
    json_int_t format = json_integer_value(json_object_get(document, "format"));
    if (st == ST_OK && format > STORE_FORMAT) {
        st = error_set(err, ST_NEWER_FORMAT, "cannot read %s: it is in format %lld, newer than %d",
                       path, format, STORE_FORMAT);
        error_hint(err, "Use a newer suifang.");
    }
    if (st == ST_OK && !read_document(document, manifest))
        st = error_set(err, ST_DAMAGED, "%s is damaged, or was edited", path);
    json_decref(document);
    buffer_free(&text);
    free(path);
    return st;
}

enum status manifest_write(const char *folder, const struct manifest *manifest, struct error *err)
{
    json_t *shards = json_array();
    for (size_t i = 0; i < manifest->shard_count; i++)
        json_array_append_new(shards, json_pack("{sisi}", "id", (int)manifest->shards[i].id, "from",
                                                (int)manifest->shards[i].first_home));
    char key_check[2 * KEY_CHECK_BYTES + 1] = "";
    hex_encode(key_check, bytes_at(manifest->key_check, KEY_CHECK_BYTES));
    json_t *document = json_pack("{sisissss*so}", "format", STORE_FORMAT, "utc_offset_minutes",
                                 manifest->utc_offset_minutes, "key_check", key_check, "key_file",
                                 manifest->key_file, "shards", shards);
    if (!document)
        return error_set(err, ST_BAD_REQUEST, "cannot use a key file whose path is not UTF-8");
    if (*manifest->node.text) {
        char cluster[2 * CLUSTER_ID_BYTES];
        hex_encode(cluster, KEY_BYTES(&manifest->cluster));
        json_object_set_new(document, "cluster", json_stringn(cluster, sizeof cluster));
        json_object_set_new(document, "node", json_string(manifest->node.text));
    }
    json_object_set_new(document, "checksum", json_integer(checksum_of(document)));
    char *text = mem_checked(json_dumps(document, JSON_INDENT(1)));
    char *path = path_in(folder);
    enum status st = file_replace(path, bytes_of(text), err);
    free(path);
    free(text);
    json_decref(document);
    return st;
}
