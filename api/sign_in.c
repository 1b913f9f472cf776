#include "api/sign_in.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "store/vault.h"

struct code {
    uint8_t hash[VAULT_HASH_BYTES];
    int64_t expires_ms; /* 0 once it is used. The steady clock would stop while a laptop sleeps */
};

struct sign_in {
    struct vault *vault;
    pthread_mutex_t lock;
    struct code codes[SIGN_IN_MAX_CODES];
    size_t issued;
};

struct sign_in *sign_in_new(struct store *store)
{
    struct sign_in *sign_in = mem_alloc(sizeof *sign_in);
    *sign_in = (struct sign_in){.vault = store_vault(store), .lock = PTHREAD_MUTEX_INITIALIZER};
    return sign_in;
}

void sign_in_free(struct sign_in *sign_in)
{
    free(sign_in);
}

void sign_in_issue(struct sign_in *sign_in, char code[SIGN_IN_CODE_SIZE])
{
    uint8_t random[SIGN_IN_CODE_SIZE / 2];
    vault_random(random, sizeof random);
    hex_encode(code, bytes_at(random, sizeof random));
    code[SIGN_IN_CODE_SIZE - 1] = '\0';

    struct code kept = {.expires_ms = clock_now_ms() + SIGN_IN_CODE_SECONDS * INT64_C(1000)};
    vault_hash(sign_in->vault, HASH_TOKEN, bytes_of(code), kept.hash, sizeof kept.hash);
    pthread_mutex_lock(&sign_in->lock);
    sign_in->codes[sign_in->issued++ % SIGN_IN_MAX_CODES] = kept;
    pthread_mutex_unlock(&sign_in->lock);
}

bool sign_in_redeem(struct sign_in *sign_in, struct bytes code)
{
    /* The hash is keyed, so the time that comparing it takes tells a caller nothing. */
    uint8_t hash[VAULT_HASH_BYTES];
    vault_hash(sign_in->vault, HASH_TOKEN, code, hash, sizeof hash);
    bool good = false;
    pthread_mutex_lock(&sign_in->lock);
    for (size_t i = 0; i < SIGN_IN_MAX_CODES; i++) {
        struct code *kept = &sign_in->codes[i];
        if (memcmp(kept->hash, hash, sizeof hash) != 0)
            continue;
        good = clock_now_ms() < kept->expires_ms;
        kept->expires_ms = 0;
    }
    pthread_mutex_unlock(&sign_in->lock);
    return good;
}
