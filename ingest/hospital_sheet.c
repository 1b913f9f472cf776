#include "ingest/hospital_sheet.h"

#include "base/map.h"
#include "base/text.h"
#include "base/words.h"
#include "schema/dataset.h"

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
    struct small_sheet table;
    struct hospital_sheet *sheet;
    size_t capacity;
    struct map by_place; /* a parent and a name -> struct listed_hospital */
    struct bytes latest[LEVEL_COUNT][LABEL_COUNT]; /* of the rows above */
};

static void blame(struct hospital_sheet *sheet, const struct register_entry *entry,
                  const char *message)
{
    const struct listed_hospital *listed = (const struct listed_hospital *)entry;
    sheet_findings_add(&sheet->findings, listed->sheet, listed->row, message);
}

static bool is_heading(struct bytes text, enum tree_level level, enum tree_label label)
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

int hospital_sheet_column(struct bytes heading)
{
    for (enum tree_level level = 0; level < LEVEL_COUNT; level++)
        for (enum tree_label label = 0; label < LABEL_COUNT; label++)
            if (is_heading(heading, level, label))
                return HOSPITAL_COLUMN(level, label);
    return -1;
}

static enum status read_cell(struct hospital_sheet *sheet, struct bytes cell, struct bytes *text,
                             struct error *err)
{
    const struct dataset *common = schema_dataset(sheet->rules.schema, DATASET_DEFAULT);
    union value value = {.text = cell};
    if (!cell.len)
        return ST_OK;
    if (normalise_value(&sheet->rules, common->fields[FIELD_HOSPITAL], value.text, sheet->arena,
                        &value, err) != ST_OK)
        return err->status;
    *text = arena_copy(sheet->arena, value.text);
    return ST_OK;
}

/* Gives the entry for a hospital below `above`, which has only a parent of either kind. */
static enum status list_hospital(struct sheet_reading *reading, const struct bytes *labels,
                                 struct register_entry *above, struct error *err)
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
        **slot = (struct listed_hospital){*above, reading->table.sheet_name, reading->table.row};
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

static enum status read_row(struct small_sheet *table, const struct bytes *row, struct error *err)
{
    struct sheet_reading *reading = (struct sheet_reading *)table;
    struct bytes cells[LEVEL_COUNT][LABEL_COUNT] = {0};
    if (table->is_first_row)
        memset(reading->latest, 0, sizeof reading->latest);
    for (enum tree_level level = 0; level < LEVEL_COUNT; level++)
        for (enum tree_label label = 0; label < LABEL_COUNT; label++)
            if (read_cell(reading->sheet, row[HOSPITAL_COLUMN(level, label)], &cells[level][label],
                          err) != ST_OK)
                return err->status;
    /* Beside columns for the levels, a plain code is that of the row's lowest. */
    bool has_own = table->columns[HOSPITAL_COLUMN(LEVEL_OWN, LABEL_NAME)];
    enum tree_level lowest = has_own ? LEVEL_OWN : LEVEL_VILLAGE;
    while (lowest && !cells[lowest][LABEL_NAME].len && !cells[lowest][LABEL_CODE].len)
        lowest--;
    if (!lowest)
        return error_set(err, ST_INVALID, "the row names no hospital");
    if (!cells[lowest][LABEL_CODE].len)
        cells[lowest][LABEL_CODE] = cells[LEVEL_OWN][LABEL_CODE];

    const struct bytes *parent = cells[LEVEL_PARENT];
    struct register_entry above = {.parent = parent[parent[LABEL_CODE].len != 0]};
    bool repeats = true;
    for (enum tree_level level = LEVEL_COUNTY; level < LEVEL_COUNT; level++) {
        struct bytes *latest = reading->latest[level];
        bool is_filled = level <= lowest && (cells[level][0].len || cells[level][1].len);
        if (is_filled && !bytes_equal(latest[LABEL_NAME], cells[level][LABEL_NAME]))
            repeats = false;
        if (is_filled || !repeats || level > lowest)
            memcpy(latest, cells[level], sizeof cells[level]);
        if (level <= lowest && (latest[0].len || latest[1].len) &&
            list_hospital(reading, latest, &above, err) != ST_OK)
            return err->status;
    }
    return ST_OK;
}

static enum status read_file(struct hospital_sheet *sheet, struct bytes content, struct error *err)
{
    struct sheet_reading reading = {.table = {.column_of = hospital_sheet_column,
                                              .read_row = read_row,
                                              .findings = &sheet->findings},
                                    .sheet = sheet,
                                    .by_place.value_size = sizeof(void *)};
    for (enum tree_level level = LEVEL_COUNTY; level < LEVEL_COUNT; level++)
        reading.table.key_columns |= 1U << HOSPITAL_COLUMN(level, LABEL_NAME);
    sheet->findings.arena = sheet->arena;
    enum status st = small_sheet_read(&reading.table, content, err);
    map_free(&reading.by_place);
    if (st == ST_OK && sheet->entry_count > HOSPITAL_SHEET_LIMIT)
        return error_set(err, ST_TOO_LARGE, "the file has more than %d hospitals",
                         HOSPITAL_SHEET_LIMIT);
    if (st != ST_OK || sheet->entry_count || sheet->findings.problem_count)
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
    } else if (hospitals_find(sheet->db->hierarchy, &everywhere, HOSPITAL_TO_STORE, entry->parent,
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
    if (!sheet->findings.problem_count)
        st = register_add(sheet->db, sheet->entries, sheet->entry_count, sheet->is_dry_run,
                          sheet->arena, err);
    for (size_t i = 0; st == ST_CONFLICT && i < sheet->entry_count; i++)
        if (sheet->entries[i]->refusal)
            blame(sheet, sheet->entries[i], sheet->entries[i]->refusal);
    if (!sheet->findings.problem_count)
        return st;
    error_set(err, ST_INVALID, "no hospital was stored, because %zu of the rows cannot be",
              sheet->findings.problem_count);
    return error_hint(err, "Mend them, and load the whole file again.");
}
