#include "store/engine/journal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/decoder.h"
#include "base/file.h"
#include "base/memory.h"
#include "store/store.h"
#include "store/vault.h"

/* The file grows by zeros ahead of its frames, so that most syncs have no size change to record,
 * which makes them about three times as fast. */
#define GROWTH_BYTES (256 * KIB)
#define RESERVE_BYTES (4 * MIB)
#define URGENT_BYTES (RESERVE_BYTES / 4)
#define MAGIC bytes_of("SFJL")

enum { SUM_BYTES = 8, SEGMENT_HEADER_BYTES = 32, FRAME_HEADER_BYTES = 20, NAME_DIGITS = 16 };

static const char what[] = "the journal";

struct journal {
    char *folder, *reserve_path;
    bool has_reserve;
    atomic_bool is_full;
    uint64_t first_seq, next_seq;
    int fd;        /* of the segment being written; -1 until one is started */
    uint64_t salt; /* seeds its checksums, so that no stored text can pass for a frame */
    size_t written_bytes, file_bytes;
    struct buffer frame;
};

static char *segment_path(const struct journal *journal, uint64_t seq)
{
    return mem_printf("%s/%016" PRIx64 ".log", journal->folder, seq);
}

static int is_segment(const struct dirent *entry)
{
    return strspn(entry->d_name, "0123456789abcdef") == NAME_DIGITS &&
           !strcmp(entry->d_name + NAME_DIGITS, ".log");
}

/* The segments' first sequence numbers, rising; owned by the caller. */
static enum status list_segments(const struct journal *journal, uint64_t **seqs, size_t *count,
                                 struct error *err)
{
    struct dirent **entries = NULL;
    int found = scandir(journal->folder, &entries, is_segment, alphasort);
    if (found < 0 && errno != ENOENT)
        return error_from_errno(err, errno, "could not list %s", what);
    *count = (size_t)MAX(found, 0);
    *seqs = mem_zeroed(*count, sizeof **seqs);
    for (size_t i = 0; i < *count; i++) {
        (*seqs)[i] = strtoull(entries[i]->d_name, NULL, 16);
        free(entries[i]);
    }
    free(entries);
    return ST_OK;
}

static uint64_t sum_of(struct bytes summed, uint64_t salt)
{
    return bytes_hash(bytes_skip(summed, SUM_BYTES), salt);
}

static void finish_frame(uint8_t *frame, size_t len, uint64_t seq, uint64_t salt)
{
    be_put(frame + SUM_BYTES, seq, 8);
    be_put(frame + SUM_BYTES + 8, len - FRAME_HEADER_BYTES, 4);
    be_put(frame, sum_of(bytes_at(frame, len), salt), SUM_BYTES);
}

/* Whether `rest` starts with a whole frame numbered from `low` to `high`. */
static bool read_frame(struct bytes rest, uint64_t salt, uint64_t low, uint64_t high,
                       struct bytes *changes)
{
    struct decoder in = decoder_of(rest);
    uint64_t sum = decode_be(&in, SUM_BYTES);
    uint64_t seq = decode_be(&in, 8);
    *changes = decode_bytes(&in, decode_be(&in, 4));
    return !in.failed && seq >= low && seq <= high &&
           sum == sum_of(bytes_at(rest.data, FRAME_HEADER_BYTES + changes->len), salt);
}

static enum status damaged(const char *path, const char *fault, struct error *err)
{
    error_set(err, ST_DAMAGED, "the journal is damaged: %s %s", path, fault);
    return error_hint(err, "It holds acknowledged writes. Restore the store from a backup.");
}

static enum status read_header(struct journal *journal, const char *path, struct decoder *in,
                               struct error *err)
{
    struct bytes header = decode_bytes(in, SEGMENT_HEADER_BYTES);
    struct decoder fields = decoder_of(header);
    uint64_t sum = decode_be(&fields, SUM_BYTES);
    bool is_journal = bytes_equal(decode_bytes(&fields, MAGIC.len), MAGIC);
    unsigned format = (unsigned)decode_be(&fields, 4);
    uint64_t first_seq = decode_be(&fields, 8);
    journal->salt = decode_be(&fields, 8);
    if (!is_journal || sum != sum_of(header, 0))
        return damaged(path, "has a bad header", err);
    if (format > STORE_FORMAT)
        return error_set(err, ST_NEWER_FORMAT, "cannot read %s: it is in format %u, newer than %d",
                         path, format, STORE_FORMAT);
    return first_seq == journal->next_seq ? ST_OK : damaged(path, "follows a gap", err);
}

/* `*unproven` is the changes of the last frame, unless an empty one shows that it was synced. */
static enum status replay_frames(struct journal *journal, const char *path, struct bytes content,
                                 journal_replay replay, void *context, struct bytes *unproven,
                                 struct error *err)
{
    struct decoder in = decoder_of(content);
    enum status st = read_header(journal, path, &in, err);
    struct bytes rest = decode_rest(&in);
    struct bytes changes;
    while (st == ST_OK &&
           read_frame(rest, journal->salt, journal->next_seq, journal->next_seq, &changes)) {
        *unproven = changes;
        if (!changes.len)
            break;
        st = replay(context, journal->next_seq++, changes, err);
        rest = bytes_skip(rest, FRAME_HEADER_BYTES + changes.len);
    }
    journal->written_bytes = content.len - rest.len;
    journal->file_bytes = content.len;
    for (; st == ST_OK && rest.len; rest = bytes_skip(rest, 1)) /* J2 */
        if (read_frame(rest, journal->salt, journal->next_seq + 1, journal->next_seq + content.len,
                       &changes))
            st = damaged(path, "has a bad frame before its end", err);
    return st;
}

static void close_segment(struct journal *journal)
{
    if (journal->fd >= 0)
        close(journal->fd);
    journal->fd = -1;
}

/* The last frame is about to be read, and may be only in the cache. A sync alone would not do: once
 * one has failed, Linux reports success for the pages that it gave up on. */
static enum status write_again(struct journal *journal, const char *path, struct bytes content,
                               struct bytes changes, struct error *err)
{
    if ((journal->fd = open(path, O_WRONLY | O_CLOEXEC)) < 0)
        return error_from_errno(err, errno, "could not open %s", what);
    journal->written_bytes = (size_t)(changes.data - content.data) - FRAME_HEADER_BYTES;
    journal->next_seq--;
    buffer_add(&journal->frame, changes);
    enum status st = journal_sync(journal, err);
    close_segment(journal);
    return st;
}

static enum status make_reserve(struct journal *journal, struct error *err)
{
    struct stat file;
    if (journal->has_reserve ||
        (stat(journal->reserve_path, &file) == 0 && file.st_size == RESERVE_BYTES)) {
        journal->has_reserve = true;
        return ST_OK;
    }
    int fd = open(journal->reserve_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int failure = fd < 0 ? errno : posix_fallocate(fd, 0, RESERVE_BYTES);
    if (fd >= 0)
        close(fd);
    journal->has_reserve = !failure;
    if (!failure)
        return ST_OK;
    unlink(journal->reserve_path);
    return error_from_errno(err, failure, "could not write %s", what);
}

/* The last segment may be the old reserve, and so the only room that there is (J3). */
static enum status resume_segment(struct journal *journal, uint64_t seq, struct error *err)
{
    char *path = segment_path(journal, seq);
    size_t end = journal->written_bytes + FRAME_HEADER_BYTES;
    size_t rest = journal->file_bytes - MIN(end, journal->file_bytes);
    uint8_t *zeros = mem_zeroed(rest, 1);
    journal->fd = open(path, O_WRONLY | O_CLOEXEC);
    enum status st = journal->fd < 0
                         ? error_from_errno(err, errno, "could not open %s", what)
                         : file_write_at(journal->fd, bytes_at(zeros, rest), (off_t)end, what, err);
    if (st == ST_OK && fdatasync(journal->fd) != 0)
        st = error_from_errno(err, errno, "could not sync %s", what);
    if (st != ST_OK)
        close_segment(journal);
    free(zeros);
    free(path);
    return st;
}

/* A full disk must not keep the store from opening. */
static enum status find_reserve(struct journal *journal, uint64_t last_seq, struct error *err)
{
    enum status st = make_reserve(journal, err);
    journal->is_full = st == ST_STORAGE_FULL;
    if (journal->is_full)
        st = resume_segment(journal, last_seq, err);
    return st == ST_STORAGE_FULL ? ST_OK : st;
}

static struct journal *journal_new(const char *folder)
{
    struct journal *journal = mem_zeroed(1, sizeof *journal);
    journal->folder = mem_printf("%s/journal", folder);
    journal->reserve_path = mem_printf("%s/reserve", journal->folder);
    journal->fd = -1;
    buffer_extend(&journal->frame, FRAME_HEADER_BYTES);
    return journal;
}

enum status journal_create(const char *folder, struct error *err)
{
    struct journal *journal = journal_new(folder);
    journal->next_seq = 1;
    enum status st = file_make_folder(journal->folder, err);
    if (st == ST_OK)
        st = journal_rotate(journal, err);
    journal_close(journal);
    return st;
}

enum status journal_open(const char *folder, journal_replay replay, void *context,
                         struct journal **journal, struct error *err)
{
    struct journal *opened = journal_new(folder);
    uint64_t *seqs = NULL;
    size_t count = 0;
    enum status st = list_segments(opened, &seqs, &count, err);
    if (st == ST_OK && !count)
        st = damaged(opened->folder, "holds no segment", err);
    opened->first_seq = opened->next_seq = count ? seqs[0] : 0;
    for (size_t i = 0; i < count && st == ST_OK; i++) {
        char *path = segment_path(opened, seqs[i]);
        struct buffer content = {0};
        struct bytes unproven = BYTES_NONE;
        st = file_load(path, SIZE_MAX, &content, err);
        if (st == ST_OK)
            st = replay_frames(opened, path, buffer_bytes(&content), replay, context, &unproven,
                               err);
        if (st == ST_OK && unproven.len && i + 1 == count)
            st = write_again(opened, path, buffer_bytes(&content), unproven, err);
        buffer_free(&content);
        free(path);
    }
    if (st == ST_OK)
        st = find_reserve(opened, seqs[count - 1], err);
    free(seqs);
    if (st != ST_OK) {
        journal_close(opened);
        opened = NULL;
    }
    *journal = opened;
    return st;
}

void journal_close(struct journal *journal)
{
    if (!journal)
        return;
    close_segment(journal);
    buffer_free(&journal->frame);
    free(journal->reserve_path);
    free(journal->folder);
    free(journal);
}

uint64_t journal_first_seq(const struct journal *journal)
{
    return journal->first_seq;
}

uint64_t journal_next_seq(const struct journal *journal)
{
    return journal->next_seq;
}

/* Fills in the header of a segment that starts at the next frame, and returns its salt. */
static uint64_t make_header(const struct journal *journal, uint8_t header[SEGMENT_HEADER_BYTES])
{
    uint64_t salt = vault_random_id();
    bytes_put(header + SUM_BYTES, MAGIC);
    be_put(header + 12, STORE_FORMAT, 4);
    be_put(header + 16, journal->next_seq, 8);
    be_put(header + 24, salt, 8);
    be_put(header, sum_of(bytes_at(header, SEGMENT_HEADER_BYTES), 0), SUM_BYTES);
    return salt;
}

enum status journal_rotate(struct journal *journal, struct error *err)
{
    if (journal->fd >= 0 && make_reserve(journal, err) != ST_OK)
        return err->status;
    /* First, since even a failure may leave the new segment there, and no frame may precede it. */
    close_segment(journal);
    uint8_t header[SEGMENT_HEADER_BYTES];
    journal->salt = make_header(journal, header);
    journal->written_bytes = journal->file_bytes = sizeof header;

    char *path = segment_path(journal, journal->next_seq);
    enum status st = file_replace(path, bytes_at(header, sizeof header), err);
    if (st == ST_OK && (journal->fd = open(path, O_WRONLY | O_CLOEXEC)) < 0)
        st = error_from_errno(err, errno, "could not open %s", what);
    free(path);
    return st;
}

/* The next frame is still in memory, so it moves to the new segment with all its claims. */
static enum status take_reserve(struct journal *journal, struct error *err)
{
    int fd = open(journal->reserve_path, O_WRONLY | O_CLOEXEC);
    if (fd < 0) {
        journal->has_reserve = false; /* someone has removed it, to make room */
        return ST_STORAGE_FULL;
    }
    uint8_t header[SEGMENT_HEADER_BYTES];
    uint64_t salt = make_header(journal, header);
    char *path = segment_path(journal, journal->next_seq);
    enum status st = file_write(fd, bytes_at(header, sizeof header), what, err);
    if (st == ST_OK && (fsync(fd) != 0 || rename(journal->reserve_path, path) != 0))
        st = error_from_errno(err, errno, "could not save %s", what);
    if (st == ST_OK) {
        close_segment(journal);
        journal->fd = fd;
        journal->salt = salt;
        journal->written_bytes = sizeof header;
        journal->file_bytes = RESERVE_BYTES;
        journal->has_reserve = false;
        st = file_sync_parent(path, err);
    } else {
        close(fd);
    }
    free(path);
    return st;
}

/* Sees that the segment has `bytes` of room after its last frame. */
static enum status grow(struct journal *journal, size_t bytes, struct error *err)
{
    static uint8_t zeros[GROWTH_BYTES];
    enum status st = journal->fd < 0 ? journal_rotate(journal, err) : ST_OK;
    while (st == ST_OK && journal->file_bytes < journal->written_bytes + bytes) {
        st = file_write_at(journal->fd, bytes_at(zeros, sizeof zeros), (off_t)journal->file_bytes,
                           what, err);
        journal->file_bytes += st == ST_OK ? sizeof zeros : 0;
    }
    return st;
}

enum status journal_claim(struct journal *journal, size_t bytes, enum journal_priority priority,
                          struct error *err)
{
    if (bytes > UINT32_MAX - journal->frame.len)
        return error_set(err, ST_TOO_LARGE, "cannot write more than 4 GiB at once");
    size_t needed = journal->frame.len + bytes + FRAME_HEADER_BYTES;
    size_t left_over = priority == JOURNAL_NOTES ? URGENT_BYTES : 0;
    enum status st = priority == JOURNAL_ORDINARY ? make_reserve(journal, err) : ST_OK;
    if (st == ST_OK)
        st = grow(journal, needed + (journal->has_reserve ? 0 : left_over), err);
    if (st != ST_STORAGE_FULL)
        return st;
    journal->is_full = true;
    bool fits = SEGMENT_HEADER_BYTES + needed + left_over <= RESERVE_BYTES;
    return priority != JOURNAL_ORDINARY && journal->has_reserve && fits ? take_reserve(journal, err)
                                                                        : st;
}

bool journal_is_full(const struct journal *journal)
{
    return journal->is_full;
}

enum status journal_find_room(struct journal *journal, struct error *err)
{
    enum status st = journal_claim(journal, GROWTH_BYTES, JOURNAL_ORDINARY, err);
    journal->is_full = st == ST_STORAGE_FULL;
    return st;
}

enum status journal_add(struct journal *journal, struct bytes changes, struct error *err)
{
    enum status st = journal_claim(journal, changes.len, JOURNAL_URGENT, err);
    if (st == ST_OK)
        buffer_add(&journal->frame, changes);
    return st;
}

size_t journal_pending_bytes(const struct journal *journal)
{
    return journal->frame.len - FRAME_HEADER_BYTES;
}

static enum status write_frame(struct journal *journal, struct error *err)
{
    struct buffer *frame = &journal->frame;
    finish_frame(frame->data, frame->len, journal->next_seq, journal->salt);
    return file_write_at(journal->fd, buffer_bytes(frame), (off_t)journal->written_bytes, what,
                         err);
}

enum status journal_sync(struct journal *journal, struct error *err)
{
    enum status st = write_frame(journal, err);
    if (st == ST_OK && fdatasync(journal->fd) != 0)
        st = error_from_errno(err, errno, "could not sync %s", what);
    journal->written_bytes += journal->frame.len;
    journal->frame.len = FRAME_HEADER_BYTES;
    if (st != ST_OK)
        return st;
    journal->next_seq++;
    return write_frame(journal, err); /* J2 */
}

enum status journal_trim(struct journal *journal, uint64_t seq, struct error *err)
{
    uint64_t *seqs = NULL;
    size_t count = 0;
    enum status st = list_segments(journal, &seqs, &count, err);
    /* Oldest first and durably, so that a crash leaves no gap. */
    for (size_t i = 0; st == ST_OK && i < count && seqs[i] < seq; i++) {
        char *path = segment_path(journal, seqs[i]);
        st = file_remove(path, err);
        free(path);
    }
    free(seqs);
    return st;
}
