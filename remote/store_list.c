/* store_list.c - lists a folder of the store, page by page. */
#include "remote/store.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_PAGE = 4 << 20,
    TOKEN_BYTES = 1024,
    QUERY_BYTES = 6144,
    LONGEST_KEY_IN_XML = 8192
};

/* A name that is too long is not one of ours. */
static int
visit_entry(const char *entry, const char *end, store_visit_fn *visit, void *arg)
{
    char key[LONGEST_KEY_IN_XML];
    char size[32];
    char modified[64];
    struct tm parts = {0};

    if (!store_xml_text(entry, end, "Key", key, sizeof key) ||
        !store_xml_text(entry, end, "Size", size, sizeof size) ||
        !store_xml_text(entry, end, "LastModified", modified, sizeof modified) ||
        !strptime(modified, "%Y-%m-%dT%H:%M:%S", &parts))
        return fail(EBADMSG, "the store's listing has an entry without a key, a size or a time");

    const char *name = strrchr(key, '/') ? strrchr(key, '/') + 1 : key;

    if (!*name || strlen(name) >= STORE_KEY_BYTES / 2)
        return 0;
    return visit(arg, name, strtoull(size, NULL, 10), timegm(&parts));
}

/* Leaves the token for the next page, which is empty after the last. */
static int
visit_page(const char *xml, size_t bytes, char token[TOKEN_BYTES], store_visit_fn *visit, void *arg)
{
    char truncated[8];
    char before[TOKEN_BYTES];
    int status = 0;

    memcpy(before, token, sizeof before);
    *token = '\0';
    if (!xml || !store_xml_text(xml, xml + bytes, "IsTruncated", truncated, sizeof truncated) ||
        (strcmp(truncated, "true") == 0 &&
         (!store_xml_text(xml, xml + bytes, "NextContinuationToken", token, TOKEN_BYTES) ||
          strcmp(token, before) == 0)))
        return fail(EBADMSG, "the store's answer is not a listing that can be followed to its end");
    for (const char *end;
         status == 0 && (xml = strstr(xml, "<Contents>")) && (end = strstr(xml, "</Contents>")); xml = end)
        status = visit_entry(xml, end, visit, arg);
    return status;
}

/* libcurl 7 signs a query as it stands, so its names must be in order and its values encoded. */
static void
format_query(const struct store *self, const char *folder, const char *token, char query[QUERY_BYTES])
{
    (void) snprintf(query, QUERY_BYTES, "%s", *token ? "continuation-token=" : "");
    store_append_encoded(query, QUERY_BYTES, token, "");
    store_append_encoded(query, QUERY_BYTES, &"&delimiter=/&list-type=2&max-keys=1000&prefix="[!*token],
                         "&=");
    store_append_encoded(query, QUERY_BYTES, self->address.prefix, "");
    store_append_encoded(query, QUERY_BYTES, folder, "");
}

int
store_list(struct store *self, const char *folder, uint64_t patience_ms, store_visit_fn *visit, void *arg)
{
    char token[TOKEN_BYTES] = "";
    char query[QUERY_BYTES];
    int status;

    do {
        struct store_request request = {.verb = STORE_LIST,
                                        .length = LARGEST_PAGE,
                                        .deadline = clock_after_ms(patience_ms),
                                        .query = query};

        (void) snprintf(request.key, sizeof request.key, "%s", folder);
        format_query(self, folder, token, query);
        if ((status = store_do(self, &request)) == 0)
            status = visit_page(request.into, request.bytes, token, visit, arg);
        free(request.into);
    } while (status == 0 && *token);
    return status;
}
