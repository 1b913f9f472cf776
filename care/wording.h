/* wording.h: what reports and lists call their numbers and how they define them, in Chinese and
 * English, from wording.json. Every json_t returned is owned by the caller. */
#ifndef CARE_WORDING_H
#define CARE_WORDING_H
#include "care/rules.h"
#include "schema/dataset.h"

/* One of this folder's JSON files, which are compiled in. */
json_t *care_file(const char *name);

/* The `rules` member of a reply: `labels` and `definitions` by name, and each rule that those
 * definitions cite. It is in English unless `language` is LABELS_ZH. */
json_t *wording_of(const char *report, const struct care_rules *rules, enum labels language);
#endif
