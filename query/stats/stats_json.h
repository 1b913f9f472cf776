/* stats_json.h: the groups of a finished part, as users see them. */
#ifndef QUERY_STATS_STATS_JSON_H
#define QUERY_STATS_STATS_JSON_H
#include "query/stats/stats_part.h"

/* As stats_render. */
MUST_CHECK enum status stats_json_write(const struct stats_part *part, struct buffer *out,
                                        struct error *err);
#endif
