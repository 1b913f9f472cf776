/* translate.h: messages in Chinese (base/message.h), with a schema's labels. Threads: any. */
#ifndef SCHEMA_TRANSLATE_H
#define SCHEMA_TRANSLATE_H
#include "base/message.h"
#include "schema/dataset.h"

/* They know a group's member as GROUP.MEMBER. */
struct field_labels translate_labels(const struct schema *schema);

/* Translates in place the strings of `json` that `members` names, and changes no other byte. Each
 * word of `members` is PARENT.NAME, where PARENT is the member that holds the object, or its list,
 * and is empty at the top. With no NAME it means the strings of a list. Nothing within a `record`
 * or an `extra` is a message. */
void translate_json(struct buffer *json, const char *members, const struct schema *schema);
#endif
