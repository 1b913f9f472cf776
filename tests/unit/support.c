#include "tests/unit/support.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"

int scratch_folder_new(void **state)
{
    char *path = mem_printf("%s/suifang-test-XXXXXX", P_tmpdir);
    *state = path;
    return mkdtemp(path) ? 0 : -1;
}

int scratch_folder_free(void **state)
{
    file_remove_tree(*state);
    free(*state);
    return 0;
}
