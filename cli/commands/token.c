#include "api/tokens.h"
#include "base/text.h"
#include "base/words.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

/* The secret alone goes to standard output, for TOKEN=$(suifang token create ...). */
static void show_created(const json_t *token)
{
    output_line(stderr, "Token %" JSON_INTEGER_FORMAT " is made. It will not be shown again.",
                json_integer_value(json_object_get(token, "id")));
    if (json_object_get(token, "new_hospital"))
        output_line(stderr, "Its hospital is a new one. If that is a slip, revoke the token; "
                            "'suifang hospital list' shows those that are known.");
    const char *secret = json_string_value(json_object_get(token, "token"));
    output_line(stdout, "%s", secret ? secret : "");
}

static enum status add_users(struct invocation *invocation, json_t *grant, struct error *err)
{
    const char *text = NULL;
    for (size_t i = 0; (text = option_nth(invocation, "user", i)); i++) {
        size_t digits = strspn(text, "0123456789");
        if (!i)
            json_object_set_new(grant, "users", json_object());
        json_t *users = json_object_get(grant, "users");
        if (text[digits] != '=' || json_object_getn(users, text, digits) ||
            json_object_setn_new(users, text, digits, json_string(text + digits + 1)) != 0)
            return command_misused(invocation, err, "--user takes N=PATIENT, once for each N");
    }
    return ST_OK;
}

static enum status create(struct invocation *invocation, struct error *err)
{
    static const char *const texts[] = {"role", "name", "hospital", "patient", "expires"};
    unsigned role = 0;
    int64_t rate = 0;
    if (!option_text(invocation, "role"))
        return command_misused(invocation, err, "token create needs --role");
    if (option_choice(invocation, "role", ROLE_NAMES, &role, err) != ST_OK ||
        option_integer(invocation, "rate-limit", 1, TOKEN_MAX_RATE, &rate, err) != ST_OK)
        return err->status;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (!text_is_utf8(bytes_of(option_text(invocation, texts[i]))))
            return command_misused(invocation, err, "--%s is not UTF-8", texts[i]);

    struct call call = {.method = METHOD_POST, .json = json_object()};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (option_text(invocation, texts[i]))
            json_object_set_new(call.json, texts[i],
                                json_string(option_text(invocation, texts[i])));
    if (add_users(invocation, call.json, err) != ST_OK) {
        call_free(&call);
        return err->status;
    }
    if (option_text(invocation, "shared-history"))
        json_object_set_new(call.json, "shared_history", json_true());
    if (rate)
        json_object_set_new(call.json, "rate_limit", json_integer(rate));
    call_path(&call, "/v1/tokens");
    return client_show(invocation, &call, show_created, err);
}

static void show_list(const json_t *reply)
{
    json_t *labels = json_pack("{ss}", "created", "生成时间"); /* elsewhere it is a count */
    output_labelled_rows(
        json_object_get(reply, "tokens"),
        "id role name hospital patient users shared_history created expires revoked suspended",
        labels);
    json_decref(labels);
}

static enum status list(struct invocation *invocation, struct error *err)
{
    struct call call = {0};
    call_path(&call, "/v1/tokens");
    return client_show(invocation, &call, show_list, err);
}

static void show_revoked(const json_t *token)
{
    output_line(stdout, "Token %" JSON_INTEGER_FORMAT " is revoked.",
                json_integer_value(json_object_get(token, "id")));
}

static enum status revoke_one(struct invocation *invocation, struct error *err)
{
    struct call call = {.method = METHOD_DELETE};
    call_path(&call, "/v1/tokens");
    call_segment(&call, invocation->arguments[0]);
    return client_show(invocation, &call, show_revoked, err);
}

static void show_resumed(const json_t *reply)
{
    output_line(stdout, "Tokens resumed: %zu.", json_array_size(json_object_get(reply, "tokens")));
}

static enum status resume(struct invocation *invocation, struct error *err)
{
    struct call call = {.method = METHOD_POST,
                        .json = json_pack(invocation->argument_count ? "{s[]}" : "{}", "ids")};
    for (size_t i = 0; i < invocation->argument_count; i++) {
        int64_t id = 0;
        if (!words_read_integer(invocation->arguments[i], 1, UINT32_MAX, &id)) {
            call_free(&call);
            return command_misused(invocation, err,
                                   "an ID is a number from suifang token list or user list");
        }
        json_array_append_new(json_object_get(call.json, "ids"), json_integer(id));
    }
    call_path(&call, "/v1/tokens/resume");
    return client_show(invocation, &call, show_resumed, err);
}

const struct command token_create_command = {
    .name = "token create",
    .summary = "make a token, and print it once",
    .details = "  admin     may do everything\n"
               "  clinic    reads and writes one hospital's records\n"
               "  device    writes home readings for one patient at one hospital\n"
               "  analyst   reads everything but what identifies a person\n"
               "  monitor   reads only the metrics and the operator's alerts\n"
               "  auditor   reads only the audit trail\n\n"
               "  suifang token create --role clinic --hospital 470100018 --name 'front desk'",
    .options =
        (const struct command_option[]){
            {"role", "ROLE", .help = "admin, clinic, device, analyst, monitor or auditor"},
            {"hospital", "HOSPITAL", .help = "a clinic's or a device's hospital"},
            {"patient", "PATIENT", .help = "a device's patient: a resident ID number or a handle"},
            {"user", "N=PATIENT", .help = "the patient of a shared cuff's user N", .repeats = true},
            {"shared-history", .help = "let a clinic read its patients' records from elsewhere"},
            {"name", "TEXT", .help = "a label, to know the token by in the list"},
            {"expires", "WHEN", .help = "the last day, or the time, that it works"},
            {"rate-limit", "N", .help = "requests a second (default 2000; none for an admin)"},
            {0},
        },
    .run = create,
};

const struct command token_list_command = {
    .name = "token list",
    .summary = "list the tokens, without their secrets",
    .run = list,
};

const struct command token_revoke_command = {
    .name = "token revoke",
    .arguments = "ID",
    .summary = "stop a token from working, at once and for good",
    .run = revoke_one,
};

const struct command token_resume_command = {
    .name = "token resume",
    .arguments = "[ID...]",
    .summary = "let tokens and accounts that a restore suspended work again",
    .details = "With no ID it resumes them all, so first revoke or disable any that were revoked\n"
               "or disabled after the backup was made, and reset passwords that were changed.",
    .run = resume,
};
