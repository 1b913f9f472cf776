/* A row is stored as: length 4 | part, a varint | each cell, sized. */
#include "ingest/import/rejects.h"

#include <stdlib.h>

#include "base/decoder.h"
#include "base/json_text.h"
#include "base/text.h"
#include "ingest/import/tally.h"
#include "schema/guard.h"
#include "schema/json.h"
#include "schema/translate.h"
#include "store/files/sealed_file.h"

enum { LENGTH_BYTES = 4 };

struct rejects_part {
    size_t number;
    bool is_json;
    uint64_t rows;
};

struct rejects {
    atomic_size_t holders;
    struct sealed_file *file;
    struct map parts; /* the header's cells -> struct rejects_part */
};

struct rejects_writer {
    struct import_tally *tally;
    struct rejects *rejects;
    size_t file;
    struct rejection next;
    const struct intake_table *table;
    struct rejects_part *part; /* of `table` */
    struct buffer place, reason, cells, row;
    struct raw *gathered; /* the cells of the rejected records of the row in hand, or NULL */
    struct arena arena;
};

static enum status store_row(struct rejects_writer *writer, struct error *err)
{
    struct buffer *row = &writer->row;
    row->len = 0;
    buffer_extend(row, LENGTH_BYTES);
    buffer_add_varint(row, writer->part->number);
    buffer_add(row, buffer_bytes(&writer->cells));
    be_put(row->data, row->len - LENGTH_BYTES, LENGTH_BYTES);
    return sealed_file_append(writer->rejects->file, buffer_bytes(row), err);
}

static bool is_json(const struct intake_table *table)
{
    return !table->columns && !table->skipped;
}

static bool has_title(const struct intake_table *table)
{
    return table->columns && *table->columns->title;
}

/* The place and reason of an earlier round are left out. */
static bool is_carried(const struct intake_table *table, size_t column)
{
    if (!table->columns || column >= table->columns->column_count)
        return true;
    return !table_heading_is_rejected(table->columns->columns[column].heading);
}

static enum status turn_to(struct rejects_writer *writer, const struct intake_table *table,
                           struct error *err)
{
    struct buffer *header = &writer->cells;
    header->len = 0;
    if (!is_json(table)) {
        buffer_add_sized(header, bytes_of(TABLE_REJECTED_ROW));
        buffer_add_sized(header, bytes_of(TABLE_REJECTED_REASON));
    }
    if (has_title(table))
        buffer_add_sized(header, bytes_of(arena_printf(&writer->arena, TABLE_REJECTED_TITLE "%s",
                                                       table->columns->title)));
    for (size_t i = 0; table->columns && i < table->columns->column_count; i++)
        if (is_carried(table, i))
            buffer_add_sized(header, guard_remove(table->columns->columns[i].heading));
    bool added = false;
    writer->table = table;
    writer->part = map_add(&writer->rejects->parts, buffer_bytes(header), &added);
    if (added)
        *writer->part = (struct rejects_part){writer->rejects->parts.count - 1, is_json(table), 0};
    return added && !is_json(table) ? store_row(writer, err) : ST_OK;
}

/* The place and reason come first, so that a row with a cell too many still has one too many. */
static void add_table_cells(struct rejects_writer *writer, const struct intake_row *row)
{
    const struct intake_table *table = row->table;
    buffer_add_sized(&writer->cells, buffer_bytes(&writer->place));
    buffer_add_sized(&writer->cells, buffer_bytes(&writer->reason));
    if (has_title(table))
        buffer_add_sized(&writer->cells, BYTES_NONE);
    for (size_t i = 0; i < row->cell_count; i++) {
        bool bound = table->columns && i < table->columns->column_count;
        struct bytes text =
            bound ? table_resolve_cell(table->columns, i, &row->cells[i], &writer->arena)
                  : row->cells[i].text;
        if (is_carried(table, i))
            buffer_add_sized(&writer->cells, guard_remove(text));
    }
}

/* An object gains the place and reason as its first members, in place of an earlier round's, and
 * is otherwise left as it was written. */
static void add_json_line(struct rejects_writer *writer, const struct intake_row *row)
{
    static const char opening[] = "{\"" TABLE_REJECTED_ROW "\":";
    struct bytes text = row->cell_count ? text_trim(row->cells[0].text) : BYTES_NONE;
    struct buffer *line = &writer->row;
    json_t *tree = NULL;
    struct error ignored;
    bool is_object = json_parse(text, &writer->arena, &tree, &ignored) == ST_OK &&
                     json_object_size(tree) && bytes_starts_with(text, bytes_of("{"));
    line->len = 0;
    if (is_object && json_object_get(tree, TABLE_REJECTED_REASON)) {
        json_t *copy = json_deep_copy(tree);
        json_object_set_new(copy, TABLE_REJECTED_ROW, json_of_bytes(buffer_bytes(&writer->place)));
        json_object_set_new(copy, TABLE_REJECTED_REASON,
                            json_of_bytes(buffer_bytes(&writer->reason)));
        json_write(line, copy);
        json_decref(copy);
        text = BYTES_NONE;
    } else if (is_object) {
        buffer_add_text(line, opening);
        json_text_string(line, buffer_bytes(&writer->place));
        buffer_add_text(line, ",\"" TABLE_REJECTED_REASON "\":");
        json_text_string(line, buffer_bytes(&writer->reason));
        buffer_add_byte(line, ',');
        text = bytes_skip(text, 1);
    }
    for (size_t i = 0; i < text.len; i++)
        buffer_add_byte(line, text.data[i] == '\n' || text.data[i] == '\r' ? ' ' : text.data[i]);
    buffer_add_sized(&writer->cells, buffer_bytes(line));
}

static void add_reason(struct buffer *reason, const struct finding *cause)
{
    struct bytes field = bytes_of(cause->field);
    buffer_printf(reason, "%s%.*s%s%s", reason->len ? " | " : "", BYTES_ARGS(field),
                  field.len ? ": " : "", cause->message);
}

static enum status take_rejection(struct rejects_writer *writer, struct error *err)
{
    add_reason(&writer->reason, problems_cause(&writer->tally->errors, writer->next.reason));
    if (writer->next.other_place != PLACE_NONE) {
        buffer_add_text(&writer->reason, "; see ");
        tally_place(writer->tally, writer->next.other_place, &writer->reason);
    }
    return rejections_next(writer->tally->rejections, &writer->next, err);
}

static enum status write_line(struct rejects_writer *writer, struct intake_row row,
                              struct table_cells cells, struct error *err)
{
    if (row.table != writer->table && turn_to(writer, row.table, err) != ST_OK)
        return err->status;
    row.cells = cells.cells;
    row.cell_count = cells.count;
    writer->cells.len = 0;
    (writer->part->is_json ? add_json_line : add_table_cells)(writer, &row);
    writer->part->rows++;
    return store_row(writer, err);
}

/* A row's rejected records share a line, which leaves out the cells of those that were stored. */
static enum status gather_record(struct rejects_writer *writer, const struct intake_row *row,
                                 uint64_t place, struct error *err)
{
    if (!writer->gathered) {
        arena_reset(&writer->arena);
        writer->gathered = arena_zeroed(&writer->arena, row->cell_count + 1, sizeof(struct raw));
        writer->place.len = writer->reason.len = 0;
    }
    buffer_add_text(&writer->place, writer->place.len ? " | " : "");
    tally_place(writer->tally, place, &writer->place);
    for (size_t i = 0; i < row->cell_count; i++)
        if (row->cells[i].text.len > writer->gathered[i].text.len)
            writer->gathered[i] = row->cells[i];
    for (size_t i = 0; !row->record && i < row->findings->error_count; i++)
        add_reason(&writer->reason, &row->findings->errors[i]);
    struct progress *progress = writer->tally->order->progress;
    progress->done = ++progress->rows;
    return row->record ? take_rejection(writer, err) : ST_OK;
}

static enum status take_row(void *context, size_t thread, const struct intake_row *row,
                            struct error *err)
{
    struct rejects_writer *writer = context;
    uint64_t place = place_of(writer->file, row->place);
    (void)thread;
    enum status st = progress_check(writer->tally->order->progress, err);
    if (st == ST_OK && (!row->record || place == writer->next.place))
        st = gather_record(writer, row, place, err);
    if (st != ST_OK || row->has_more || !writer->gathered)
        return st;
    st = write_line(writer, *row, (struct table_cells){writer->gathered, row->cell_count}, err);
    for (size_t i = 0; st == ST_OK && i < row->joined_count; i++)
        st = write_line(writer, *row, row->joined[i], err);
    writer->gathered = NULL;
    return st;
}

static bool file_has_rejects(const struct rejects_writer *writer)
{
    const struct intake *intake = writer->tally->intakes[writer->file];
    for (size_t i = 0; i < intake_table_count(intake); i++)
        if (intake_table(intake, i)->refused)
            return true;
    return place_file(writer->next.place) == writer->file;
}

enum status rejects_gather(struct import_tally *tally, struct rejects **out, struct error *err)
{
    struct store *store = tally->order->db->store;
    struct rejects *rejects = mem_alloc(sizeof *rejects);
    *rejects = (struct rejects){.holders = 1, .parts.value_size = sizeof(struct rejects_part)};
    struct rejects_writer writer = {.tally = tally, .rejects = rejects};
    struct intake_sink sink = {.context = &writer, .row = take_row};
    progress_start(tally->order->progress, PHASE_LISTING,
                   tally->outcomes[OUTCOME_CONFLICT] + tally->outcomes[OUTCOME_REFUSED]);

    enum status st =
        sealed_file_scratch(store_vault(store), store_folder(store), &rejects->file, err);
    if (st == ST_OK)
        st = rejections_next(tally->rejections, &writer.next, err);
    for (; st == ST_OK && writer.file < tally->order->file_count; writer.file++)
        if (file_has_rejects(&writer))
            st = intake_run(tally->intakes[writer.file], &sink, err);
    if (st == ST_OK && tally->order->progress->done != tally->order->progress->total)
        st = error_set(err, ST_CONFLICT, "a file changed while it was being imported");
    if (st == ST_OK)
        st = sealed_file_finish(rejects->file, false, err);

    buffer_free(&writer.place);
    buffer_free(&writer.reason);
    buffer_free(&writer.cells);
    buffer_free(&writer.row);
    arena_free(&writer.arena);
    if (st != ST_OK)
        rejects_release(rejects);
    *out = st == ST_OK ? rejects : NULL;
    return st;
}

struct rejects *rejects_hold(struct rejects *rejects)
{
    rejects->holders++;
    return rejects;
}

void rejects_release(struct rejects *rejects)
{
    if (!rejects || --rejects->holders)
        return;
    sealed_file_close(rejects->file);
    map_free(&rejects->parts);
    free(rejects);
}

size_t rejects_part_count(const struct rejects *rejects)
{
    return rejects->parts.count;
}

bool rejects_are_json(const struct rejects *rejects, size_t part)
{
    return ((const struct rejects_part *)rejects->parts.entries[part].value)->is_json;
}

json_t *rejects_describe(const struct rejects *rejects)
{
    json_t *list = json_array();
    for (size_t i = 0; i < rejects->parts.count; i++) {
        const struct rejects_part *part = rejects->parts.entries[i].value;
        json_array_append_new(list, json_pack("{sIsIsb}", "part", (json_int_t)i + 1, "rows",
                                              (json_int_t)part->rows, "tabular", !part->is_json));
    }
    return list;
}

static enum status read_row(struct rejects_reader *reader, struct error *err)
{
    struct sealed_file *file = reader->rejects->file;
    uint8_t length[LENGTH_BYTES];
    enum status st = sealed_file_read(file, length, LENGTH_BYTES, reader->offset, err);
    if (st != ST_OK)
        return st;
    size_t size = be_get(length, LENGTH_BYTES);
    reader->row.len = 0;
    reader->offset += LENGTH_BYTES + size;
    return sealed_file_read(file, buffer_extend(&reader->row, size), size, reader->offset - size,
                            err);
}

/* Many rows have the same few reasons, so each is translated once. */
static const char *translate_reason(struct rejects_reader *reader,
                                    const struct field_labels *labels)
{
    struct map *known = &reader->reasons;
    if (known->count > PROBLEM_CAUSE_LIMIT)
        map_free(known);
    known->value_size = sizeof(const char *);
    const char **reason = map_add(known, reader->cells[1], NULL);
    if (!*reason) {
        struct buffer text = {0};
        message_translate_list(&text, reader->cells[1], labels);
        *reason = arena_text(&known->arena, buffer_bytes(&text));
        buffer_free(&text);
    }
    return *reason;
}

/* Only the place and the reason, which come first, and their headings. */
static void translate_row(struct rejects_reader *reader)
{
    struct buffer *text = &reader->translated;
    text->len = 0;
    if (rejects_are_json(reader->rejects, reader->part)) {
        buffer_add(text, reader->cells[0]);
        translate_json(text, "." TABLE_REJECTED_ROW " ." TABLE_REJECTED_REASON,
                       reader->chinese_labels);
        reader->cells[0] = buffer_bytes(text);
    } else if (bytes_is(reader->cells[0], TABLE_REJECTED_ROW)) {
        reader->cells[0] = bytes_of(TABLE_REJECTED_ROW_ZH);
        reader->cells[1] = bytes_of(TABLE_REJECTED_REASON_ZH);
    } else {
        struct field_labels labels = translate_labels(reader->chinese_labels);
        message_translate(text, reader->cells[0], &labels);
        size_t place_bytes = text->len;
        buffer_add_text(text, translate_reason(reader, &labels));
        reader->cells[0] = bytes_at(text->data, place_bytes);
        reader->cells[1] = bytes_skip(buffer_bytes(text), place_bytes);
    }
}

enum status rejects_next(struct rejects_reader *reader, struct error *err)
{
    reader->cell_count = 0;
    while (!reader->cell_count && reader->offset < sealed_file_size(reader->rejects->file)) {
        if (read_row(reader, err) != ST_OK)
            return err->status;
        struct decoder in = decoder_of(buffer_bytes(&reader->row));
        for (bool wanted = decode_varint(&in) == reader->part; wanted && in.left;) {
            reader->cells = mem_grow(reader->cells, reader->cell_count, &reader->cell_capacity,
                                     sizeof *reader->cells);
            reader->cells[reader->cell_count++] = decode_sized(&in);
        }
    }
    if (reader->cell_count && reader->chinese_labels)
        translate_row(reader);
    return ST_OK;
}

void rejects_reader_free(struct rejects_reader *reader)
{
    buffer_free(&reader->translated);
    map_free(&reader->reasons);
    buffer_free(&reader->row);
    free(reader->cells);
}
