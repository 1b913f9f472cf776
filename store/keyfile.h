/* keyfile.h: the file that holds a store's secret: "suifang-key-1 " and 64 hexadecimal digits. */
#ifndef STORE_KEYFILE_H
#define STORE_KEYFILE_H
#include "store/vault.h"

/* ST_NOT_FOUND if there is no such file. The caller wipes `secret`. */
MUST_CHECK enum status keyfile_read(const char *path, uint8_t secret[VAULT_SECRET_BYTES],
                                    struct error *err);

/* Durable on ST_OK. ST_CONFLICT if the file exists: a key is never replaced. */
MUST_CHECK enum status keyfile_write(const char *path, const uint8_t secret[VAULT_SECRET_BYTES],
                                     struct error *err);
#endif
