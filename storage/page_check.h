/* page_check.h - is a page that came from disk sound? */
#ifndef STORAGE_PAGE_CHECK_H
#define STORAGE_PAGE_CHECK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PAGE_CHECKSUM_BYTES = 8,
    POSTGRES_PAGE_BYTES = 8192,
    POSTGRES_SEGMENT_PAGES = 131072
};

/*
 * `format` holds PP_CHECKSUM, PP_POSTGRES or neither. Returns NULL for a sound page, or else what is wrong
 * with it, as a constant string. Never writes to the page, which is aligned to 64 bytes.
 */
const char *page_check(unsigned format, const void *page, size_t page_bytes, uint64_t block);

bool page_is_all_zeros(const void *page, size_t page_bytes);

/* Puts the PP_CHECKSUM trailer into the page's last bytes. */
void page_seal(void *page, size_t page_bytes, uint64_t block);

#endif
