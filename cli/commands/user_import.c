#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/locale.h"
#include "cli/output.h"
#include "cli/staff_sheet.h"
#include "query/output/csv_text.h"
#include "schema/json.h"

/* A row with no account yet gains a password. The username of one with an account joins
 * `existing`. `rows` has the row of each username so far. */
static enum status check_member(struct invocation *invocation, struct staff_sheet *sheet,
                                struct staff_member *member, json_t *rows, json_t *existing,
                                struct error *err)
{
    struct call call = {.method = METHOD_POST, .json = json_incref(member->account)};
    call_path(&call, "/v1/users?dry_run=true");
    enum status st = client_send(invocation, &call, err);
    const char *username = text_member(call.document, "username");
    if (st == ST_OK && json_object_get(rows, username))
        st = error_set(err, ST_CONFLICT, "row %lld has the same username",
                       integer_member(rows, username));
    else if (st == ST_OK && flag_member(call.document, "new_hospital"))
        st = error_set(err, ST_INVALID, "there is no such hospital");
    else if (st == ST_OK && flag_member(call.document, "exists"))
        json_array_append_new(existing, json_string(username));
    else if (st == ST_OK)
        json_object_update_new(member->account,
                               json_pack("{ss ss}", "username", username, "password",
                                         text_member(call.document, "password")));
    if (st == ST_OK)
        json_object_set_new(rows, username, json_integer((json_int_t)member->row));
    call_free(&call);
    if (st != ST_INVALID && st != ST_CONFLICT && st != ST_FORBIDDEN && st != ST_TOO_LARGE)
        return st;
    sheet_findings_add(&sheet->findings, member->sheet, member->row, err->message);
    return ST_OK;
}

static enum status check_sheet(struct invocation *invocation, struct staff_sheet *sheet,
                               json_t *existing, struct error *err)
{
    /* A caller who manages nobody is told so once, and not for each row. */
    struct call call = call_route(invocation, "GET /v1/users");
    enum status st = client_send(invocation, &call, err);
    call_free(&call);
    json_t *rows = json_object();
    for (size_t i = 0; st == ST_OK && i < sheet->count; i++)
        st = check_member(invocation, sheet, &sheet->members[i], rows, existing, err);
    json_decref(rows);
    const struct sheet_findings *findings = &sheet->findings;
    if (st != ST_OK || !findings->problem_count)
        return st;
    for (size_t i = 0; i < MIN(findings->problem_count, SMALL_SHEET_PROBLEMS_LISTED); i++)
        output_line(stderr, "%s", locale_message(&invocation->arena, findings->problems[i]));
    error_set(err, ST_INVALID, "no account was made, because of %zu of the rows",
              findings->problem_count);
    return error_hint(err, "Mend them, and load the whole file again.");
}

/* Writes the account's line, or with NULL the header, and syncs it. */
static enum status write_line(int fd, const json_t *account, struct error *err)
{
    static const char *const columns[][2] = {
        {"hospital", "机构"}, {"name", "姓名"}, {"username", "用户名"}, {"password", "初始密码"}};
    struct buffer line = {0};
    if (!account)
        csv_text_start(&line);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        csv_text_guarded(&line, bytes_of(account ? text_member(account, columns[i][0])
                                                 : columns[i][locale_is_chinese()]));
    csv_text_end_row(&line);
    enum status st = file_write(fd, buffer_bytes(&line), "the output", err);
    buffer_free(&line);
    return st == ST_OK && fsync(fd) != 0
               ? error_from_errno(err, errno, "could not save %s", "the output")
               : st;
}

/* A password is on the disk before its account is asked for, so no stop can lose one. */
static enum status make_accounts(struct invocation *invocation, const struct staff_sheet *sheet,
                                 const char *path, struct error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_from_errno(err, errno, "could not create %s", path);
    enum status st = write_line(fd, NULL, err) == ST_OK ? file_sync_parent(path, err) : err->status;
    for (size_t i = 0; st == ST_OK && i < sheet->count; i++) {
        json_t *account = sheet->members[i].account;
        if (!json_object_get(account, "password"))
            continue;
        struct call call = {.method = METHOD_POST, .json = json_incref(account)};
        call_path(&call, "/v1/users");
        st = write_line(fd, account, err) == ST_OK ? client_send(invocation, &call, err)
                                                   : err->status;
        call_free(&call);
    }
    close(fd);
    return st == ST_OK
               ? ST_OK
               : error_hint(err, "Keep %s, and run this again with another --output.", path);
}

static void show_report(const json_t *report)
{
    const json_t *existing = json_object_get(report, "existing");
    for (size_t i = 0; i < json_array_size(existing); i++)
        output_line(stdout, "%s has an account already, which is left as it is.",
                    json_string_value(json_array_get(existing, i)));
    output_line(stdout,
                "Accounts: %lld new, and %zu there already. Titles and notes passed over: %lld.",
                integer_member(report, "created"), json_array_size(existing),
                integer_member(report, "passed_over"));
    if (flag_member(report, "dry_run"))
        output_line(stdout, "This was a dry run, so nothing was stored.");
}

static enum status import(struct invocation *invocation, struct error *err)
{
    const char *path = option_text(invocation, "output");
    bool is_dry_run = option_text(invocation, "dry-run");
    if (!is_dry_run && (!path || !strcmp(path, "-")))
        return command_misused(invocation, err,
                               "give --output, a new file for the first passwords");
    struct staff_sheet sheet = {.findings.arena = &invocation->arena};
    json_t *existing = json_array();
    enum status st = staff_sheet_read(&sheet, invocation->arguments[0], err);
    if (st == ST_OK)
        st = check_sheet(invocation, &sheet, existing, err);
    size_t new_count = sheet.count - json_array_size(existing);
    if (st == ST_OK && new_count && !is_dry_run)
        st = make_accounts(invocation, &sheet, path, err);
    json_t *report =
        json_pack("{sb sI so sI}", "dry_run", is_dry_run, "created", (json_int_t)new_count,
                  "existing", existing, "passed_over", (json_int_t)sheet.findings.passed_rows);
    struct buffer json = {0};
    json_write(&json, report);
    if (st == ST_OK && invocation->json)
        output_reply(buffer_bytes(&json));
    else if (st == ST_OK)
        show_report(report);
    buffer_free(&json);
    json_decref(report);
    for (size_t i = 0; i < sheet.count; i++)
        json_decref(sheet.members[i].account);
    return st;
}

const struct command user_import_command = {
    .name = "user import",
    .arguments = "FILE",
    .summary = "make the accounts that a CSV file or a workbook lists",
    .details =
        "Its headings are username or mobile, name, and hospital or township and village, in\n"
        "English or Chinese. If any row is wrong no account is made. Those that exist are\n"
        "left alone.\n\n"
        "  suifang user import 村医.xlsx --output passwords.csv",
    .options =
        (const struct command_option[]){
            {"output", "FILE", .help = "a new CSV file for the first passwords"},
            {"dry-run", .help = "show what would change, and store nothing"},
            {0},
        },
    .run = import,
};
