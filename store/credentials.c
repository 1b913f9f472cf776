#include "store/credentials.h"

#include <liboath/oath.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/clock.h"
#include "store/vault.h"

enum { HASH_VERSION = 1, SCRYPT_N = 1 << 14, SCRYPT_R = 8, SCRYPT_P = 2 };
#define SCRYPT_BYTES ((size_t)128 * SCRYPT_N * SCRYPT_R)

enum { TOTP_KEY_BYTES = 20, TOTP_DIGITS = 6, TOTP_STEP_S = 30, TOTP_STEPS_EITHER_WAY = 1 };

static enum status fill_hash(struct bytes password, struct password_hash *salted, struct error *err)
{
    if (allowance_take(allowance_current(), RESOURCE_MEMORY, SCRYPT_BYTES, err) != ST_OK)
        return err->status;
    int done = EVP_PBE_scrypt((const char *)password.data, password.len, salted->salt,
                              sizeof salted->salt, SCRYPT_N, SCRYPT_R, SCRYPT_P, 2 * SCRYPT_BYTES,
                              salted->hash, sizeof salted->hash);
    allowance_give_back(allowance_current(), RESOURCE_MEMORY, SCRYPT_BYTES);
    return done ? ST_OK : error_set(err, ST_BUSY, "could not find the memory to hash a password");
}

enum status password_hash(struct bytes password, struct password_hash *made, struct error *err)
{
    made->version = HASH_VERSION;
    vault_random(made->salt, sizeof made->salt);
    return fill_hash(password, made, err);
}

enum status password_verify(struct bytes password, const struct password_hash *stored,
                            bool *matches, struct error *err)
{
    struct password_hash given = *stored;
    given.version = HASH_VERSION;
    enum status st = fill_hash(password, &given, err);
    *matches = st == ST_OK && CRYPTO_memcmp(&given, stored, sizeof given) == 0;
    return st;
}

void totp_make_secret(char secret[TOTP_SECRET_SIZE])
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    uint8_t random[TOTP_SECRET_SIZE - 1];
    vault_random(random, sizeof random);
    for (size_t i = 0; i < sizeof random; i++)
        secret[i] = digits[random[i] % (sizeof digits - 1)];
    secret[sizeof random] = '\0';
}

static void start_oath(void)
{
    oath_init();
}

int64_t totp_step_of(struct bytes secret, struct bytes code)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_oath);
    char digits[TOTP_DIGITS + 1] = "";
    if (code.len != TOTP_DIGITS || secret.len != TOTP_SECRET_SIZE - 1)
        return 0;
    bytes_put((uint8_t *)digits, code);
    char *key = NULL;
    size_t key_bytes = 0;
    if (oath_base32_decode((const char *)secret.data, secret.len, &key, &key_bytes) != OATH_OK)
        return 0;
    uint64_t step = 0;
    bool is_good = key_bytes == TOTP_KEY_BYTES &&
                   oath_totp_validate3(key, key_bytes, clock_now_ms() / 1000, TOTP_STEP_S, 0,
                                       TOTP_STEPS_EITHER_WAY, NULL, &step, digits) >= 0;
    OPENSSL_cleanse(key, key_bytes);
    free(key);
    return is_good ? (int64_t)step : 0;
}
