#include "ingest/hospital_sheet.h"

#include "base/map.h"
#include "base/text.h"
#include "base/words.h"
#include "ingest/readers/parallel.h"
#include "ingest/readers/row_shape.h"
#include "schema/dataset.h"

enum { HEADER_SOUGHT_ROWS = 20, PIECE_BYTES = 64 * KIB };

/* From the top down. A row's hospital is the lowest that it fills. */
enum level { LEVEL_PARENT, LEVEL_COUNTY, LEVEL_TOWNSHIP, LEVEL_VILLAGE, LEVEL_OWN, LEVEL_COUNT };
enum label { LABEL_NAME, LABEL_CODE, LABEL_COUNT };

/* A heading is one of these, perhaps followed by one of `endings`. */
static const char *const stems[LEVEL_COUNT] = {
    "上级 上级机构 上级单位 所属机构 父级 parent",
    "县 区县 县区 县(区) 县(市、区) county",
    ("乡镇 乡 镇 街道 镇街 乡(镇) 乡镇(街道) 乡镇/街道 乡镇街道 所属乡镇 所在乡镇 卫生院 "
     "乡镇卫生院 "
     "所属卫生院 township"),
    "村 行政村 村居 村(社区) 村/社区 所在村 卫生室 村卫生室 village",
    "机构 医疗机构 组织机构 单位 医院 hospital",
};
static const char *const endings[LABEL_COUNT] = {"名称 名 name",
                                                 "代码 编码 机构代码 机构编码 code"};

/* A hospital, and where it was first met. */
struct listed_hospital {
    struct register_entry entry;
    const char *sheet;
    uint64_t row;
};

struct sheet_reading {
    struct row_visitor visitor;
    struct hospital_sheet *sheet;
    size_t capacity;
    struct map by_place; /* a parent and a name -> struct listed_hospital */
    const char *sheet_name;
    uint64_t header_row;                           /* 0 until it is found */
    size_t columns[LEVEL_COUNT][LABEL_COUNT];      /* counted from 1 */
    struct bytes latest[LEVEL_COUNT][LABEL_COUNT]; /* of the rows above */
};

static void note_problem(struct hospital_sheet *sheet, const char *sheet_name, uint64_t row,
                         const char *message)
{
    struct error problem;
    error_set(&problem, ST_INVALID, "%s", message);
    error_prefix(&problem, "row %llu", (unsigned long long)row);
    if (sheet_name)
        error_prefix(&problem, "sheet %s", sheet_name);
    if (sheet->problem_count < HOSPITAL_SHEET_PROBLEMS_LISTED)
        sheet->problems[sheet->problem_count] =
            arena_text(sheet->arena, text_valid_start(bytes_of(problem.message)));
    sheet->problem_count++;
}

static void blame(struct hospital_sheet *sheet, const struct register_entry *entry,
                  const char *message)
{
    const struct listed_hospital *listed = (const struct listed_hospital *)entry;
    note_problem(sheet, listed->sheet, listed->row, message);
}

static bool is_heading(struct bytes text, enum level level, enum label label)
{
    struct bytes ending;
    for (const char *rest = endings[label]; words_next(&rest, &ending);) {
        if (text.len < ending.len || !bytes_equal(bytes_skip(text, text.len - ending.len), ending))
            continue;
        struct bytes stem = bytes_at(text.data, text.len - ending.len);
        stem.len -= stem.len && stem.data[stem.len - 1] == '_';
        if (stem.len ? words_find(stems[level], stem, NULL) : level == LEVEL_OWN)
            return true;
    }
    return label == LABEL_NAME && words_find(stems[level], text, NULL);
}

/* False unless the row has a heading for some hospital's name. Of two alike, the later counts:
 * 村卫生室 comes after 行政村. */
static bool read_header(const struct sheet_row *row, size_t columns[LEVEL_COUNT][LABEL_COUNT])
{
    struct arena arena = {0};
    bool has_name = false;
    for (size_t i = 0; i < row->cell_count; i++) {
        struct bytes text = text_search_key(row_cell_text(row, i), &arena);
        for (enum level level = 0; text.len && level < LEVEL_COUNT; level++) {
            for (enum label label = 0; label < LABEL_COUNT; label++) {
                if (!is_heading(text, level, label))
                    continue;
                columns[level][label] = i + 1;
                has_name |= level != LEVEL_PARENT && label == LABEL_NAME;
            }
        }
    }
    arena_free(&arena);
    return has_name;
}

/* The header again, a total, or a line such as 填表人：. */
static bool is_remark(const struct sheet_reading *reading, const struct sheet_row *row)
{
    size_t columns[LEVEL_COUNT][LABEL_COUNT] = {0};
    struct bytes first = row_cell_text(row, row_shape_of(row).first);
    return (read_header(row, columns) && !memcmp(columns, reading->columns, sizeof columns)) ||
           words_find("合计 总计 小计 Total total", first, NULL) ||
           memmem(first.data, first.len, "：", strlen("：")) || memchr(first.data, ':', first.len);
}

static enum status read_cell(struct hospital_sheet *sheet, const struct sheet_row *row,
                             size_t column, struct bytes *text, struct error *err)
{
    const struct dataset *common = schema_dataset(sheet->rules.schema, DATASET_DEFAULT);
    union value value = {.text = row_cell_text(row, column)};
    if (!value.text.len || words_find("无 - — /", value.text, NULL))
        return ST_OK;
    if (row->cells[column].kind != RAW_TEXT && row->cells[column].kind != RAW_NUMBER)
        return error_set(err, ST_INVALID, "a code or a name is a date or an error, and not text");
    if (normalise_value(&sheet->rules, common->fields[FIELD_HOSPITAL], value.text, sheet->arena,
                        &value, err) != ST_OK)
        return err->status;
    *text = arena_copy(sheet->arena, value.text);
    return ST_OK;
}

/* Gives the entry for a hospital below `above`, which has only a parent of either kind. */
static enum status list_hospital(struct sheet_reading *reading, uint64_t row,
                                 const struct bytes *labels, struct register_entry *above,
                                 struct error *err)
{
    struct hospital_sheet *sheet = reading->sheet;
    struct bytes name = labels[LABEL_NAME];
    struct bytes code = labels[LABEL_CODE];
    struct buffer place = {0};
    buffer_add_be(&place, (uintptr_t)above->parent_entry, 8);
    buffer_add_sized(&place, above->parent);
    buffer_add(&place, name.len ? name : code);
    struct listed_hospital **slot = map_add(&reading->by_place, buffer_bytes(&place), NULL);
    buffer_free(&place);
    if (!*slot) {
        *slot = arena_alloc(sheet->arena, sizeof **slot);
        **slot = (struct listed_hospital){*above, reading->sheet_name, row};
        sheet->entries = arena_grow(sheet->arena, sheet->entries, sheet->entry_count,
                                    &reading->capacity, sizeof(void *));
        sheet->entries[sheet->entry_count++] = &(*slot)->entry;
    }
    struct register_entry *entry = &(*slot)->entry;
    if (code.len && entry->code.len && !bytes_equal(code, entry->code))
        return error_set(err, ST_INVALID, "row %llu gives this hospital another code",
                         (unsigned long long)(*slot)->row);
    entry->name = name;
    entry->code = code.len ? code : entry->code;
    entry->is_from_sheet = true;
    *above = (struct register_entry){.parent_entry = entry};
    return ST_OK;
}

static enum status read_row(struct sheet_reading *reading, const struct sheet_row *row,
                            struct error *err)
{
    struct bytes cells[LEVEL_COUNT][LABEL_COUNT] = {0};
    if (row->fault)
        return error_set(err, ST_INVALID, "%s", row->fault);
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        for (enum label label = 0; label < LABEL_COUNT; label++)
            if (reading->columns[level][label] &&
                read_cell(reading->sheet, row, reading->columns[level][label] - 1,
                          &cells[level][label], err) != ST_OK)
                return err->status;
    /* Beside columns for the levels, a plain code is that of the row's lowest. */
    bool has_own = reading->columns[LEVEL_OWN][LABEL_NAME];
    enum level lowest = has_own ? LEVEL_OWN : LEVEL_VILLAGE;
    while (lowest && !cells[lowest][LABEL_NAME].len && !cells[lowest][LABEL_CODE].len)
        lowest--;
    if (!lowest)
        return error_set(err, ST_INVALID, "the row names no hospital");
    if (!cells[lowest][LABEL_CODE].len)
        cells[lowest][LABEL_CODE] = cells[LEVEL_OWN][LABEL_CODE];

    const struct bytes *parent = cells[LEVEL_PARENT];
    struct register_entry above = {.parent = parent[parent[LABEL_CODE].len != 0]};
    bool repeats = true;
    for (enum level level = LEVEL_COUNTY; level < LEVEL_COUNT; level++) {
        struct bytes *latest = reading->latest[level];
        bool is_filled = level <= lowest && (cells[level][0].len || cells[level][1].len);
        if (is_filled && !bytes_equal(latest[LABEL_NAME], cells[level][LABEL_NAME]))
            repeats = false;
        if (is_filled || !repeats || level > lowest)
            memcpy(latest, cells[level], sizeof cells[level]);
        if (level <= lowest && (latest[0].len || latest[1].len) &&
            list_hospital(reading, row->number, latest, &above, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

static enum status seek_header(struct row_visitor *visitor, const struct sheet_row *row,
                               struct error *err)
{
    struct sheet_reading *reading = (struct sheet_reading *)visitor;
    (void)err;
    memset(reading->columns, 0, sizeof reading->columns);
    if (read_header(row, reading->columns))
        reading->header_row = row->number;
    visitor->satisfied = reading->header_row || row->number >= HEADER_SOUGHT_ROWS;
    return ST_OK;
}

static enum status take_row(struct row_visitor *visitor, const struct sheet_row *row,
                            struct error *err)
{
    struct sheet_reading *reading = (struct sheet_reading *)visitor;
    struct hospital_sheet *sheet = reading->sheet;
    struct error problem;
    if (row->number == reading->header_row || (!row_shape_of(row).filled && !row->fault))
        return ST_OK;
    if (row->number < reading->header_row || (!row->fault && is_remark(reading, row)))
        sheet->passed_rows++;
    else if (read_row(reading, row, &problem) != ST_OK)
        note_problem(sheet, reading->sheet_name, row->number, problem.message);
    if (sheet->entry_count + sheet->problem_count > HOSPITAL_SHEET_LIMIT)
        return error_set(err, ST_TOO_LARGE, "the file has more than %d hospitals",
                         HOSPITAL_SHEET_LIMIT);
    return allowance_check(err);
}

static enum status pass_row(struct row_visitor *visitor, const struct sheet_row *row,
                            struct error *err)
{
    (void)visitor, (void)row;
    return allowance_check(err);
}

static enum status read_rows(struct sheet_reading *reading, struct format_reader *reader,
                             size_t index, char separator, struct row_visitor visitor,
                             struct error *err)
{
    struct sheet facts;
    struct row_visitor *visitors = &reading->visitor;
    reading->visitor = visitor;
    if (reader->format->start(reader, index, separator, &facts, err) != ST_OK)
        return err->status;
    if (reader->sheet_count > 1)
        reading->sheet_name = arena_text(reading->sheet->arena, bytes_of(facts.name));
    return parallel_read(&(struct parallel_job){reader, &visitors, 1, .piece_bytes = PIECE_BYTES},
                         err);
}

/* A sheet with no header is passed over, as a page of notes would be. */
static enum status read_sheet(struct sheet_reading *reading, struct format_reader *reader,
                              size_t index, struct error *err)
{
    const struct file_format *format = reader->format;
    const char *separator = format->separators ? format->separators : " ";
    reading->header_row = 0;
    memset(reading->latest, 0, sizeof reading->latest);
    for (; *separator; separator++) {
        enum status st = read_rows(reading, reader, index, *separator,
                                   (struct row_visitor){.visit = seek_header}, err);
        if (reading->header_row)
            break;
        if (st != ST_OK && !separator[1])
            return st;
    }
    if (!reading->header_row)
        return ST_OK;
    /* Merged cells are known only once the end of the sheet has been read. */
    if (format->found_merged_rows) {
        if (read_rows(reading, reader, index, *separator, (struct row_visitor){.visit = pass_row},
                      err) != ST_OK)
            return err->status;
        format->found_merged_rows(reader, reading->header_row);
    }
    return read_rows(reading, reader, index, *separator, (struct row_visitor){.visit = take_row},
                     err);
}

static enum status read_file(struct hospital_sheet *sheet, struct bytes content, struct error *err)
{
    struct sheet_reading reading = {.sheet = sheet, .by_place.value_size = sizeof(void *)};
    struct input input = input_of_bytes(content);
    struct format_reader *reader = NULL;
    enum status st = reader_open(&input, NULL, NULL, &reader, err);
    for (size_t i = 0; st == ST_OK && reader && reader->format->tabular && i < reader->sheet_count;
         i++)
        st = read_sheet(&reading, reader, i, err);
    if (reader)
        reader->format->close(reader);
    map_free(&reading.by_place);
    if (st != ST_OK || sheet->entry_count || sheet->problem_count)
        return st;
    error_set(err, ST_INVALID, "the file has no table of hospitals");
    return error_hint(err, "Give it the headings code, name and parent, or township and village.");
}

/* The rows that a text could mean. */
struct mention {
    struct register_entry *first;
    size_t count;
};

static void mention(struct map *mentions, struct bytes text, struct register_entry *entry)
{
    struct mention *found = map_add(mentions, text, NULL);
    if (!found->count++)
        found->first = entry;
}

/* A parent is sought among the rows, and then in the store. */
static void find_parent(struct hospital_sheet *sheet, const struct map *codes,
                        const struct map *names, struct register_entry *entry)
{
    static const struct scope everywhere = SCOPE_OF_SERVER;
    const struct mention *found = map_find(codes, entry->parent);
    found = found ? found : map_find(names, entry->parent);
    struct hospital hospital;
    struct error problem;
    if (found && found->count == 1) {
        entry->parent_entry = found->first;
    } else if (found) {
        error_set(&problem, ST_INVALID, "several rows have the parent's name; write its code");
        blame(sheet, entry, problem.message);
    } else if (hospitals_find(sheet->db->joins, &everywhere, HOSPITAL_TO_STORE, entry->parent,
                              &hospital, &problem) == ST_OK) {
        entry->parent = hospital.exact;
    } else {
        blame(sheet, entry, problem.message);
    }
}

static void relate_entries(struct hospital_sheet *sheet)
{
    struct map codes = {.value_size = sizeof(struct mention)};
    struct map names = codes; /* and paths, of those that could be a parent */
    struct map namesakes = codes;
    for (size_t i = 0; i < sheet->entry_count; i++) {
        struct register_entry *entry = sheet->entries[i];
        const struct mention *twin = entry->code.len ? map_find(&codes, entry->code) : NULL;
        struct error problem;
        if (twin) {
            error_set(&problem, ST_INVALID, "row %llu gives this code to another hospital",
                      (unsigned long long)((const struct listed_hospital *)twin->first)->row);
            blame(sheet, entry, problem.message);
        } else {
            mention(&codes, entry->code, entry);
        }
        mention(&namesakes, entry->name, entry);
        if (!bytes_equal(entry->name, entry->parent))
            mention(&names, entry->name, entry);
        mention(&names,
                bytes_of(arena_printf(sheet->arena, "%.*s/%.*s", BYTES_ARGS(entry->parent),
                                      BYTES_ARGS(entry->name))),
                entry);
    }
    for (size_t i = 0; i < sheet->entry_count; i++) {
        struct register_entry *entry = sheet->entries[i];
        entry->has_namesake = ((struct mention *)map_find(&namesakes, entry->name))->count > 1;
        if (entry->parent.len)
            find_parent(sheet, &codes, &names, entry);
        if (entry->parent_entry)
            entry->parent_entry->is_parent = true;
    }
    map_free(&codes);
    map_free(&names);
    map_free(&namesakes);
}

enum status hospital_sheet_load(struct hospital_sheet *sheet, struct bytes content,
                                struct error *err)
{
    if (read_file(sheet, content, err) != ST_OK)
        return err->status;
    relate_entries(sheet);
    enum status st = ST_OK;
    if (!sheet->problem_count)
        st = register_add(sheet->db, sheet->entries, sheet->entry_count, sheet->is_dry_run,
                          sheet->arena, err);
    for (size_t i = 0; st == ST_CONFLICT && i < sheet->entry_count; i++)
        if (sheet->entries[i]->refusal)
            blame(sheet, sheet->entries[i], sheet->entries[i]->refusal);
    if (!sheet->problem_count)
        return st;
    error_set(err, ST_INVALID, "no hospital was stored, because %zu of the rows cannot be",
              sheet->problem_count);
    return error_hint(err, "Mend them, and load the whole file again.");
}
