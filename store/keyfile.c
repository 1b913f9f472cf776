#include "store/keyfile.h"

#include <ctype.h>
#include <unistd.h>

#include "base/file.h"

#define FAMILY "suifang-key-"
#define PREFIX FAMILY "1 "

enum status keyfile_read(const char *path, uint8_t secret[VAULT_SECRET_BYTES], struct error *err)
{
    struct buffer file = {0};
    enum status st = file_load(path, KIB, &file, err);
    struct bytes text = buffer_bytes(&file);
    while (text.len && isspace(text.data[text.len - 1]))
        text.len--;
    bool is_ours = bytes_starts_with(text, bytes_of(PREFIX));
    if (st == ST_OK && !is_ours && bytes_starts_with(text, bytes_of(FAMILY)))
        st = error_set(err, ST_NEWER_FORMAT, "cannot read %s: its format is newer than 1", path);
    if (st == ST_OK &&
        !(is_ours && hex_decode(secret, VAULT_SECRET_BYTES, bytes_skip(text, strlen(PREFIX)))))
        st = error_set(err, ST_DAMAGED, "%s is not a suifang key file", path);
    buffer_wipe(&file);
    return st;
}

enum status keyfile_write(const char *path, const uint8_t secret[VAULT_SECRET_BYTES],
                          struct error *err)
{
    if (access(path, F_OK) == 0)
        return error_set(err, ST_CONFLICT, "cannot write a key to %s: the file exists", path);
    struct buffer text = {0};
    buffer_add_text(&text, PREFIX);
    buffer_add_hex(&text, bytes_at(secret, VAULT_SECRET_BYTES));
    buffer_add_byte(&text, '\n');
    enum status st = file_replace(path, buffer_bytes(&text), err);
    buffer_wipe(&text);
    return st;
}
