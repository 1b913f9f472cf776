#include "tests/unit/rows_dump.h"

#include <inttypes.h>

#include "base/decoder.h"
#include "ingest/readers/parallel.h"

struct dump_thread {
    struct row_visitor visitor;
    struct buffer rows; /* each one's number, then its line */
    struct buffer line;
};

static const char *brackets_of(enum raw_kind kind)
{
    if (kind == RAW_TEXT || kind == RAW_NULL)
        return "[]";
    if (kind == RAW_NUMBER)
        return "<>";
    return kind == RAW_DATE ? "()" : "{}";
}

static enum status dump_row(struct row_visitor *visitor, const struct sheet_row *row,
                            struct error *err)
{
    struct dump_thread *thread = (struct dump_thread *)visitor;
    (void)err;
    if (!row->cell_count && !row->fault)
        return ST_OK;
    thread->line.len = 0;
    buffer_printf(&thread->line, "%" PRIu64 ":", row->number);
    for (size_t i = 0; i < row->cell_count; i++) {
        const char *brackets = brackets_of(row->cells[i].kind);
        buffer_add_byte(&thread->line, (uint8_t)brackets[0]);
        buffer_add(&thread->line, row->cells[i].text);
        buffer_add_byte(&thread->line, (uint8_t)brackets[1]);
    }
    buffer_printf(&thread->line, "%s%s\n", row->fault ? "!" : "", row->fault ? row->fault : "");
    buffer_add_varint(&thread->rows, row->number);
    buffer_add_sized(&thread->rows, buffer_bytes(&thread->line));
    return ST_OK;
}

static void merge_threads(const struct dump_thread *threads, struct buffer *out)
{
    struct decoder rows[READER_THREADS];
    for (size_t i = 0; i < READER_THREADS; i++)
        rows[i] = decoder_of(buffer_bytes(&threads[i].rows));
    for (;;) {
        struct decoder *first = NULL;
        uint64_t least = UINT64_MAX;
        for (size_t i = 0; i < READER_THREADS; i++) {
            struct decoder peek = rows[i];
            uint64_t number = rows[i].left ? decode_varint(&peek) : UINT64_MAX;
            first = number < least ? &rows[i] : first;
            least = MIN(least, number);
        }
        if (!first)
            return;
        decode_varint(first);
        buffer_add(out, decode_sized(first));
    }
}

static enum status dump_sheet(struct format_reader *reader, size_t index,
                              struct dump_options options, struct buffer *out, struct error *err)
{
    struct sheet sheet;
    if (reader->format->start(reader, index, options.separator ? options.separator : ',', &sheet,
                              err) != ST_OK)
        return err->status;
    if (sheet.name)
        buffer_printf(out, "=%s\n", sheet.name);

    struct dump_thread threads[READER_THREADS];
    struct row_visitor *visitors[READER_THREADS];
    for (size_t i = 0; i < READER_THREADS; i++) {
        threads[i] = (struct dump_thread){.visitor.visit = dump_row};
        visitors[i] = &threads[i].visitor;
    }
    const struct parallel_job job = {
        .reader = reader,
        .visitors = visitors,
        .thread_count = options.parallel ? thread_workers() : 1,
        .piece_bytes = options.piece_bytes ? options.piece_bytes : 64 * KIB,
    };
    enum status st = parallel_read(&job, err);
    merge_threads(threads, out);
    for (size_t i = 0; i < READER_THREADS; i++) {
        buffer_free(&threads[i].rows);
        buffer_free(&threads[i].line);
    }
    return st;
}

enum status rows_dump(struct bytes content, struct dump_options options, struct buffer *out,
                      struct error *err)
{
    struct input input = input_of_bytes(content);
    struct format_reader *reader;
    enum status st = reader_open(&input, options.format, options.encoding, &reader, err);
    for (size_t i = 0; st == ST_OK && i < reader->sheet_count; i++)
        st = dump_sheet(reader, i, options, out, err);
    if (reader)
        reader->format->close(reader);
    return st;
}
