/* Counts allocations by the library that asks, so that a test can fail the rare ones too. */
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "tests/faults/shim.h"

static bool is_refused(void *caller)
{
    struct dl_find_object found;
    if (!control || _dl_find_object(caller, &found) != 0)
        return false;
    const char *slash = strrchr(found.dlfo_link_map->l_name, '/');
    if (!control_fails(slash ? slash + 1 : "suifang"))
        return false;
    errno = ENOMEM;
    return true;
}

#define REFUSED is_refused(__builtin_return_address(0))

void *malloc(size_t size)
{
    return REFUSED ? NULL : REAL(malloc)(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return REFUSED ? NULL : REAL(calloc)(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return REFUSED ? NULL : REAL(realloc)(ptr, size);
}

void *reallocarray(void *ptr, size_t nmemb, size_t size)
{
    return REFUSED ? NULL : REAL(reallocarray)(ptr, nmemb, size);
}
