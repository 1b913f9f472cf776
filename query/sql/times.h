/* times.h: SQLite's date functions, for times that are written in the store's zone.
 *
 * SQLite takes a time with no offset for UTC. Here it is in the store's zone, as the tables' are.
 * So an instant (a text with an offset, or seconds since 1970) is moved into that zone as it comes
 * in, and seconds since 1970 are moved back as they go out.
 */
#ifndef QUERY_SQL_TIMES_H
#define QUERY_SQL_TIMES_H
#include <sqlite3.h>

/* For sqlite3_create_function, with their names as their data. The first serves date, time,
 * datetime and julianday. */
void sql_call_in_zone(sqlite3_context *call, int count, sqlite3_value **values);
void sql_call_unixepoch(sqlite3_context *call, int count, sqlite3_value **values);
void sql_call_strftime(sqlite3_context *call, int count, sqlite3_value **values);
#endif
