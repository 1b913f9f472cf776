/* downloads.h: answering with a workbook. */
#ifndef API_ROUTES_DOWNLOADS_H
#define API_ROUTES_DOWNLOADS_H
#include "api/request.h"
#include "query/output/spreadsheet.h"

/* It lasts as long as the request. */
struct spreadsheet *start_spreadsheet(struct request *request);

/* Finishes it and makes it the response, as `stem`.xlsx. */
MUST_CHECK enum status send_spreadsheet(struct request *request, struct spreadsheet *spreadsheet,
                                        const char *stem, struct error *err);
#endif
