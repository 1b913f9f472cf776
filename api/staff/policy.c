#include "api/staff/policy.h"

#include <ctype.h>

#include "api/params.h"
#include "base/text.h"
#include "base/words.h"
#include "schema/json.h"
#include "store/vault.h"

/* What the passwords that are tried first are made of. */
#define COMMON_PARTS                                                                           \
    "password passw0rd p@ssw0rd admin suifang qwerty asdfgh zxcvbn 1qaz 1q2w3e abc123 abcdef " \
    "abcd1234 123456 654321 123123 000000 111111 666666 888888 woaini 5201314 iloveyou"

enum { PASSWORD_MAX_LENGTH = 128, FIRST_PASSWORD_LENGTH = 14, GROUP_LENGTH = 5 };

#define SETTING(name) #name, offsetof(struct policy, name)

static const struct setting {
    const char *name;
    size_t offset;
    int64_t least, usual, most;
} settings[] = {
    {SETTING(password_length), 8, 10, 64},
    {SETTING(password_kinds), 1, 3, 4},
    {SETTING(password_days), 0, 90, 3650},
    {SETTING(attempts), 3, 5, 20},
    {SETTING(lock_seconds), 1, 900, 3600},
    {SETTING(idle_seconds), 1, 1800, 86400},
    {SETTING(session_seconds), 1, 43200, 604800},
    {SETTING(first_password_seconds), 1, 2592000, 31536000},
};

struct policy policy_of_json(const json_t *document)
{
    struct policy policy = {0};
    for (const struct setting *at = settings; at < settings + COUNT_OF(settings); at++) {
        const json_t *value = json_object_get(document, at->name);
        *(int64_t *)((char *)&policy + at->offset) =
            json_is_integer(value) ? json_integer_value(value) : at->usual;
    }
    words_find(POLICY_FACTOR_NAMES, json_bytes(json_object_get(document, "second_factor")),
               &policy.second_factor);
    return policy;
}

json_t *policy_to_json(const struct policy *policy)
{
    json_t *document = json_object();
    for (const struct setting *at = settings; at < settings + COUNT_OF(settings); at++)
        json_object_set_new(document, at->name,
                            json_integer(*(const int64_t *)((const char *)policy + at->offset)));
    const char *names = POLICY_FACTOR_NAMES;
    struct bytes name = BYTES_NONE;
    for (unsigned i = 0; i <= policy->second_factor; i++)
        words_next(&names, &name);
    json_object_set_new(document, "second_factor", json_of_bytes(name));
    return document;
}

enum status policy_check_changes(struct request *request, json_t *body, struct error *err)
{
    for (const struct setting *at = settings; at < settings + COUNT_OF(settings); at++)
        if (member_integer(request, body, at->name, at->least, at->most, &(int64_t){0}, err) !=
            ST_OK)
            return err->status;
    const json_t *factor = json_object_get(body, "second_factor");
    if (factor && !json_is_null(factor) &&
        !words_find(POLICY_FACTOR_NAMES, json_bytes(factor), NULL))
        return request_refuse(request, err, ST_INVALID, "second_factor",
                              "second_factor must be optional, admins or everyone");
    return ST_OK;
}

struct bytes password_normalise(const char *typed, struct arena *arena)
{
    return text_compose(text_narrow(text_trim(bytes_of(typed ? typed : "")), arena), arena);
}

static int count_kinds(struct bytes password)
{
    unsigned kinds = 0;
    for (size_t i = 0; i < password.len; i++) {
        int c = password.data[i];
        kinds |= c > 'z' ? 8 : islower(c) ? 1 : isupper(c) ? 2 : isdigit(c) ? 4 : 8;
    }
    return __builtin_popcount(kinds);
}

static bool is_guessable(struct arena *arena, struct bytes password, const char *username)
{
    const char *text = arena_text(arena, password);
    const char *parts = COMMON_PARTS;
    for (struct bytes part; words_next(&parts, &part);)
        if (strcasestr(text, arena_text(arena, part)))
            return true;
    return strlen(username) > 2 && strcasestr(text, username);
}

enum status policy_check_password(struct request *request, const struct policy *policy,
                                  struct bytes password, const char *username, struct error *err)
{
    size_t length = text_length(password);
    if (length < (size_t)policy->password_length || length > PASSWORD_MAX_LENGTH)
        return request_refuse(request, err, ST_INVALID, "password",
                              "a password must have from %d to %d characters",
                              (int)policy->password_length, PASSWORD_MAX_LENGTH);
    if (count_kinds(password) < policy->password_kinds)
        return request_refuse(
            request, err, ST_INVALID, "password",
            "a password must have %d of these: small letters, capitals, digits and other signs",
            (int)policy->password_kinds);
    if (is_guessable(&request->arena, password, username))
        return request_refuse(request, err, ST_INVALID, "password",
                              "a password must not hold the username, or a part that is easy to "
                              "guess, such as 123456");
    return ST_OK;
}

const char *policy_make_password(const struct policy *policy, const char *username,
                                 struct arena *arena)
{
    static const char *const places[GROUP_LENGTH] = {"ABCDEFGHJKMNPQRSTUVWXYZ",
                                                     "abcdefghjkmnpqrstuvwxyz",
                                                     "abcdefghjkmnpqrstuvwxyz", "23456789", "-"};
    size_t length = (size_t)MAX(policy->password_length, FIRST_PASSWORD_LENGTH);
    char *password = arena_zeroed(arena, length + 1, 1);
    do {
        for (size_t i = 0; i < length; i++) {
            const char *choices = places[i % GROUP_LENGTH];
            password[i] = choices[(vault_random_id() >> 1) % strlen(choices)];
        }
    } while (is_guessable(arena, bytes_of(password), username));
    return password;
}
