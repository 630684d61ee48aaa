/* small_pool.h - the settings of a pool that starts fast and is soon full, and the numbers that follow. */
#ifndef TESTS_SUPPORT_SMALL_POOL_H
#define TESTS_SUPPORT_SMALL_POOL_H

#include "tests/support/harness.h"

enum {
    SMALL_PAGE = 4096,
    SMALL_POOL_PAGES = 16,
    SMALL_BACKENDS = 8
};

#define SMALL_SIZES "page_size=4kB", "shared_buffers=16", "max_backends=8", "huge_pages=off"
/* Later settings win. */
#define SMALL_POOL(...) SETTINGS(SMALL_SIZES, "io_workers=1", "io_method=sync", __VA_ARGS__)

#endif
