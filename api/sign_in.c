#include "api/sign_in.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/decoder.h"
#include "base/memory.h"
#include "store/peers/peers.h"
#include "store/vault.h"

/* A code in its bytes. The mark is a keyed hash of the rest. */
struct marked {
    uint8_t random[12], mark[4];
};

struct code {
    uint8_t hash[VAULT_HASH_BYTES];
    int64_t expires_ms; /* 0 once it is used. The steady clock would stop while a laptop sleeps */
};

struct sign_in {
    struct store *store;
    pthread_mutex_t lock;
    struct code codes[SIGN_IN_MAX_CODES];
    size_t issued;
};

static enum status keep(void *context, const struct peer_request *request, struct buffer *reply,
                        struct error *err)
{
    struct sign_in *sign_in = context;
    struct code kept = {.expires_ms = clock_now_ms() + SIGN_IN_CODE_SECONDS * INT64_C(1000)};
    struct decoder in = decoder_of(request->body);
    (void)reply, (void)err;
    decode_into(&in, kept.hash, sizeof kept.hash);
    pthread_mutex_lock(&sign_in->lock);
    sign_in->codes[sign_in->issued++ % SIGN_IN_MAX_CODES] = kept;
    pthread_mutex_unlock(&sign_in->lock);
    return ST_OK;
}

/* The hash is keyed, so the time that comparing it takes tells a caller nothing. */
static enum status use_up(void *context, const struct peer_request *request, struct buffer *reply,
                          struct error *err)
{
    struct sign_in *sign_in = context;
    (void)err;
    pthread_mutex_lock(&sign_in->lock);
    for (struct code *kept = sign_in->codes; kept < sign_in->codes + SIGN_IN_MAX_CODES; kept++) {
        if (!bytes_equal(KEY_BYTES(&kept->hash), request->body))
            continue;
        if (clock_now_ms() < kept->expires_ms)
            buffer_add_byte(reply, true);
        kept->expires_ms = 0;
    }
    pthread_mutex_unlock(&sign_in->lock);
    return ST_OK;
}

struct sign_in *sign_in_new(struct store *store)
{
    struct sign_in *sign_in = mem_alloc(sizeof *sign_in);
    *sign_in = (struct sign_in){.store = store, .lock = PTHREAD_MUTEX_INITIALIZER};
    peers_serve(store, CALL_KEEP_CODE, keep, sign_in);
    peers_serve(store, CALL_REDEEM_CODE, use_up, sign_in);
    return sign_in;
}

void sign_in_free(struct sign_in *sign_in)
{
    free(sign_in);
}

static struct marked with_mark(struct sign_in *sign_in, struct marked code)
{
    vault_hash(store_vault(sign_in->store), HASH_SIGN_IN, KEY_BYTES(&code.random), code.mark,
               sizeof code.mark);
    return code;
}

enum status sign_in_issue(struct sign_in *sign_in, char code[SIGN_IN_CODE_SIZE], struct error *err)
{
    struct marked made = {0};
    vault_random(made.random, sizeof made.random);
    made = with_mark(sign_in, made);
    hex_encode(code, KEY_BYTES(&made));
    code[SIGN_IN_CODE_SIZE - 1] = '\0';

    uint8_t hash[VAULT_HASH_BYTES];
    vault_hash(store_vault(sign_in->store), HASH_TOKEN, bytes_of(code), hash, sizeof hash);
    struct peer_call call = {
        .procedure = CALL_KEEP_CODE, .home = HOME_CATALOGUE, .body = KEY_BYTES(&hash)};
    enum status st = peers_call(sign_in->store, &call, 1, err);
    buffer_free(&call.reply);
    return st;
}

static enum status refuse(struct error *err)
{
    error_set(err, ST_UNAUTHORIZED, "the link has been used, or has expired");
    return error_hint(err, "suifang console prints a new one.");
}

enum status sign_in_screen(struct sign_in *sign_in, struct bytes code, struct error *err)
{
    struct marked given;
    if (!hex_decode((uint8_t *)&given, sizeof given, code))
        return refuse(err);
    struct marked right = with_mark(sign_in, given);
    return bytes_equal(KEY_BYTES(&given), KEY_BYTES(&right)) ? ST_OK : refuse(err);
}

enum status sign_in_redeem(struct sign_in *sign_in, struct bytes code, struct error *err)
{
    uint8_t hash[VAULT_HASH_BYTES];
    vault_hash(store_vault(sign_in->store), HASH_TOKEN, code, hash, sizeof hash);
    struct peer_call call = {.procedure = CALL_REDEEM_CODE, .body = KEY_BYTES(&hash)};
    struct peer_calls calls = peers_calls_to_all(sign_in->store, &call);
    enum status st = peers_call(sign_in->store, calls.each, calls.count, err);
    bool is_good = false;
    for (size_t i = 0; i < calls.count; i++)
        is_good |= calls.each[i].result.status == ST_OK && calls.each[i].reply.len;
    peer_calls_free(&calls);
    if (is_good)
        return ST_OK;
    return st == ST_OK ? refuse(err) : st;
}
