#include "store/files/shard_files.h"

#include <stdlib.h>

#include "base/memory.h"
#include "store/engine/change.h"
#include "store/peers/peers.h"

enum {
    SIZE_BYTES = 8,
    NUMBER_BYTES = 4,
    PIECE_BYTES = 64 * 1024 - 128, /* so that its block is a whole number of pages, or just under */
    COMMIT_PIECES = 16,
    HOME_PIECES = 256,
    HOME_STRIDE = 40503, /* the golden section of all homes, which spreads any number evenly */
    FIRST_READ_PIECES = 2,
};

static uint64_t piece_count(const struct attachment_file *file)
{
    return (file->size + PIECE_BYTES - 1) / PIECE_BYTES;
}

static uint32_t home_of(const struct attachment_name *name, uint64_t piece)
{
    return (uint32_t)((be_get(name->bytes, 2) + piece / HOME_PIECES * HOME_STRIDE) % PATIENT_HOMES);
}

static struct bytes key_of_piece(struct key *key, const struct attachment_name *name,
                                 uint64_t piece)
{
    key_start(key, TABLE_FILES);
    key_add_be(key, home_of(name, piece), 2);
    key_add(key, KEY_BYTES(name));
    key_add_be(key, piece, NUMBER_BYTES);
    return key_bytes(key);
}

enum status shard_file_write(const struct attachment_file *file, struct file_source *source,
                             struct error *err)
{
    struct buffer changes = {0};
    uint8_t *value = mem_alloc(SIZE_BYTES + PIECE_BYTES);
    be_put(value, file->size, SIZE_BYTES);
    enum status st = ST_OK;
    for (uint64_t piece = 0; st == ST_OK && piece < piece_count(file);) {
        struct key key;
        struct change change = {key_of_piece(&key, &file->name, piece), .flags = CHANGE_DELETES};
        if (source) {
            size_t size = MIN(PIECE_BYTES, file->size - piece * PIECE_BYTES);
            st = source->read(source, value + SIZE_BYTES, size, piece * PIECE_BYTES, err);
            change = (struct change){change.key, bytes_at(value, SIZE_BYTES + size), 0};
        }
        change_encode(&change, &changes);
        if (!source && piece % HOME_PIECES == 0)
            change_encode(&(struct change){.key = bytes_at(key.data, key.len - NUMBER_BYTES)},
                          &changes);
        piece++;
        if (st == ST_OK &&
            (piece % (source ? COMMIT_PIECES : HOME_PIECES) == 0 || piece == piece_count(file))) {
            st = attachment_file_commit(file, buffer_bytes(&changes), err);
            changes.len = 0;
        }
    }
    buffer_free(&changes);
    free(value);
    return st;
}

/* CALL_READ_FILE, to the first piece's home: name 16 | first piece | most pieces
 * -> the file's size 8 | the bytes of those that the home has, up to any gap; or nothing */
static enum status read_pieces(void *context, const struct peer_request *request,
                               struct buffer *reply, struct error *err)
{
    (void)context;
    struct attachment_name name;
    struct decoder in = decoder_of(request->body);
    decode_into(&in, &name, sizeof name);
    uint64_t piece = decode_varint(&in);
    uint64_t most = decode_varint(&in);
    uint64_t end = MIN(piece + most, piece - piece % HOME_PIECES + HOME_PIECES);
    struct view *view = NULL;
    if (view_open(request->store, home_of(&name, piece), &view, err) != ST_OK)
        return err->status;
    struct iter *iter = iter_new(view);
    struct key key;
    for (; piece < end && iter_find(iter, key_of_piece(&key, &name, piece)) &&
           iter->value.len > SIZE_BYTES;
         piece++)
        buffer_add(reply, bytes_skip(iter->value, reply->len ? SIZE_BYTES : 0));
    iter_free(iter);
    enum status st = view_status(view, err);
    view_close(view);
    return st;
}

void shard_files_serve(struct store *store)
{
    peers_serve(store, CALL_READ_FILE, read_pieces, NULL);
}

/* It holds no view between reads, so it may wait for a client, and outlast a move. */
struct piece_reader {
    struct store *store;
    struct attachment_name name;
    struct buffer reply;
    struct bytes window; /* within the reply */
    uint64_t window_at;
};

static enum status fetch(struct piece_reader *reader, uint64_t offset, struct error *err)
{
    uint64_t piece = offset / PIECE_BYTES;
    bool reads_on = offset && offset == reader->window_at + reader->window.len;
    struct buffer body = {0};
    buffer_add(&body, KEY_BYTES(&reader->name));
    buffer_add_varint(&body, piece);
    buffer_add_varint(&body, reads_on ? COMMIT_PIECES : FIRST_READ_PIECES);
    struct peer_call call = {.procedure = CALL_READ_FILE,
                             .home = home_of(&reader->name, piece),
                             .body = buffer_bytes(&body)};
    enum status st = peers_call(reader->store, &call, 1, err);
    buffer_free(&body);
    buffer_free(&reader->reply);
    reader->reply = call.reply;
    reader->window_at = piece * PIECE_BYTES;
    if (st == ST_OK && call.reply.len <= SIZE_BYTES + offset % PIECE_BYTES)
        st = error_set(err, ST_NOT_FOUND, "a part of the attachment's file is missing");
    reader->window = st == ST_OK ? bytes_skip(buffer_bytes(&call.reply), SIZE_BYTES) : BYTES_NONE;
    return st;
}

static enum status reader_read(struct file_source *source, void *out, size_t size, uint64_t offset,
                               struct error *err)
{
    struct piece_reader *reader = source->context;
    for (uint8_t *to = out; size;) {
        if ((offset < reader->window_at || offset >= reader->window_at + reader->window.len) &&
            fetch(reader, offset, err) != ST_OK)
            return err->status = err->status == ST_NOT_FOUND ? ST_DAMAGED : err->status;
        struct bytes part = bytes_skip(reader->window, offset - reader->window_at);
        part.len = MIN(part.len, size);
        to = bytes_put(to, part);
        offset += part.len;
        size -= part.len;
    }
    return ST_OK;
}

static void reader_close(struct file_source *source)
{
    struct piece_reader *reader = source->context;
    buffer_free(&reader->reply);
    free(reader);
}

enum status shard_file_open(struct store *store, const struct attachment_name *name,
                            struct file_source *source, struct error *err)
{
    struct piece_reader *reader = mem_alloc(sizeof *reader);
    *reader = (struct piece_reader){.store = store, .name = *name};
    *source = (struct file_source){.read = reader_read, .close = reader_close, .context = reader};
    enum status st = fetch(reader, 0, err);
    if (st == ST_OK)
        source->size = be_get(reader->reply.data, SIZE_BYTES);
    else
        file_source_close(source);
    return st;
}

void shard_file_list_homes(const struct attachment_file *file, json_t *homes)
{
    for (uint64_t piece = 0; piece < piece_count(file); piece += HOME_PIECES)
        json_array_append_new(homes, json_integer(home_of(&file->name, piece)));
}
