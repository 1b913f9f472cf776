#include "api/authors.h"

#include "api/tokens.h"
#include "store/catalogue.h"

const char *author_number(struct request *request, uint32_t author)
{
    return author == AUTHOR_LOCAL ? "local" : arena_printf(&request->arena, "token %u", author);
}

const char *author_name(struct request *request, uint32_t author)
{
    if (author == AUTHOR_LOCAL)
        return author_number(request, author);
    json_t *token = NULL;
    struct error ignored;
    const char *name = NULL;
    if (!scope_is_anonymous(&request->scope) &&
        catalogue_get(request->db->store, TOKEN_KIND, CATALOGUE_NUMBER(author), &token, &ignored) ==
            ST_OK)
        name = json_string_value(json_object_get(token, "name"));
    const char *text = name ? arena_printf(&request->arena, "token %u (%s)", author, name)
                            : author_number(request, author);
    json_decref(token);
    return text;
}
