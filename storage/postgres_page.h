/* postgres_page.h - the checks that hold for every page of a PostgreSQL relation, heap or index. */
#ifndef STORAGE_POSTGRES_PAGE_H
#define STORAGE_POSTGRES_PAGE_H

#include <stdint.h>

/* `block` counts from the start of the relation, not of the segment. Never 0. */
uint16_t postgres_page_checksum(const void *page, uint32_t block);

/* NULL, or what is wrong with a page that is not all zeros. */
const char *postgres_page_check(const void *page, uint32_t block);

#endif
