/* embedded.h: files compiled into the program by embed_files() in CMakeLists.txt. */
#ifndef BASE_EMBEDDED_H
#define BASE_EMBEDDED_H
#include "base/bytes.h"

/* A table of these ends with a NULL name. */
struct embedded_file {
    const char *name; /* without its folder, unless embedded WITH_FOLDER */
    struct bytes content;
};
#endif
