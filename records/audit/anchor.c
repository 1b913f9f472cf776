#include "records/audit/anchor.h"

#include "schema/json.h"
#include "store/catalogue.h"

#define ANCHOR_NAME bytes_of("head")

enum status audit_read_anchor(struct store *store, struct audit_head *anchor, struct error *err)
{
    json_t *document = NULL;
    *anchor = (struct audit_head){0};
    enum status st = catalogue_get(store, NOTES_KIND, ANCHOR_NAME, &document, err);
    if (st == ST_OK && !audit_head_read(json_bytes(json_object_get(document, "head")), anchor))
        st = error_set(err, ST_DAMAGED, "the audit trail's head is malformed");
    json_decref(document);
    return st == ST_NOT_FOUND ? ST_OK : st;
}

enum status audit_decide_anchor(void *head, struct txn *txn, struct error *err)
{
    struct buffer text = {0};
    (void)err;
    audit_head_write(head, &text);
    json_t *document = json_pack("{ss}", "head", buffer_text(&text));
    catalogue_put(txn, NOTES_KIND, ANCHOR_NAME, document);
    json_decref(document);
    buffer_free(&text);
    return ST_OK;
}

struct audit_head audit_find_head(struct iter *trail, const struct audit_head *anchor)
{
    struct key key;
    struct audit_link last;
    iter_seek_before(trail, audit_link_key(&key, AUDIT_POSITION_MAX));
    return audit_link_at(trail, &last) && last.head.position > anchor->position ? last.head
                                                                                : *anchor;
}
