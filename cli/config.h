/* config.h: the config file, whose settings are the options of serve and the common ones. */
#ifndef CLI_CONFIG_H
#define CLI_CONFIG_H
#include "cli/command.h"

/* Where an installed program looks: /etc/suifang/suifang.conf for /usr/bin/suifang, and under
 * PREFIX/etc for PREFIX/bin. NULL if no file is there, or if the program is not installed, so that
 * a build in a checkout never touches a service's data. Held by the arena. */
const char *config_installed_path(struct arena *arena);

/* Reads the settings, which `arena` holds. A flag that is off is left out, and a relative path is
 * taken from the file's folder. An error names the line, and never quotes a value. */
MUST_CHECK enum status config_read(const char *path, struct arena *arena,
                                   struct given_option **settings, size_t *count,
                                   struct error *err);
#endif
