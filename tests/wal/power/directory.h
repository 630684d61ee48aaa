/* directory.h - what both kinds of power cut do to a directory. */
#ifndef TESTS_WAL_POWER_DIRECTORY_H
#define TESTS_WAL_POWER_DIRECTORY_H

#include "tests/support/harness.h"

#undef fail /* the core has its own */

/* check's own assertions write to a file when they hold, which is too slow for these loops. */
#define insist_on(condition)                                                                                 \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            ck_abort_msg("%s does not hold (errno: %m)", #condition);                                        \
    } while (0)

void directory_empty(int dir_fd);
/* As a start would, but with no pool. NULL, or what went wrong. */
const char *directory_recover(int dir_fd);

#endif
