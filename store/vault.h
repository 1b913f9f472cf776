/* vault.h: keyed hashes and sealing, under keys derived from the store's secret.
 * Threads: any; each keeps contexts of its own, which end with it or the vault. */
#ifndef STORE_VAULT_H
#define STORE_VAULT_H
#include "base/buffer.h"
#include "base/error.h"

enum { VAULT_SECRET_BYTES = 32, VAULT_HASH_BYTES = 32, VAULT_SEAL_OVERHEAD = 28 };

/* Hashes made for different purposes are unrelated. The numbers are part of the format. */
enum hash_purpose {
    HASH_KEY_CHECK = 1,
    HASH_PATIENT,
    HASH_HOSPITAL,
    HASH_INDEX_TERM,
    HASH_TOKEN,
    HASH_AUDIT,
    HASH_FHIR_NAME,
    HASH_STREAM_KEY,
    HASH_NEXT_STREAM_KEY,
    HASH_NODES_KEY,
    HASH_SIGN_IN,
    HASH_NAME_HANDLE,
    HASH_DETAILS,
};

/* Call it before anything else uses OpenSSL, which then frees nothing at exit. The NATS client
 * frees one of its tables there too, and whichever came second would crash. */
void vault_skip_exit_cleanup(void);

struct vault *vault_new(const uint8_t secret[VAULT_SECRET_BYTES]);
/* Its secret comes from scrypt, with N = 2 to the power `cost`. */
struct vault *vault_of_passphrase(struct bytes passphrase, struct bytes salt, unsigned cost);
/* Its secret is a hash of `text` under the parent's. */
struct vault *vault_derive(struct vault *parent, enum hash_purpose purpose, struct bytes text);
void vault_free(struct vault *vault);

struct bytes vault_secret(const struct vault *vault); /* borrowed */

/* HMAC-SHA-256, cut to `size` bytes. */
void vault_hash(struct vault *vault, enum hash_purpose purpose, struct bytes text, uint8_t *out,
                size_t size);

/* Appends `plain` under AES-256-GCM. `context` is not stored, and must be the same to unseal:
 * pass what the value belongs to, so that it cannot be put in another's place. */
void vault_seal(struct vault *vault, struct bytes context, struct bytes plain, struct buffer *out);

/* Writes the `sealed.len` - VAULT_SEAL_OVERHEAD plain bytes to `out`, which must have room for
 * `sealed.len`, and points `plain` at them. ST_DAMAGED if anything was altered. */
MUST_CHECK enum status vault_unseal(struct vault *vault, struct bytes context, struct bytes sealed,
                                    uint8_t *out, struct bytes *plain, struct error *err);

void vault_random(uint8_t *out, size_t size);
uint64_t vault_random_id(void); /* never 0 */
#endif
