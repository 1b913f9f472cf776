#include "store/files/shard_files.h"

#include <stdlib.h>

#include "base/clock.h"
#include "store/audit/note.h"
#include "store/engine/txn.h"
#include "store/peers/peers.h"

enum {
    SIZE_BYTES = 8,
    NUMBER_BYTES = 4,
    PIECE_BYTES = 64 * 1024 - 128, /* so that its block is a whole number of pages, or just under */
    JOB_PIECES = 16,
    HOME_PIECES = 256,
    HOME_STRIDE = 40503, /* the golden section of all homes, which spreads any number evenly */
    FIRST_READ_PIECES = 2,
    UPLOAD_PATIENCE_MS = 3600000,
};

static uint64_t piece_count(const struct shard_file *file)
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

/* Without the name, or without both, it is a prefix. */
static struct bytes key_of_doubt(struct key *key, const struct patient_key *patient,
                                 const struct attachment_name *name)
{
    key_start(key, TABLE_DOUBTS);
    key_add(key, patient ? KEY_BYTES(patient) : BYTES_NONE);
    key_add(key, name ? KEY_BYTES(name) : BYTES_NONE);
    return key_bytes(key);
}

/* Changes to one home, which rest on nothing that is stored. */
struct blind_job {
    bool is_founding;
    struct buffer changes;
};

static enum status decide_blind(void *context, struct txn *txn, struct error *err)
{
    const struct blind_job *job = context;
    (void)err;
    if (job->is_founding)
        txn_pin(txn, NULL, TXN_COPIED);
    buffer_add(&txn->changes, buffer_bytes(&job->changes));
    return ST_OK;
}

/* The request's audit entry belongs with its record's job. */
static enum status run_unaudited(struct store *store, commit_decide decide, void *context,
                                 struct error *err)
{
    struct audit_note *note = audit_note_switch(NULL);
    enum status st = commit_run(store, decide, context, err);
    audit_note_switch(note);
    return st;
}

static enum status change_one(const struct shard_file *file, struct change change,
                              struct error *err)
{
    struct blind_job job = {.is_founding = file->is_founding};
    change_encode(&change, &job.changes);
    enum status st = run_unaudited(file->store, decide_blind, &job, err);
    buffer_free(&job.changes);
    return st;
}

/* With no source it removes them, and leaves a mark in each home. */
static enum status change_pieces(const struct shard_file *file, struct file_source *source,
                                 struct error *err)
{
    struct blind_job job = {.is_founding = file->is_founding};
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
        change_encode(&change, &job.changes);
        if (!source && piece % HOME_PIECES == 0)
            change_encode(&(struct change){.key = bytes_at(key.data, key.len - NUMBER_BYTES)},
                          &job.changes);
        piece++;
        if (st == ST_OK &&
            (piece % (source ? JOB_PIECES : HOME_PIECES) == 0 || piece == piece_count(file))) {
            st = run_unaudited(file->store, decide_blind, &job, err);
            job.changes.len = 0;
        }
    }
    buffer_free(&job.changes);
    free(value);
    return st;
}

enum status shard_file_write(const struct shard_file *file, struct file_source *source,
                             struct error *err)
{
    return change_pieces(file, source, err);
}

enum status shard_file_remove(const struct shard_file *file, const struct patient_key *patient,
                              struct error *err)
{
    struct key key;
    if (change_pieces(file, NULL, err) != ST_OK)
        return err->status;
    return change_one(
        file, (struct change){key_of_doubt(&key, patient, &file->name), .flags = CHANGE_DELETES},
        err);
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
struct reader {
    struct store *store;
    struct attachment_name name;
    struct buffer reply;
    struct bytes window; /* within the reply */
    uint64_t window_at;
};

static enum status fetch(struct reader *reader, uint64_t offset, struct error *err)
{
    uint64_t piece = offset / PIECE_BYTES;
    bool reads_on = offset && offset == reader->window_at + reader->window.len;
    struct buffer body = {0};
    buffer_add(&body, KEY_BYTES(&reader->name));
    buffer_add_varint(&body, piece);
    buffer_add_varint(&body, reads_on ? JOB_PIECES : FIRST_READ_PIECES);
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
    struct reader *reader = source->context;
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
    struct reader *reader = source->context;
    buffer_free(&reader->reply);
    free(reader);
}

enum status shard_file_open(struct store *store, const struct attachment_name *name,
                            struct file_source *source, struct error *err)
{
    struct reader *reader = mem_alloc(sizeof *reader);
    *reader = (struct reader){.store = store, .name = *name};
    *source = (struct file_source){.read = reader_read, .close = reader_close, .context = reader};
    enum status st = fetch(reader, 0, err);
    if (st == ST_OK)
        source->size = be_get(reader->reply.data, SIZE_BYTES);
    else
        file_source_close(source);
    return st;
}

struct doubt {
    struct patient_key patient;
    struct shard_file file;
    int64_t raised_ms;
    bool is_doomed;
};

enum { DOUBT_BYTES = SIZE_BYTES + 8 + 1 };

static struct change change_of_doubt(const struct doubt *doubt, struct key *key,
                                     uint8_t value[DOUBT_BYTES])
{
    be_put(value, doubt->file.size, SIZE_BYTES);
    be_put(value + SIZE_BYTES, (uint64_t)doubt->raised_ms, 8);
    value[DOUBT_BYTES - 1] = doubt->is_doomed;
    return (struct change){key_of_doubt(key, &doubt->patient, &doubt->file.name),
                           bytes_at(value, DOUBT_BYTES), 0};
}

/* Reads the one at the iterator. False if that is not within `prefix`. */
static bool read_doubt(struct iter *iter, struct bytes prefix, struct doubt *doubt)
{
    if (!iter_within(iter, prefix))
        return false;
    struct decoder key = decoder_of(bytes_skip(iter->key, 1));
    struct decoder value = decoder_of(iter->value);
    decode_into(&key, &doubt->patient, sizeof doubt->patient);
    decode_into(&key, &doubt->file.name, sizeof doubt->file.name);
    doubt->file.size = decode_be(&value, SIZE_BYTES);
    doubt->raised_ms = (int64_t)decode_be(&value, 8);
    doubt->is_doomed = decode_be(&value, 1);
    return !(key.failed || value.failed) || view_damaged(iter->view, "an attachment's doubt");
}

/* Fills `key`, and the rest of a doubt whose patient and name are set. */
static bool find_doubt(struct txn *txn, struct doubt *doubt, struct key *key)
{
    struct iter *iter = iter_new(txn_view(txn, patient_home(&doubt->patient)));
    iter_seek(iter, key_of_doubt(key, &doubt->patient, &doubt->file.name));
    bool found = read_doubt(iter, key_bytes(key), doubt);
    iter_free(iter);
    return found;
}

enum status shard_file_doubt(const struct shard_file *file, const struct patient_key *patient,
                             struct error *err)
{
    struct key key;
    uint8_t value[DOUBT_BYTES];
    struct doubt doubt = {*patient, *file, file->is_founding ? 0 : clock_now_ms(), false};
    return change_one(file, change_of_doubt(&doubt, &key, value), err);
}

enum status shard_file_claim(struct txn *txn, const struct attachment_name *name,
                             const struct patient_key *patient, struct error *err)
{
    struct key key;
    struct doubt doubt = {.patient = *patient, .file.name = *name};
    if (!find_doubt(txn, &doubt, &key) || doubt.is_doomed) {
        error_set(err, ST_BUSY, "could not store the attachment: it was taken for abandoned");
        return error_hint(err, "Send it again.");
    }
    txn_delete(txn, key_bytes(&key));
    return ST_OK;
}

void shard_files_list_homes(struct txn *txn, const struct patient_key *patient, json_t *homes)
{
    struct key prefix;
    struct iter *iter = iter_new(txn_view(txn, patient_home(patient)));
    iter_seek(iter, key_of_doubt(&prefix, patient, NULL));
    for (struct doubt doubt; read_doubt(iter, key_bytes(&prefix), &doubt); iter_next(iter))
        for (uint64_t piece = 0; piece < piece_count(&doubt.file); piece += HOME_PIECES)
            json_array_append_new(homes, json_integer(home_of(&doubt.file.name, piece)));
    iter_free(iter);
}

struct sweep {
    struct store *store;
    attachment_judge judge;
    void *context;
    int64_t raised_by_ms; /* a later doubt is left, as its upload or erasure may be going on */
    struct doubt *doubts;
    size_t count, capacity;
    struct doubt *judged;
};

static enum status list_doubts(struct sweep *sweep, struct view *view,
                               const struct patient_key *only, struct error *err)
{
    struct key prefix;
    struct iter *iter = iter_new(view);
    iter_seek(iter, key_of_doubt(&prefix, only, NULL));
    for (struct doubt doubt = {.file.store = sweep->store};
         read_doubt(iter, key_bytes(&prefix), &doubt); iter_next(iter)) {
        sweep->doubts = mem_grow(sweep->doubts, sweep->count, &sweep->capacity, sizeof doubt);
        sweep->doubts[sweep->count] = doubt;
        sweep->count += doubt.raised_ms <= sweep->raised_by_ms;
    }
    iter_free(iter);
    return view_status(view, err);
}

/* Ends the doubt or dooms it, unless it has since been ended or raised again. */
static enum status decide_fate(void *context, struct txn *txn, struct error *err)
{
    const struct sweep *sweep = context;
    struct doubt *doubt = sweep->judged;
    struct key key;
    bool stands = find_doubt(txn, doubt, &key) && doubt->raised_ms <= sweep->raised_by_ms;
    bool wanted = false;
    doubt->is_doomed = false;
    if (!stands)
        return ST_OK;
    if (sweep->judge(sweep->context, txn_view(txn, patient_home(&doubt->patient)),
                     &doubt->file.name, &doubt->patient, &wanted, err) != ST_OK)
        return err->status;
    uint8_t value[DOUBT_BYTES];
    doubt->is_doomed = !wanted;
    struct change doomed = change_of_doubt(doubt, &key, value);
    if (wanted)
        txn_delete(txn, doomed.key);
    else
        txn_put(txn, doomed.key, doomed.value);
    return ST_OK;
}

enum status shard_files_sweep(struct store *store, const struct patient_key *only,
                              attachment_judge judge, void *context, struct error *err)
{
    struct sweep sweep = {store, judge, context,
                          .raised_by_ms = only ? INT64_MAX : clock_now_ms() - UPLOAD_PATIENCE_MS};
    struct snapshot snapshot;
    if (snapshot_open(store, &snapshot, err) != ST_OK)
        return err->status;
    enum status st = ST_OK;
    for (size_t i = 0; st == ST_OK && i < snapshot.count; i++)
        if (!only || snapshot.views[i] == snapshot_view(&snapshot, patient_home(only)))
            st = list_doubts(&sweep, snapshot.views[i], only, err);
    snapshot_close(&snapshot);
    for (size_t i = 0; i < sweep.count; i++) {
        struct doubt *doubt = sweep.judged = &sweep.doubts[i];
        struct error fault;
        if (run_unaudited(store, decide_fate, &sweep, &fault) != ST_OK ||
            (doubt->is_doomed && shard_file_remove(&doubt->file, &doubt->patient, &fault) != ST_OK))
            st = (*err = fault).status;
    }
    free(sweep.doubts);
    return st;
}
