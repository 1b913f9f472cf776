/* support.h: cmocka, and what most unit tests need beside it. */
#ifndef TESTS_UNIT_SUPPORT_H
#define TESTS_UNIT_SUPPORT_H
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

/* Fails the test with the error's message unless `call` returns ST_OK. */
#define assert_ok(call, err)                           \
    do {                                               \
        if ((call) != ST_OK)                           \
            fail_msg("%s: %s", #call, (err)->message); \
    } while (0)

/* A cmocka setup and teardown pair: `*state` is the path of an empty folder. */
int scratch_folder_new(void **state);
int scratch_folder_free(void **state);
#endif
