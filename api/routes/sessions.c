/* What people do for themselves: signing in and out, and changing a password or a second factor. */
#include "api/staff/sessions.h"

#include <qrencode.h>

#include "api/address.h"
#include "api/params.h"
#include "api/routes.h"
#include "api/staff/accounts.h"
#include "api/staff/attempts.h"
#include "base/clock.h"
#include "schema/json.h"
#include "store/credentials.h"

enum { QR_MARGIN = 4, DEVICE_COOKIE_SECONDS = 400 * 86400 };

/* What a caller has shown. Its account is NULL if nobody has that username. */
struct proof {
    const char *username, *password, *code;
    bool needs_code;
    struct account_change change;
};

/* A code that has been used is no better than a wrong one. */
static bool has_good_code(struct request *request, struct proof *proof)
{
    struct account_change *change = &proof->change;
    const json_t *secret = json_object_get(change->account, "factor");
    if (!secret || !proof->needs_code)
        return true;
    change->factor_step =
        totp_step_of(json_bytes(secret), password_normalise(proof->code, &request->arena));
    return change->factor_step > token_number(change->account, "factor_step");
}

/* Whatever is wrong, the work and the answer are the same, so neither tells who has an account. An
 * edit of the account begins its counts afresh, which is how enabling it lifts a lock. */
static enum status verify(struct request *request, struct proof *proof, bool *is_good,
                          struct error *err)
{
    struct attempts *attempts = request->api->attempts;
    struct policy policy = sessions_policy(request->api->sessions);
    const json_t *account = proof->change.account;
    uint32_t id = (uint32_t)token_number(account, "id");
    struct attempt attempt = {
        bytes_hash(bytes_of(username_normalise(proof->username, &request->arena)),
                   (uint64_t)token_number(account, "edited_ms")),
        address_network(&exchange_of(request)->address),
        request->session || (id && sessions_recognise_device(request, id))};
    if (!attempts_allow(attempts, &policy, attempt)) {
        error_set(err, ST_RATE_LIMITED, "that username has failed too often");
        return error_hint(err, "Wait %d minutes, or ask whoever manages the account to unlock it.",
                          (int)(policy.lock_seconds + 59) / 60);
    }

    struct password_hash stored;
    if (!hex_decode((uint8_t *)&stored, sizeof stored,
                    json_bytes(json_object_get(account, "password"))))
        stored = (struct password_hash){0};
    if (password_verify(password_normalise(proof->password, &request->arena), &stored, is_good,
                        err) != ST_OK)
        return err->status;
    *is_good =
        *is_good && has_good_code(request, proof) && !json_object_get(account, "disabled_ms");
    if (*is_good)
        attempts_count_success(attempts, attempt);
    else
        attempts_count_failure(attempts, &policy, attempt);
    return ST_OK;
}

static enum status begin_session(struct request *request, struct account_change *change,
                                 struct error *err)
{
    char secret[TOKEN_SECRET_SIZE];
    uint32_t id = (uint32_t)token_number(change->account, "id");
    change->new_session = request_keep(request, sessions_make(request->api->sessions, id, secret));
    if (account_save(request, change, err) != ST_OK)
        return err->status;
    uint8_t hash[VAULT_HASH_BYTES];
    vault_hash(store_vault(request->db->store), HASH_TOKEN, bytes_of(secret), hash, sizeof hash);
    if (sessions_admit(request, bytes_of(secret), hash, err) != ST_OK)
        return err->status;
    response_header(request, "Set-Cookie",
                    DEVICE_COOKIE "%u=%s; Path=/v1/sessions; Max-Age=%d; HttpOnly; SameSite=Strict",
                    id, request->session->device.digits, DEVICE_COOKIE_SECONDS);
    return response_json(request, json_pack("{ss ss*}", "token", secret, "needs",
                                            session_need_name(request->session->need)));
}

static bool has_expired_first_password(const struct request *request, const json_t *account)
{
    int64_t life_ms = 1000 * sessions_policy(request->api->sessions).first_password_seconds;
    return !json_object_get(account, "password_ms") &&
           clock_now_ms() >= token_number(account, "first_password_ms") + life_ms;
}

enum status sessions_post(struct request *request, struct error *err)
{
    json_t *body = NULL;
    struct proof proof = {.needs_code = true};
    if (body_object(request, "username password code", &body, err) != ST_OK ||
        member_text(request, body, "username", &proof.username, err) != ST_OK ||
        member_text(request, body, "password", &proof.password, err) != ST_OK ||
        member_text(request, body, "code", &proof.code, err) != ST_OK)
        return err->status;
    enum status st = account_find(request, proof.username, &proof.change.account, err);
    if (st != ST_OK && st != ST_NOT_FOUND)
        return st;
    /* A failure is entered under the account too, so that a flood of strangers cannot hide it. */
    if (proof.change.account)
        exchange_of(request)->note.facts.author =
            (uint32_t)token_number(proof.change.account, "id");
    bool is_good = false;
    if (verify(request, &proof, &is_good, err) != ST_OK)
        return err->status;
    if (!is_good) {
        error_set(err, ST_UNAUTHORIZED, "the username, the password or the code is wrong");
        return error_hint(err, "If you are sure of them, ask whoever manages the account.");
    }
    if (token_is_suspended(proof.change.account)) {
        error_set(err, ST_UNAUTHORIZED, "the account is suspended, since the store was restored");
        return error_hint(err, "An admin can end that with suifang token resume.");
    }
    if (has_expired_first_password(request, proof.change.account)) {
        error_set(err, ST_UNAUTHORIZED, "the first password has expired");
        return error_hint(err, "Ask whoever manages the account to reset it.");
    }
    request->response.status = 201;
    return begin_session(request, &proof.change, err);
}

static enum status get_own(struct request *request, json_t **account, struct error *err)
{
    if (!request->session)
        return error_set(err, ST_FORBIDDEN, "this route is for a person who has signed in");
    return account_get(request, request->scope.author, account, err);
}

enum status session_delete(struct request *request, struct error *err)
{
    char digits[2 * VAULT_HASH_BYTES];
    struct account_change change = {.ended_session = KEY_BYTES(&digits)};
    if (get_own(request, &change.account, err) != ST_OK)
        return err->status;
    hex_encode(digits, KEY_BYTES(&request->session->hash));
    if (account_save(request, &change, err) != ST_OK)
        return err->status;
    return response_json(request, json_object());
}

/* A screen that was left signed in is not enough to take an account over. */
static enum status prove_own(struct request *request, const json_t *body, struct proof *proof,
                             struct error *err)
{
    bool is_good = false;
    if (member_text(request, body, "current", &proof->password, err) != ST_OK ||
        get_own(request, &proof->change.account, err) != ST_OK)
        return err->status;
    proof->username = json_string_value(json_object_get(proof->change.account, "username"));
    proof->change.is_edit = proof->change.ends_sessions = true;
    if (verify(request, proof, &is_good, err) != ST_OK)
        return err->status;
    return is_good ? ST_OK
                   : request_refuse(request, err, ST_INVALID, "current",
                                    "the current password is wrong");
}

enum status own_password_put(struct request *request, struct error *err)
{
    json_t *body = NULL;
    const char *password = NULL;
    struct proof proof = {0};
    if (body_object(request, "current password", &body, err) != ST_OK ||
        member_text(request, body, "password", &password, err) != ST_OK ||
        prove_own(request, body, &proof, err) != ST_OK)
        return err->status;
    if (bytes_equal(password_normalise(password, &request->arena),
                    password_normalise(proof.password, &request->arena)))
        return request_refuse(request, err, ST_INVALID, "password",
                              "the new password is the same as the current one");
    if (account_set_password(request, proof.change.account, password, false, err) != ST_OK)
        return err->status;
    json_object_set_new(proof.change.account, "password_ms", json_integer(clock_now_ms()));
    return begin_session(request, &proof.change, err);
}

static json_t *qr_as_svg(const char *text)
{
    QRcode *code = mem_checked(QRcode_encodeString8bit(text, 0, QR_ECLEVEL_M));
    int side = code->width + 2 * QR_MARGIN;
    struct buffer svg = {0};
    buffer_printf(&svg,
                  "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' "
                  "shape-rendering='crispEdges'><path fill='#fff' d='M0 0H%dV%dH0z'/><path d='",
                  side, side, side, side);
    for (int i = 0; i < code->width * code->width; i++)
        if (code->data[i] & 1)
            buffer_printf(&svg, "M%d,%dh1v1h-1z", QR_MARGIN + i % code->width,
                          QR_MARGIN + i / code->width);
    buffer_add_text(&svg, "'/></svg>");
    json_t *image = json_of_bytes(buffer_bytes(&svg));
    buffer_free(&svg);
    QRcode_free(code);
    return image;
}

/* Nothing is stored until a code has shown that the person's phone has the secret. */
enum status own_factor_post(struct request *request, struct error *err)
{
    json_t *account = NULL;
    char secret[TOTP_SECRET_SIZE];
    if (get_own(request, &account, err) != ST_OK)
        return err->status;
    totp_make_secret(secret);
    const char *uri =
        arena_printf(&request->arena, "otpauth://totp/suifang:%s?secret=%s&issuer=suifang",
                     json_string_value(json_object_get(account, "username")), secret);
    return response_json(
        request, json_pack("{ss ss so}", "secret", secret, "uri", uri, "qr", qr_as_svg(uri)));
}

enum status own_factor_put(struct request *request, struct error *err)
{
    json_t *body = NULL;
    const char *secret = NULL;
    struct proof proof = {0};
    if (body_object(request, "current secret code", &body, err) != ST_OK ||
        member_text(request, body, "secret", &secret, err) != ST_OK ||
        member_text(request, body, "code", &proof.code, err) != ST_OK ||
        prove_own(request, body, &proof, err) != ST_OK)
        return err->status;
    proof.change.factor_step =
        totp_step_of(bytes_of(secret), password_normalise(proof.code, &request->arena));
    if (!proof.change.factor_step) {
        request_refuse(request, err, ST_INVALID, "code", "the code is not that of this secret");
        return error_hint(err, "Check that the clocks of the phone and the server are right.");
    }
    json_object_set_new(proof.change.account, "factor", json_string(secret));
    return begin_session(request, &proof.change, err);
}
