#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

static json_int_t count_of(const json_t *reply, const char *name)
{
    return json_integer_value(json_object_get(reply, name));
}

static void show_transfers(const json_t *reply)
{
    const json_t *transfers = json_object_get(reply, "transfers");
    if (json_array_size(transfers))
        output_rows(transfers, "name event time hospital from doctor standing can_answer id");
    output_line(stdout, "Requests waiting: %lld.", count_of(reply, "total"));
    if (*text_member(reply, "next"))
        output_line(stdout, "For more, add --cursor %s", text_member(reply, "next"));
}

static enum status list(struct invocation *invocation, struct error *err)
{
    struct call call = {0};
    call_path(&call, "/v1/transfers");
    call_add_options(&call, invocation);
    return client_show(invocation, &call, show_transfers, err);
}

/* Adds the id of every request that is the caller's to answer. */
static enum status add_all(struct invocation *invocation, json_t *ids, struct error *err)
{
    enum status st = ST_OK;
    for (const char *cursor = NULL; st == ST_OK && (!cursor || *cursor);) {
        struct call call = {0};
        call_path(&call, "/v1/transfers?side=to_answer&limit=1000");
        call_path(&call, cursor ? arena_printf(&invocation->arena, "&cursor=%s", cursor) : "");
        st = client_send(invocation, &call, err);
        const json_t *transfers = json_object_get(call.document, "transfers");
        for (size_t i = 0; i < json_array_size(transfers); i++)
            json_array_append(ids, json_object_get(json_array_get(transfers, i), "id"));
        cursor = arena_printf(&invocation->arena, "%s", text_member(call.document, "next"));
        call_free(&call);
    }
    return st;
}

static enum status send_answers(struct invocation *invocation, const json_t *ids, size_t *at,
                                struct error *err)
{
    enum { IDS_AT_ONCE = 1000 };
    json_t *some = json_array();
    while (*at < json_array_size(ids) && json_array_size(some) < IDS_AT_ONCE)
        json_array_append(some, json_array_get(ids, (*at)++));
    struct call call = {.method = METHOD_POST, .json = json_pack("{so}", "ids", some)};
    call_path(&call, "/v1/transfers");
    call_segment(&call, strchr(invocation->command->name, ' ') + 1);
    call_add_options(&call, invocation);
    enum status st = client_send(invocation, &call, err);
    const json_t *results = json_object_get(call.document, "results");
    for (size_t i = 0; !invocation->json && i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        if (json_object_get(result, "error"))
            output_line(stderr, "%s: %s", text_member(result, "id"),
                        text_member(json_object_get(result, "error"), "detail"));
    }
    if (st == ST_OK && invocation->json)
        output_reply(buffer_bytes(&call.reply));
    else if (st == ST_OK)
        output_line(stdout, "Answered: %lld. Refused: %lld.", count_of(call.document, "answered"),
                    count_of(call.document, "refused"));
    if (count_of(call.document, "refused"))
        invocation->exit_status = EXIT_REJECTED;
    call_free(&call);
    return st;
}

static enum status answer(struct invocation *invocation, struct error *err)
{
    bool all = option_text(invocation, "all");
    if (all == (invocation->argument_count > 0))
        return command_misused(invocation, err, "give the ids of requests, or --all");
    json_t *ids = json_array();
    enum status st = all ? add_all(invocation, ids, err) : ST_OK;
    for (size_t i = 0; st == ST_OK && i < invocation->argument_count; i++)
        if (json_array_append_new(ids, json_string(invocation->arguments[i])))
            st = command_misused(invocation, err, "%s is not UTF-8", "ID");
    size_t at = 0;
    while (st == ST_OK && (st = send_answers(invocation, ids, &at, err)) == ST_OK &&
           at < json_array_size(ids))
        ;
    json_decref(ids);
    return st;
}

static void show_reassigned(const json_t *reply)
{
    if (json_is_true(json_object_get(reply, "dry_run")))
        output_line(stdout, "Patients who would be reassigned: %lld.", count_of(reply, "patients"));
    else
        output_line(stdout, "Patients reassigned: %lld, of whom %lld wait to be accepted.",
                    count_of(reply, "patients"), count_of(reply, "pending"));
}

static enum status reassign(struct invocation *invocation, struct error *err)
{
    static const char *const members[][2] = {{"hospital", "hospital"},
                                             {"doctor", "doctor"},
                                             {"to-doctor", "to_doctor"},
                                             {"to-hospital", "to_hospital"}};
    struct call call = {.method = METHOD_POST, .json = json_object()};
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        const char *text = option_text(invocation, members[i][0]);
        if (text && json_object_set_new(call.json, members[i][1], json_string(text))) {
            call_free(&call);
            return command_misused(invocation, err, "%s is not UTF-8", members[i][0]);
        }
    }
    call_path(&call, "/v1/reassignments");
    call_param(&call, "dry_run", option_text(invocation, "dry-run") ? "true" : NULL);
    return client_show(invocation, &call, show_reassigned, err);
}

const struct command transfers_command = {
    .name = "transfers",
    .summary = "list the hand-overs and deaths that wait to be accepted",
    .options =
        (const struct command_option[]){
            {"side", "SIDE", "only those to_answer, or only those sent", "side", false},
            {"patient", "PATIENT", "only that patient's", "patient", false},
            {"limit", "N", "requests to list (default 20, at most 1000)", "limit", false},
            {"cursor", "CURSOR", "continue a list", "cursor", false},
            {0},
        },
    .run = list,
};

static const struct command_option answer_options[] = {
    {"all", .help = "every request that is yours to answer, deaths included"},
    {"reason", "TEXT", "why; it is kept", "reason", false},
    {0},
};

const struct command transfers_accept_command = {
    .name = "transfers accept",
    .arguments = "[ID...]",
    .summary = "let another hospital take patients over, or confirm their deaths",
    .options = answer_options,
    .run = answer,
};

const struct command transfers_decline_command = {
    .name = "transfers decline",
    .arguments = "[ID...]",
    .summary = "turn such requests down",
    .options = answer_options,
    .run = answer,
};

const struct command reassign_command = {
    .name = "reassign",
    .summary = "give a doctor's or a hospital's patients to another",
    .options =
        (const struct command_option[]){
            {"hospital", "HOSPITAL", .help = "the hospital that manages them now"},
            {"doctor", "NAME", .help = "only that doctor's patients (default: all)"},
            {"to-doctor", "NAME", .help = "their new doctor"},
            {"to-hospital", "HOSPITAL", .help = "their new hospital (default: the same)"},
            {"dry-run", .help = "only count them"},
            {0},
        },
    .run = reassign,
};
