#include "base/text.h"
#include "cli/client.h"
#include "cli/commands.h"
#include "cli/output.h"

static struct call call_patient(const struct invocation *invocation, enum method method)
{
    struct call call = {.method = method};
    call_path(&call, "/v1/patients");
    call_segment(&call, invocation->arguments[0]);
    return call;
}

static void show_details(const json_t *reply)
{
    json_t *rows = json_pack("[O]", reply);
    output_rows(rows, "status name phone address etag");
    json_decref(rows);
    const json_t *warnings = json_object_get(reply, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        output_line(stderr, "warning: %s", text_member(json_array_get(warnings, i), "message"));
    if (json_array_size(json_object_get(reply, "proposals"))) {
        output_line(stdout, "Waiting to be confirmed or dismissed:");
        output_rows(json_object_get(reply, "proposals"), "id time hospital name phone address");
    }
    if (json_array_size(json_object_get(reply, "versions"))) {
        output_line(stdout, "Versions, oldest first:");
        output_rows(json_object_get(reply, "versions"),
                    "version time hospital kind in_force name phone address author reason");
    }
}

static enum status show(struct invocation *invocation, struct error *err)
{
    struct call call = call_patient(invocation, METHOD_GET);
    call_path(&call, "/details");
    return client_show(invocation, &call, show_details, err);
}

static enum status edit(struct invocation *invocation, struct error *err)
{
    static const char *const names[] = {"name", "phone", "address"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!text_is_utf8(bytes_of(option_text(invocation, names[i]))))
            return command_misused(invocation, err, "--%s is not UTF-8", names[i]);
    const char *etag = option_text(invocation, "if-match");
    if (etag && etag[strspn(etag, "0123456789abcdef")])
        return command_misused(invocation, err, "--if-match needs the etag that `patient` shows");
    struct call call = call_patient(invocation, METHOD_PATCH);
    call.json = json_object();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (option_text(invocation, names[i]))
            json_object_set_new(call.json, names[i],
                                json_string(option_text(invocation, names[i])));
    if (etag)
        call.headers[0] = (struct http_header){"If-Match", etag};
    call_add_options(&call, invocation);
    return client_show(invocation, &call, show_details, err);
}

static enum status settle(struct invocation *invocation, struct error *err)
{
    struct call call = call_patient(invocation, METHOD_POST);
    call_path(&call, "/proposals");
    call_segment(&call, invocation->arguments[1]);
    call_path(&call, invocation->command == &patient_confirm_command ? "/confirm" : "/dismiss");
    call_add_options(&call, invocation);
    return client_show(invocation, &call, show_details, err);
}

static const struct command_option reason_option[] = {
    {"reason", "TEXT", "why; it is kept", "reason", false},
    {0},
};

const struct command patient_command = {
    .name = "patient",
    .arguments = "PATIENT",
    .summary = "show a patient's name, phone and address, with proposals and versions",
    .run = show,
};

const struct command patient_edit_command = {
    .name = "patient edit",
    .arguments = "PATIENT",
    .summary = "change a patient's name, phone or address",
    .options =
        (const struct command_option[]){
            {"name", "TEXT", "the new name", NULL, false},
            {"phone", "TEXT", "the new phone", NULL, false},
            {"address", "TEXT", "the new address", NULL, false},
            {"reason", "TEXT", "why; it is kept", "reason", false},
            {"if-match", "ETAG", "change nothing unless the details still have this etag", NULL,
             false},
            {0},
        },
    .run = edit,
};

const struct command patient_confirm_command = {
    .name = "patient confirm",
    .arguments = "PATIENT PROPOSAL",
    .summary = "make proposed details the patient's",
    .options = reason_option,
    .run = settle,
};

const struct command patient_dismiss_command = {
    .name = "patient dismiss",
    .arguments = "PATIENT PROPOSAL",
    .summary = "turn proposed details down",
    .options = reason_option,
    .run = settle,
};
