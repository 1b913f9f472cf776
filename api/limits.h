/* limits.h: how large the budget (base/budget.h) is, from what the machine gives this process. */
#ifndef API_LIMITS_H
#define API_LIMITS_H
#include <stddef.h>

/* Sets the limits of memory and descriptors. Requests get half of the memory that the process may
 * use. The rest is for memtables, and for the system's cache of the shards. */
void limits_follow_machine(void);

/* Shares out the descriptors again, and returns how many of the `wanted` connections there are
 * descriptors for. */
unsigned limits_allow_connections(unsigned wanted);
#endif
