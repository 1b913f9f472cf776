#include "cli/staff_sheet.h"

#include "base/file.h"
#include "base/text.h"
#include "base/words.h"
#include "ingest/hospital_sheet.h"
#include "schema/json.h"

/* These follow the columns that name a hospital. */
enum { USERNAME = HOSPITAL_COLUMN(LEVEL_COUNT, 0), MOBILE, NAME, ROLE, MANAGER, COLUMN_END };
enum { MOBILE_DIGITS = 11 };

static int column_of(struct bytes heading)
{
    static const char *const headings[COLUMN_END] = {
        [USERNAME] = "用户名 账号 帐号 登录名 登录账号 username",
        [MOBILE] = "手机 手机号 手机号码 电话 电话号码 联系电话 联系方式 mobile phone",
        [NAME] = "姓名 医生 医生姓名 村医 村医姓名 乡村医生 乡村医生姓名 name",
        [ROLE] = "角色 role",
        [MANAGER] = "账号管理人 管理账号 是否管理员 manager manages_users"};
    for (int column = USERNAME; column < COLUMN_END; column++)
        if (words_find(headings[column], heading, NULL))
            return column;
    return hospital_sheet_column(heading);
}

/* Each list begins with the role's own name. Any other text is left for the server to refuse. */
static struct bytes role_of(struct bytes text)
{
    static const char *const roles[] = {"clinic 机构 医疗机构 医生 村医 乡村医生", "admin 管理员",
                                        "analyst 分析员", "auditor 审计员"};
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (!text.len || words_find(roles[i], text, NULL))
            return bytes_at(roles[i], strcspn(roles[i], " "));
    return text;
}

/* The narrowest that the row names, so that no slip gives a village doctor a whole township. */
static enum status read_hospital(struct staff_sheet *sheet, const struct bytes *cells,
                                 struct bytes *hospital, struct error *err)
{
    struct arena *arena = sheet->findings.arena;
    const struct bytes *township = &cells[HOSPITAL_COLUMN(LEVEL_TOWNSHIP, 0)];
    const struct bytes *village = &cells[HOSPITAL_COLUMN(LEVEL_VILLAGE, 0)];
    const struct bytes *own = &cells[HOSPITAL_COLUMN(LEVEL_OWN, 0)];
    struct bytes named = township[township[LABEL_CODE].len != 0];
    if (sheet->table.is_first_row || (named.len && !bytes_equal(named, sheet->township))) {
        sheet->township = arena_copy(arena, named);
        sheet->is_among_villages = false;
    }
    struct bytes path = village[LABEL_NAME];
    sheet->is_among_villages |= path.len || village[LABEL_CODE].len;
    if (path.len && sheet->township.len)
        path = bytes_of(
            arena_printf(arena, "%.*s/%.*s", BYTES_ARGS(sheet->township), BYTES_ARGS(path)));
    const struct bytes choices[] = {village[LABEL_CODE], own[LABEL_CODE], path, own[LABEL_NAME]};
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if ((*hospital = choices[i]).len)
            return ST_OK;
    *hospital = named;
    if (named.len && sheet->is_among_villages)
        return error_set(err, ST_INVALID,
                         "the village is blank; fill it in, or put the township's own staff first");
    return ST_OK;
}

static enum status read_row(struct small_sheet *table, const struct bytes *cells, struct error *err)
{
    struct staff_sheet *sheet = (struct staff_sheet *)table;
    struct arena *arena = sheet->findings.arena;
    struct bytes hospital;
    if (read_hospital(sheet, cells, &hospital, err) != ST_OK)
        return err->status;
    const char *mobile = arena_text(arena, text_search_key(cells[MOBILE], arena));
    if (!cells[USERNAME].len &&
        (*mobile != '1' || strspn(mobile, "0123456789") != MOBILE_DIGITS || mobile[MOBILE_DIGITS]))
        return error_set(err, ST_INVALID,
                         "the row has no username, and no mobile number of 11 digits");
    struct bytes answer = text_search_key(cells[MANAGER], arena);
    bool manages = words_find("是 √ yes y true 1", answer, NULL);
    if (answer.len && !manages && !words_find("否 × no n false 0", answer, NULL))
        return error_set(err, ST_INVALID, "the manager column must say yes or no");

    json_t *account =
        json_pack("{so so so so* sb}", "username",
                  json_of_bytes(cells[USERNAME].len ? cells[USERNAME] : bytes_of(mobile)), "name",
                  json_of_bytes(cells[NAME]), "role",
                  json_of_bytes(role_of(text_search_key(cells[ROLE], arena))), "hospital",
                  hospital.len ? json_of_bytes(hospital) : NULL, "manages_users", manages);
    sheet->members =
        arena_grow(arena, sheet->members, sheet->count, &sheet->capacity, sizeof *sheet->members);
    sheet->members[sheet->count++] = (struct staff_member){table->sheet_name, table->row, account};
    return ST_OK;
}

enum status staff_sheet_read(struct staff_sheet *sheet, const char *path, struct error *err)
{
    struct buffer file = {0};
    sheet->table = (struct small_sheet){.column_of = column_of,
                                        .key_columns = 1U << USERNAME | 1U << MOBILE,
                                        .flag_columns = 1U << MANAGER,
                                        .read_row = read_row,
                                        .findings = &sheet->findings};
    enum status st = file_load(path, SMALL_SHEET_LIMIT_BYTES, &file, err);
    if (st == ST_OK)
        st = small_sheet_read(&sheet->table, buffer_bytes(&file), err);
    buffer_free(&file);
    if (st != ST_OK || sheet->table.row_count)
        return st;
    error_set(err, ST_INVALID, "the file has no table of staff");
    return error_hint(err, "Give it the headings username or mobile, name and hospital.");
}
