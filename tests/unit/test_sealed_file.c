#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "store/files/sealed_file.h"
#include "tests/unit/support.h"

enum { CHUNK = SEALED_CHUNK_BYTES, STORED = CHUNK + VAULT_SEAL_OVERHEAD, HEADER = 21 };

static const uint8_t secret[VAULT_SECRET_BYTES] = {1};
static uint8_t content[4 * CHUNK];

static size_t draw(size_t below)
{
    return (size_t)random() % below;
}

/* Returns a descriptor of a finished file that holds `size` bytes of `content`. */
static int write_file(struct vault *vault, const char *folder, size_t size)
{
    struct error err = {0};
    struct sealed_file *file = NULL;
    int fd = -1;
    assert_ok(file_open_scratch(folder, &fd, &err), &err);
    assert_ok(sealed_file_create(vault, dup(fd), bytes_of("label"), &file, &err), &err);
    for (size_t done = 0, step = 0; done < size; done += step) {
        step = 1 + draw(size - done);
        assert_ok(sealed_file_append(file, bytes_at(content + done, step), &err), &err);
    }
    assert_ok(sealed_file_finish(file, false, &err), &err);
    sealed_file_close(file);
    return fd;
}

static enum status open_file(struct vault *vault, int fd, const char *label,
                             struct sealed_file **file, struct error *err)
{
    struct file_source source;
    assert_ok(file_source_of_fd(fd, &source, err), err);
    return sealed_file_open(vault, source, bytes_of(label), file, err);
}

static void test_any_range_reads_back(void **state)
{
    static const size_t sizes[] = {0, 1, CHUNK - 1, CHUNK, CHUNK + 1, sizeof content};
    struct vault *vault = vault_new(secret);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct error err = {0};
        struct sealed_file *file = NULL;
        int fd = write_file(vault, *state, sizes[i]);
        assert_ok(open_file(vault, fd, "label", &file, &err), &err);
        assert_int_equal(sealed_file_size(file), sizes[i]);
        for (int round = 0; round < 30; round++) {
            size_t offset = round ? draw(sizes[i] + 1) : 0;
            size_t size = round ? draw(sizes[i] - offset + 1) : sizes[i];
            uint8_t *out = mem_alloc(MAX(size, 1));
            assert_ok(sealed_file_read(file, out, size, offset, &err), &err);
            assert_memory_equal(out, content + offset, size);
            free(out);
        }
        sealed_file_close(file);
    }
    vault_free(vault);
}

static void test_tampering_is_damage(void **state)
{
    static const struct {
        const char *why, *label;
        off_t cut_to, copy_from, copy_to;
    } cases[] = {
        {"another file's label", "other", 0, 0, 0},
        {"cut at a chunk's end", "label", HEADER + 2 * STORED, 0, 0},
        {"cut within a chunk", "label", HEADER + STORED + 100, 0, 0},
        {"cut within the header", "label", 3, 0, 0},
        {"a chunk in another's place", "label", 0, HEADER, HEADER + STORED},
    };
    static uint8_t out[sizeof content];
    struct vault *vault = vault_new(secret);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err = {0};
        struct sealed_file *file = NULL;
        int fd = write_file(vault, *state, sizeof content);
        if (cases[i].cut_to)
            assert_int_equal(ftruncate(fd, cases[i].cut_to), 0);
        if (cases[i].copy_to) {
            assert_int_equal(pread(fd, out, STORED, cases[i].copy_from), STORED);
            assert_int_equal(pwrite(fd, out, STORED, cases[i].copy_to), STORED);
        }
        enum status st = open_file(vault, fd, cases[i].label, &file, &err);
        if (st == ST_OK)
            st = sealed_file_read(file, out, sealed_file_size(file), 0, &err);
        if (st != ST_DAMAGED)
            fail_msg("%s: got status %d", cases[i].why, (int)st);
        sealed_file_close(file);
    }
    vault_free(vault);
}

int main(void)
{
    srandom(1);
    for (size_t i = 0; i < sizeof content; i++)
        content[i] = (uint8_t)draw(256);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_range_reads_back),
        cmocka_unit_test(test_tampering_is_damage),
    };
    return cmocka_run_group_tests(tests, scratch_folder_new, scratch_folder_free);
}
