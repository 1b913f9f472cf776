#include <stdlib.h>
#include <unistd.h>

#include "api/staff/policy.h"
#include "base/text.h"
#include "base/words.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/locale.h"
#include "cli/output.h"

/* `text` may be NULL. The call is freed if this fails. */
static enum status add_text(struct invocation *invocation, struct call *call, const char *member,
                            const char *text, struct error *err)
{
    call->json = call->json ? call->json : json_object();
    if (!text || json_object_set_new(call->json, member, json_string(text)) == 0)
        return ST_OK;
    call_free(call);
    return command_misused(invocation, err, "%s is not UTF-8", member);
}

static void warn_of_new_hospital(const json_t *account)
{
    if (json_object_get(account, "new_hospital"))
        output_line(stderr, "Its hospital is a new one. If that is a slip, edit the account.");
}

static void show_users(const json_t *reply)
{
    json_t *users = json_object_get(reply, "users");
    users = users ? json_incref(users) : json_pack("[o]", json_deep_copy(reply));
    json_t *labels = json_pack("{ss}", "name", "姓名"); /* elsewhere it is a thing's */
    output_labelled_rows(
        users,
        "id username name role hospital manages_users shared_history second_factor "
        "signed_in disabled suspended",
        labels);
    json_decref(labels);
    json_decref(users);
    warn_of_new_hospital(reply);
}

/* The password alone goes to standard output. */
static void show_password(const json_t *account)
{
    output_line(stderr, "This first password of %s will not be shown again, and must be changed.",
                text_member(account, "username"));
    warn_of_new_hospital(account);
    output_line(stdout, "%s", text_member(account, "password"));
}

static enum status send_settings(struct invocation *invocation, struct call *call,
                                 void (*show)(const json_t *reply), struct error *err)
{
    static const char *const texts[] = {"name", "role", "hospital"};
    static const char *const rights[][3] = {
        {"shared_history", "shared-history", "no-shared-history"},
        {"manages_users", "manages-users", "no-manages-users"}};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (add_text(invocation, call, texts[i], option_text(invocation, texts[i]), err) != ST_OK)
            return err->status;
    for (size_t i = 0; i < COUNT_OF(rights); i++)
        if (option_text(invocation, rights[i][1]) || option_text(invocation, rights[i][2]))
            json_object_set_new(call->json, rights[i][0],
                                json_boolean(!option_text(invocation, rights[i][2])));
    return client_show(invocation, call, show, err);
}

static enum status add(struct invocation *invocation, struct error *err)
{
    struct call call = call_route(invocation, "POST /v1/users");
    if (add_text(invocation, &call, "username", invocation->arguments[0], err) != ST_OK)
        return err->status;
    return send_settings(invocation, &call, show_password, err);
}

static enum status edit(struct invocation *invocation, struct error *err)
{
    struct call call = call_route(invocation, "PUT /v1/users/{}");
    return send_settings(invocation, &call, show_users, err);
}

static enum status reset(struct invocation *invocation, struct error *err)
{
    bool is_factor = option_text(invocation, "second-factor");
    struct call call = call_route(invocation, is_factor ? "DELETE /v1/users/{}/second-factor"
                                                        : "POST /v1/users/{}/password");
    return client_show(invocation, &call, is_factor ? show_users : show_password, err);
}

static void show_policy(const json_t *policy)
{
    json_t *rows = json_pack("[o]", json_deep_copy(policy));
    output_rows(rows, POLICY_NUMBER_NAMES " second_factor");
    json_decref(rows);
}

static enum status set_policy(struct invocation *invocation, struct error *err)
{
    struct call call = {.method = invocation->argument_count ? METHOD_PUT : METHOD_GET};
    call_path(&call, "/v1/sign-in-policy");
    for (size_t i = 0; i < invocation->argument_count; i++) {
        struct bytes rest = bytes_of(invocation->arguments[i]);
        const char *name = arena_text(&invocation->arena, bytes_take_until(&rest, '='));
        const char *value = arena_text(&invocation->arena, rest);
        int64_t number = 0;
        if (add_text(invocation, &call, name, value, err) != ST_OK)
            return err->status;
        if (words_read_integer(value, 0, INT32_MAX, &number))
            json_object_set_new(call.json, name, json_integer(number));
    }
    return client_show(invocation, &call, show_policy, err);
}

/* From the terminal, unseen, or else the next line of standard input. */
static const char *read_password(struct invocation *invocation, const char *prompt)
{
    char line[KIB] = "";
    const char *typed = isatty(STDIN_FILENO) ? getpass(prompt) : fgets(line, sizeof line, stdin);
    return arena_text(&invocation->arena, bytes_of(typed));
}

static void show_session(const json_t *session)
{
    if (!strcmp(text_member(session, "needs"), "password"))
        output_line(stderr, "The password must be changed first, with suifang user password.");
    if (!strcmp(text_member(session, "needs"), "second_factor"))
        output_line(stderr,
                    "A second factor must be set up first, with suifang user second-factor.");
    output_line(stdout, "%s", text_member(session, "token"));
}

static enum status sign_in(struct invocation *invocation, struct error *err)
{
    struct call call = call_route(invocation, "POST /v1/sessions");
    const char *password = read_password(invocation, locale_text("Password: "));
    if (add_text(invocation, &call, "username", invocation->arguments[0], err) != ST_OK ||
        add_text(invocation, &call, "password", password, err) != ST_OK ||
        add_text(invocation, &call, "code", option_text(invocation, "code"), err) != ST_OK)
        return err->status;
    return client_show(invocation, &call, show_session, err);
}

static enum status change_password(struct invocation *invocation, struct error *err)
{
    const char *current = read_password(invocation, locale_text("Password: "));
    const char *password = read_password(invocation, locale_text("New password: "));
    if (isatty(STDIN_FILENO) && strcmp(password, getpass(locale_text("The same again: "))) != 0)
        return error_set(err, ST_BAD_REQUEST, "the two passwords differ");
    struct call call = call_route(invocation, "PUT /v1/users/self/password");
    if (add_text(invocation, &call, "current", current, err) != ST_OK ||
        add_text(invocation, &call, "password", password, err) != ST_OK)
        return err->status;
    return client_show(invocation, &call, show_session, err);
}

static enum status set_second_factor(struct invocation *invocation, struct error *err)
{
    struct call offer = call_route(invocation, "POST /v1/users/self/second-factor");
    enum status st = client_send(invocation, &offer, err);
    const char *secret =
        arena_text(&invocation->arena, bytes_of(text_member(offer.document, "secret")));
    call_free(&offer);
    if (st != ST_OK)
        return st;
    output_line(stderr, "Enter this secret in an authenticator app: %s", secret);
    const char *current = read_password(invocation, locale_text("Password: "));
    const char *code = read_password(invocation, locale_text("The app's code: "));
    struct call call = call_route(invocation, "PUT /v1/users/self/second-factor");
    if (add_text(invocation, &call, "current", current, err) != ST_OK ||
        add_text(invocation, &call, "secret", secret, err) != ST_OK ||
        add_text(invocation, &call, "code", code, err) != ST_OK)
        return err->status;
    return client_show(invocation, &call, show_session, err);
}

static void show_signed_out(const json_t *reply)
{
    (void)reply;
    output_line(stdout, "The session is ended.");
}

static const struct command_option settings[] = {
    {"name", "TEXT", .help = "the person's name, as records give a doctor's"},
    {"role", "ROLE", .help = "admin, clinic, analyst or auditor"},
    {"hospital", "HOSPITAL", .help = "a clinic account's hospital"},
    {"manages-users", .help = "let a clinic account manage those of its hospital and below"},
    {"no-manages-users", .help = "take that right away"},
    {"shared-history", .help = "let a clinic read its patients' records from elsewhere"},
    {"no-shared-history", .help = "take that right away"},
    {0},
};

const struct command user_add_command = {
    .name = "user add",
    .arguments = "USERNAME",
    .summary = "make a person's account, and print its first password once",
    .options = settings,
    .run = add,
};

const struct command user_list_command = {
    .name = "user list",
    .arguments = "[USERNAME]",
    .summary = "list the accounts, or show one",
    .route = "GET /v1/users/{}",
    .show = show_users,
};

const struct command user_edit_command = {
    .name = "user edit",
    .arguments = "USERNAME",
    .summary = "change an account's name, role, hospital or rights",
    .options = settings,
    .run = edit,
};

const struct command user_disable_command = {
    .name = "user disable",
    .arguments = "USERNAME",
    .summary = "stop an account from working, and end its sessions",
    .route = "DELETE /v1/users/{}",
    .show = show_users,
};

const struct command user_enable_command = {
    .name = "user enable",
    .arguments = "USERNAME",
    .summary = "let an account that is disabled or locked sign in again",
    .route = "POST /v1/users/{}/enable",
    .show = show_users,
};

const struct command user_reset_command = {
    .name = "user reset",
    .arguments = "USERNAME",
    .summary = "give an account a new first password, and print it once",
    .options =
        (const struct command_option[]){
            {"second-factor", .help = "remove its second factor instead, as for a lost phone"},
            {0},
        },
    .run = reset,
};

const struct command user_policy_command = {
    .name = "user policy",
    .arguments = "[SETTING=VALUE...]",
    .summary = "show or change the rules for passwords and sessions",
    .run = set_policy,
};

const struct command user_sign_in_command = {
    .name = "user sign-in",
    .arguments = "USERNAME",
    .summary = "ask for the password, and print a session's token for SUIFANG_TOKEN",
    .options =
        (const struct command_option[]){{"code", "DIGITS", .help = "the second factor's code"},
                                        {0}},
    .run = sign_in,
};

const struct command user_password_command = {
    .name = "user password",
    .summary = "change the password of the session at --url, and print a new token",
    .run = change_password,
};

const struct command user_second_factor_command = {
    .name = "user second-factor",
    .summary = "set up a second factor for the session at --url, and print a new token",
    .run = set_second_factor,
};

const struct command user_sign_out_command = {
    .name = "user sign-out",
    .summary = "end the session at --url",
    .route = "DELETE /v1/sessions/self",
    .show = show_signed_out,
};
