#include "query/output/page.h"

#include "base/json_text.h"
#include "query/output/cursor.h"

#define USUAL_PAGE_BYTES (24 * KIB) /* room for which saves copying one as it grows */

/* Leaves `next` empty if no row follows the page. */
static enum status write_rows(struct scan *scan, const struct page_options *options,
                              struct buffer *out, struct buffer *next, struct error *err)
{
    for (uint64_t count = 0; count < options->limit; count++) {
        const struct scan_row *row;
        enum status st = scan_next(scan, &row, err);
        if (!row)
            return st;
        scan_render(scan, options->labels, json_put_name(out, NULL));
    }
    buffer_add(next, scan_position(scan));
    enum status st = scan_skip(scan, 1, err);
    if (scan_has_ended(scan))
        next->len = 0;
    return st;
}

static enum status resume(struct scan *scan, struct vault *vault, uint64_t digest,
                          struct bytes cursor, struct error *err)
{
    struct arena arena = {0};
    struct bytes position;
    enum status st = cursor_read(vault, digest, cursor, &arena, &position, err);
    if (st == ST_OK)
        scan_resume(scan, position);
    arena_free(&arena);
    return st;
}

enum status page_write(struct database *db, struct scan *scan, const struct scan_query *query,
                       const struct page_options *options, struct buffer *out, struct error *err)
{
    struct vault *vault = store_vault(db->store);
    uint64_t digest = scan_query_digest(query);
    if ((options->cursor.len && resume(scan, vault, digest, options->cursor, err) != ST_OK) ||
        scan_skip(scan, options->offset, err) != ST_OK)
        return err->status;

    struct buffer next = {0};
    buffer_reserve(out, USUAL_PAGE_BYTES);
    json_put_object(out, NULL);
    json_put_array(out, query->order == SCAN_PATIENTS ? "patients" : "records");
    enum status st = write_rows(scan, options, out, &next, err);
    scan_pause(scan);
    json_end_array(out);
    if (next.len)
        cursor_write(vault, digest, buffer_bytes(&next), json_put_name(out, "next"));
    else
        json_put_null(out, "next");
    buffer_free(&next);

    if (st == ST_OK && options->total) {
        uint64_t total = 0;
        st = scan_count(scan, &total, err);
        json_put_number(out, "total", total);
    }
    if (options->explain)
        scan_explain(scan, json_put_name(out, "plan"));
    json_end_object(out);
    return st;
}
