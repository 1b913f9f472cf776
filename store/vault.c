#include "store/vault.h"

/* For SHA256_CTX, which OpenSSL 3 keeps but deprecates: see struct vault. */
#define OPENSSL_API_COMPAT 10101

#include <assert.h>
#include <limits.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/log.h"
#include "base/memory.h"

enum { KEY_SIZE = 32, NONCE_BYTES = 12, TAG_BYTES = 16 };
_Static_assert(NONCE_BYTES + TAG_BYTES == VAULT_SEAL_OVERHEAD, "nonce, ciphertext, tag");

struct vault {
    uint8_t secret[VAULT_SECRET_BYTES], seal_key[KEY_SIZE];
    /* HMAC's two hashes, each having taken its padded key. Copying these costs a third of what
     * restarting an EVP_MAC does, which allocates, and an import does it for every row. */
    SHA256_CTX inner, outer;
    pthread_key_t contexts;
};

/* Keying a context costs several times what using it does, so each thread keeps its own. */
struct cipher_contexts {
    LIST_ENTRY(cipher_contexts) link;
    const struct vault *vault;
    pthread_t thread;
    EVP_CIPHER_CTX *sealer, *opener;
    /* Counts up from a random start, so that a restored backup cannot rewind it. */
    uint8_t nonce[NONCE_BYTES];
};

/* With valid arguments these calls fail only when memory or entropy runs out. */
static void require(bool succeeded)
{
    if (!succeeded) {
        log_message(LOG_ERROR, "the cryptographic library failed; stopping");
        _Exit(EXIT_FAILURE);
    }
}

/* Every vault's contexts on every thread, since either may end first. */
static LIST_HEAD(, cipher_contexts) all_contexts;
static pthread_mutex_t all_contexts_lock = PTHREAD_MUTEX_INITIALIZER;

/* Frees those of `vault`, or else the calling thread's `own` if they are still there. */
static void free_contexts(const struct vault *vault, const struct cipher_contexts *own)
{
    pthread_mutex_lock(&all_contexts_lock);
    for (struct cipher_contexts *next = LIST_FIRST(&all_contexts); next;) {
        struct cipher_contexts *contexts = next;
        next = LIST_NEXT(contexts, link);
        if (contexts->vault != vault &&
            !(contexts == own && pthread_equal(contexts->thread, pthread_self())))
            continue;
        LIST_REMOVE(contexts, link);
        EVP_CIPHER_CTX_free(contexts->sealer);
        EVP_CIPHER_CTX_free(contexts->opener);
        free(contexts);
    }
    pthread_mutex_unlock(&all_contexts_lock);
}

static void at_thread_end(void *own)
{
    free_contexts(NULL, own);
}

static struct cipher_contexts *contexts_of(struct vault *vault)
{
    struct cipher_contexts *contexts = pthread_getspecific(vault->contexts);
    if (contexts)
        return contexts;
    contexts = mem_alloc(sizeof *contexts);
    contexts->sealer = mem_checked(EVP_CIPHER_CTX_new());
    contexts->opener = mem_checked(EVP_CIPHER_CTX_new());
    require(EVP_EncryptInit_ex2(contexts->sealer, EVP_aes_256_gcm(), vault->seal_key, NULL, NULL));
    require(EVP_DecryptInit_ex2(contexts->opener, EVP_aes_256_gcm(), vault->seal_key, NULL, NULL));
    vault_random(contexts->nonce, NONCE_BYTES);
    require(pthread_setspecific(vault->contexts, contexts) == 0);
    contexts->vault = vault;
    contexts->thread = pthread_self();
    pthread_mutex_lock(&all_contexts_lock);
    LIST_INSERT_HEAD(&all_contexts, contexts, link);
    pthread_mutex_unlock(&all_contexts_lock);
    return contexts;
}

static void derive(const uint8_t *secret, const char *use, uint8_t key[KEY_SIZE])
{
    require(HMAC(EVP_sha256(), secret, VAULT_SECRET_BYTES, (const uint8_t *)use, strlen(use), key,
                 NULL));
}

static void start_hmac(SHA256_CTX *hash, const uint8_t key[KEY_SIZE], uint8_t pad)
{
    uint8_t block[SHA256_CBLOCK];
    for (size_t i = 0; i < sizeof block; i++)
        block[i] = pad ^ (i < KEY_SIZE ? key[i] : 0);
    require(SHA256_Init(hash) && SHA256_Update(hash, block, sizeof block));
    OPENSSL_cleanse(block, sizeof block);
}

struct vault *vault_new(const uint8_t secret[VAULT_SECRET_BYTES])
{
    struct vault *vault = mem_alloc(sizeof *vault);
    memcpy(vault->secret, secret, VAULT_SECRET_BYTES);
    uint8_t hash_key[KEY_SIZE];
    derive(secret, "suifang hash", hash_key);
    start_hmac(&vault->inner, hash_key, 0x36);
    start_hmac(&vault->outer, hash_key, 0x5c);
    OPENSSL_cleanse(hash_key, sizeof hash_key);
    derive(secret, "suifang seal", vault->seal_key);
    require(pthread_key_create(&vault->contexts, at_thread_end) == 0);
    return vault;
}

struct vault *vault_of_passphrase(struct bytes passphrase, struct bytes salt, unsigned cost)
{
    enum { BLOCK_FACTOR = 8 };
    uint8_t secret[VAULT_SECRET_BYTES];
    /* It takes 128 MiB that no allowance counts, so only one runs at a time. */
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_at_a_time);
    require(EVP_PBE_scrypt((const char *)passphrase.data, passphrase.len, salt.data, salt.len,
                           (uint64_t)1 << cost, BLOCK_FACTOR, 1, 2 * GIB, secret, sizeof secret));
    pthread_mutex_unlock(&one_at_a_time);
    struct vault *vault = vault_new(secret);
    OPENSSL_cleanse(secret, sizeof secret);
    return vault;
}

struct bytes vault_secret(const struct vault *vault)
{
    return bytes_at(vault->secret, sizeof vault->secret);
}

void vault_free(struct vault *vault)
{
    if (!vault)
        return;
    pthread_key_delete(vault->contexts);
    free_contexts(vault, NULL);
    OPENSSL_cleanse(vault, sizeof *vault);
    free(vault);
}

void vault_hash(struct vault *vault, enum hash_purpose purpose, struct bytes text, uint8_t *out,
                size_t size)
{
    assert(size <= VAULT_HASH_BYTES);
    uint8_t label = (uint8_t)purpose;
    uint8_t hash[VAULT_HASH_BYTES];
    SHA256_CTX inner = vault->inner;
    SHA256_CTX outer = vault->outer;
    require(SHA256_Update(&inner, &label, 1) && SHA256_Update(&inner, text.data, text.len) &&
            SHA256_Final(hash, &inner) && SHA256_Update(&outer, hash, sizeof hash) &&
            SHA256_Final(hash, &outer));
    memcpy(out, hash, size);
}

/* Runs the cipher, in the direction that it was keyed for, up to its final step. */
static void run_cipher(EVP_CIPHER_CTX *cipher, const uint8_t *nonce, struct bytes context,
                       struct bytes in, uint8_t *out)
{
    assert(in.len <= INT_MAX && context.len <= INT_MAX);
    int len = 0;
    require(EVP_CipherInit_ex2(cipher, NULL, NULL, nonce, -1, NULL));
    require(!context.len || EVP_CipherUpdate(cipher, NULL, &len, context.data, (int)context.len));
    require(!in.len || EVP_CipherUpdate(cipher, out, &len, in.data, (int)in.len));
}

void vault_seal(struct vault *vault, struct bytes context, struct bytes plain, struct buffer *out)
{
    struct cipher_contexts *contexts = contexts_of(vault);
    uint8_t *counter = contexts->nonce + NONCE_BYTES - sizeof(uint64_t);
    be_put(counter, be_get(counter, sizeof(uint64_t)) + 1, sizeof(uint64_t));

    uint8_t *nonce = buffer_extend(out, plain.len + VAULT_SEAL_OVERHEAD);
    uint8_t *text = bytes_put(nonce, bytes_at(contexts->nonce, NONCE_BYTES));
    uint8_t *tag = text + plain.len;
    int len = 0;
    run_cipher(contexts->sealer, nonce, context, plain, text);
    require(EVP_EncryptFinal_ex(contexts->sealer, tag, &len) &&
            EVP_CIPHER_CTX_ctrl(contexts->sealer, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, tag));
}

OUT_OF_LINE enum status vault_unseal(struct vault *vault, struct bytes context, struct bytes sealed,
                                     uint8_t *out, struct bytes *plain, struct error *err)
{
    if (sealed.len < VAULT_SEAL_OVERHEAD)
        return error_set(err, ST_DAMAGED, "a sealed value is cut short");
    EVP_CIPHER_CTX *opener = contexts_of(vault)->opener;
    struct bytes text = {sealed.data + NONCE_BYTES, sealed.len - VAULT_SEAL_OVERHEAD};
    uint8_t tag[TAG_BYTES];
    memcpy(tag, text.data + text.len, TAG_BYTES);
    int len = 0;
    run_cipher(opener, sealed.data, context, text, out);
    /* EVP_CIPHER_CTX_ctrl would do this too, but add half to the time of a short value. */
    OSSL_PARAM expected[] = {OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, TAG_BYTES),
                             OSSL_PARAM_END};
    require(EVP_CIPHER_CTX_set_params(opener, expected));
    if (EVP_DecryptFinal_ex(opener, out + text.len, &len) != 1)
        return error_set(err, ST_DAMAGED, "a sealed value is damaged");
    *plain = bytes_at(out, text.len);
    return ST_OK;
}

void vault_random(uint8_t *out, size_t size)
{
    require(RAND_bytes_ex(NULL, out, size, 0) == 1);
}

uint64_t vault_random_id(void)
{
    uint64_t id = 0;
    vault_random((uint8_t *)&id, sizeof id);
    return id | 1;
}

struct vault *vault_derive(struct vault *parent, enum hash_purpose purpose, struct bytes text)
{
    uint8_t secret[VAULT_SECRET_BYTES];
    vault_hash(parent, purpose, text, secret, sizeof secret);
    struct vault *vault = vault_new(secret);
    explicit_bzero(secret, sizeof secret);
    return vault;
}

void vault_skip_exit_cleanup(void)
{
    require(OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL) == 1);
}
