/* The founding record is the one message of a stream of its own. Whoever puts it there founds the
 * cluster, and whoever can unseal it has the right key.
 *
 *     protocol 1 | sealed: cluster 16 | founder 16 | UTC offset | each shard: id, first home */
#include <stdlib.h>
#include <unistd.h>

#include "base/decoder.h"
#include "base/file.h"
#include "base/memory.h"
#include "cluster/nats/stream.h"
#include "cluster/state.h"

/* So that of nodes that start together, one that brings a store is the founder. */
enum { EMPTY_NODE_DELAY_US = 500000, FOUNDER_BYTES = 16 };

/* The folder's mark, by which it knows a founding record for its own even after a crash. */
static enum status read_founder(const char *folder, bool makes, uint8_t *founder, struct error *err)
{
    char *path = mem_printf("%s/founder", folder);
    struct buffer stored = {0};
    enum status st = file_load(path, KIB, &stored, err);
    vault_random(founder, FOUNDER_BYTES);
    if (st == ST_OK && stored.len == FOUNDER_BYTES)
        memcpy(founder, stored.data, FOUNDER_BYTES);
    else if (st == ST_NOT_FOUND && makes && (st = file_make_folder(folder, err)) == ST_OK)
        st = file_replace(path, bytes_at(founder, FOUNDER_BYTES), err);
    buffer_free(&stored);
    free(path);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

static void write_record(struct cluster *cluster, const struct manifest *manifest,
                         const uint8_t *founder, struct stream *stream, struct buffer *out)
{
    struct buffer plain = {0};
    buffer_add(&plain, KEY_BYTES(&manifest->cluster));
    buffer_add(&plain, bytes_at(founder, FOUNDER_BYTES));
    buffer_add_varint(&plain, zigzag(manifest->utc_offset_minutes));
    for (size_t i = 0; i < manifest->shard_count; i++) {
        buffer_add_varint(&plain, manifest->shards[i].id);
        buffer_add_varint(&plain, manifest->shards[i].first_home);
    }
    buffer_add_byte(out, PEERS_PROTOCOL);
    vault_seal(cluster->vault, bytes_of(stream_name(stream)), buffer_bytes(&plain), out);
    buffer_free(&plain);
}

/* A node that finds no founding record, though it has a cluster, writes that one's again. */
static enum status offer(struct cluster *cluster, const struct store_options *store,
                         struct stream *stream, struct error *err)
{
    struct manifest manifest = {0};
    uint8_t founder[FOUNDER_BYTES];
    enum status st = manifest_read(store->folder, &manifest, err);
    free(manifest.key_file);
    if (st == ST_NOT_FOUND) {
        manifest_shape(store, &manifest);
        usleep(EMPTY_NODE_DELAY_US);
    } else if (st != ST_OK) {
        return st;
    }
    /* A cluster's id starts with a hash of its name, so that a mistyped name cannot fork it. */
    uint64_t name = bytes_hash(bytes_of(cluster->options.bus.cluster), 0);
    if (!*manifest.node.text) {
        vault_random(manifest.cluster, CLUSTER_ID_BYTES);
        be_put(manifest.cluster, name, 8);
    } else if (be_get(manifest.cluster, 8) != name) {
        error_set(err, ST_CONFLICT, "%s belongs to another cluster", store->folder);
        return error_hint(err, "Check --cluster.");
    }
    if (*manifest.node.text) /* nobody founds it a second time, and so makes an admin token */
        vault_random(founder, sizeof founder);
    else if (read_founder(store->folder, true, founder, err) != ST_OK)
        return err->status;
    struct buffer record = {0};
    write_record(cluster, &manifest, founder, stream, &record);
    st = stream_confirm(stream_offer(stream, 0, buffer_bytes(&record)), 0, err);
    buffer_free(&record);
    return st == ST_CONFLICT ? ST_OK : st;
}

static enum status take_record(struct cluster *cluster, const struct store_options *store,
                               struct bytes plain, struct error *err)
{
    struct membership *membership = &cluster->membership;
    struct manifest *shape = &membership->shape;
    struct decoder in = decoder_of(plain);
    uint8_t founder[FOUNDER_BYTES];
    if (read_founder(store->folder, false, founder, err) != ST_OK)
        return err->status;
    decode_into(&in, membership->cluster, CLUSTER_ID_BYTES);
    membership->founds = bytes_equal(decode_bytes(&in, FOUNDER_BYTES), KEY_BYTES(&founder));
    shape->utc_offset_minutes = (int)unzigzag(decode_varint(&in));
    for (; in.left && shape->shard_count < STORE_MAX_SHARDS; shape->shard_count++) {
        shape->shards[shape->shard_count].id = (uint32_t)decode_varint(&in);
        shape->shards[shape->shard_count].first_home = (uint32_t)decode_varint(&in);
    }
    if (in.failed || !manifest_is_sound(shape))
        return error_set(err, ST_DAMAGED, "the cluster's founding record is malformed");
    if (store->has_utc_offset && store->utc_offset_minutes != shape->utc_offset_minutes)
        return error_set(err, ST_BAD_REQUEST,
                         "cannot change the UTC offset of an existing cluster");
    return ST_OK;
}

static enum status read_record(struct cluster *cluster, const struct store_options *store,
                               struct stream *stream, struct bytes record, struct error *err)
{
    if (record.len && record.data[0] != PEERS_PROTOCOL) {
        error_set(err, ST_CONFLICT,
                  "cannot join the cluster: it was started by another version of suifang, with "
                  "protocol %u, and this one has %d",
                  record.data[0], PEERS_PROTOCOL);
        return error_hint(err, "Run one version on every node. To upgrade, stop all the nodes "
                               "and give NATS an empty store_dir, as in docs/cluster.md.");
    }
    uint8_t *room = mem_alloc(record.len + 1);
    struct bytes plain;
    enum status st = vault_unseal(cluster->vault, bytes_of(stream_name(stream)),
                                  bytes_skip(record, !!record.len), room, &plain, err);
    if (st == ST_OK) {
        st = take_record(cluster, store, plain, err);
    } else {
        error_set(err, ST_FORBIDDEN, "cannot join the cluster %s: %s holds the wrong key",
                  cluster->options.bus.cluster, store->key_file);
        st = error_hint(err, "Copy the key file from one of its nodes. To found another cluster on "
                             "these NATS servers, give it a name with --cluster.");
    }
    free(room);
    return st;
}

enum status founding_settle(struct cluster *cluster, const struct store_options *store,
                            struct error *err)
{
    struct stream *stream = stream_new(cluster->bus, "charter");
    struct stream_message last = {0};
    enum status st = stream_last(stream, &last, err);
    if (st == ST_OK && !last.seq && (st = offer(cluster, store, stream, err)) == ST_OK)
        st = stream_last(stream, &last, err);
    if (st == ST_OK && last.seq != 1) /* should two have got past the fence, the first stands */
        st = stream_read(stream, 1, &last, err);
    if (st == ST_OK)
        st = read_record(cluster, store, stream, buffer_bytes(&last.body), err);
    buffer_free(&last.body);
    stream_free(stream);
    return st;
}
