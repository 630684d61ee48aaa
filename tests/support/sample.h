/* sample.h - the files in tests/data, and damage to copies of them. */
#ifndef TESTS_SUPPORT_SAMPLE_H
#define TESTS_SUPPORT_SAMPLE_H

#include "tests/support/harness.h"

/* What tests/contrib/postgres/make-samples.sh puts into tests/data/postgres. */
enum {
    SAMPLE_PAGE_BYTES = 8192,
    SAMPLE_ROWS_PER_PAGE = 58,
    SAMPLE_FROZEN_PAGES = 6,
    SAMPLE_FROZEN_ROWS = 300,
    SAMPLE_MIXED_LIVE = 277,
    SAMPLE_MIXED_DEAD = 30,
    SAMPLE_MIXED_UNDECIDED = 10,
    SAMPLE_NO_CHECKSUMS_ROWS = 100,
    SAMPLE_LONG_SECOND_SEGMENT_ROWS = 42,
};

/* `name` is relative to tests/data. */
void sample_copy(const char *name, const char *to);
void sample_read_page(const char *name, pp_block block, void *page);
void sample_flip_bits(const char *path, pp_block block, size_t byte, unsigned bits);
/* Of a PostgreSQL page. */
void sample_zero_checksum(const char *path, pp_block block);

#endif
