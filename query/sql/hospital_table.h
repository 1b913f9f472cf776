/* hospital_table.h: the table `hospitals`, which has a row for each that the caller may see. */
#ifndef QUERY_SQL_HOSPITAL_TABLE_H
#define QUERY_SQL_HOSPITAL_TABLE_H
#include "query/sql/session.h"

#define SQL_HOSPITALS "hospitals"

/* Call it before the items are registered, so that an item of that name keeps its table. */
MUST_CHECK bool sql_hospitals_register(struct sql_session *session);
#endif
