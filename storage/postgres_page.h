/* postgres_page.h - the checks that hold for every page of a PostgreSQL relation, heap or index. */
#ifndef STORAGE_POSTGRES_PAGE_H
#define STORAGE_POSTGRES_PAGE_H

#include <stdbool.h>
#include <stdint.h>

/* `block` counts from the start of the relation, not of the segment. Never 0. */
uint16_t postgres_page_checksum(const void *page, uint32_t block);
uint16_t postgres_page_stored_checksum(const void *page);
/* By its header alone. Such a page has no checksum, and ought to be all zeros. */
bool postgres_page_is_unused(const void *page);

/* NULL, or what is wrong with a page that is not all zeros, leaving its checksum aside. */
const char *postgres_page_check_header(const void *page);
/* The same, and its checksum too, unless that is 0 as in a cluster without them. */
const char *postgres_page_check(const void *page, uint32_t block);

#endif
