#include "cli/following.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/locale.h"
#include "cli/output.h"
#include "schema/json.h"

enum { LEAST_PAUSE_US = 1000, MOST_PAUSE_US = 100000, FIRST_DRAW_US = 200000, BAR_CELLS = 20 };

void call_import(struct call *call, json_int_t number, const char *rest)
{
    call->target.len = 0;
    buffer_printf(&call->target, "/v1/imports/%" JSON_INTEGER_FORMAT "%s", number, rest);
}

static double figure(const json_t *progress, const char *name)
{
    return json_number_value(json_object_get(progress, name));
}

static void draw(const json_t *progress)
{
    double seconds = figure(progress, "seconds");
    double share = figure(progress, "done") / MAX(figure(progress, "total"), 1);
    share = MIN(MAX(share, 0), 1);
    const char *phase = json_string_value(json_object_get(progress, "phase"));
    int phase_len = phase ? (int)strspn(phase, "abcdefghijklmnopqrstuvwxyz") : 0;
    fprintf(stderr, "\r\033[K%-8.*s [",
            BYTES_ARGS(locale_heading(bytes_at(phase, (size_t)phase_len))));
    for (int cell = 0; cell < BAR_CELLS; cell++)
        fputc(cell < share * BAR_CELLS ? '#' : '.', stderr);
    fprintf(stderr, "] %3.0f%%", 100 * share);
    if (share > 0 && seconds > 0)
        output_part(stderr, "  %.0f rows  %.0f rows/s  %.0f s left", figure(progress, "rows"),
                    figure(progress, "rows") / seconds, seconds * (1 - share) / share);
}

enum status follow_import(struct invocation *invocation, struct call *call, struct error *err)
{
    bool drawn = false;
    int64_t started_us = clock_steady_us();
    enum status st = client_send(invocation, call, err);
    json_int_t number = integer_member(call->document, "import");
    bool began = st == ST_OK;
    while (st == ST_OK ? json_object_get(call->document, "progress") != NULL
                       : began && st == ST_RATE_LIMITED) {
        int64_t waited_us = clock_steady_us() - started_us;
        if (st == ST_OK && waited_us > FIRST_DRAW_US && isatty(STDERR_FILENO)) {
            draw(json_object_get(call->document, "progress"));
            drawn = true;
        }
        /* Asking more often early on keeps a small import quick. */
        usleep((useconds_t)MIN(MAX(waited_us / 100, LEAST_PAUSE_US), MOST_PAUSE_US));
        call_free(call);
        *call = (struct call){0};
        call_import(call, number, "");
        st = client_send(invocation, call, err);
    }
    if (drawn)
        fputs("\r\033[K", stderr);
    if (began && st != ST_OK)
        error_hint(err, "`suifang imports` will show how import %" JSON_INTEGER_FORMAT " ended.",
                   number);
    return st;
}

enum status import_error(const json_t *import, struct error *err)
{
    const json_t *error = json_object_get(import, "error");
    struct bytes state = json_bytes(json_object_get(import, "state"));
    if (!error && (bytes_is(state, "interrupted") || bytes_is(state, "undo_interrupted")))
        return error_set(err, ST_IO, "the server stopped before it had finished");
    if (!error)
        return ST_OK;
    error_set(err, status_of_code(text_member(error, "code")), "%s", text_member(error, "detail"));
    return error_hint(err, "%s", text_member(error, "hint"));
}
