/* fuzz_heap_page.c - any bytes as a PostgreSQL page: no read leaves the page, and no listed row does. */
#include "contrib/postgres/heap.h"
#include "storage/page_check.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool
is_inside_page(struct heap_item item)
{
    return item.offset + item.length <= HEAP_PAGE_BYTES && item.header_length <= item.length &&
           item.line >= 1 && item.line <= HEAP_MAX_LINES && item.state < HEAP_STATES;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The sanitizer's red zone is smaller than a line pointer's reach, hence is_inside_page() too. */
    _Alignas(64) unsigned char bytes[HEAP_PAGE_BYTES] = {0};
    struct heap_page page;

    memcpy(bytes, data, size < sizeof bytes ? size : sizeof bytes);
    (void) page_check(PP_POSTGRES, bytes, sizeof bytes, 0);

    const char *problem = heap_page_read(bytes, &page);

    if (page.item_count > (problem ? 0 : HEAP_MAX_LINES))
        abort();
    for (unsigned i = 0; i < page.item_count; i++)
        if (!is_inside_page(page.items[i]))
            abort();
    return 0;
}
