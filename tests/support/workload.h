/*
 * workload.h - a random mix of every way to use a page, for backends that contend.
 *
 * An edit adds one to the upper half of each word of a page. So a page is whole if all its words exceed the
 * pattern by the same amount, and those amounts add up to the edits that were committed.
 */
#ifndef TESTS_SUPPORT_WORKLOAD_H
#define TESTS_SUPPORT_WORKLOAD_H

#include "tests/support/reader.h"

struct workload {
    struct reader reader;
    pp_block blocks; /* it uses those below this */
    uint64_t seed;
    uint64_t edits; /* committed so far */
};

/* Pins one page at a time, apart from look-ahead and what pp_pread takes while there is room. */
void workload_run(struct workload *workload, int steps);
/* The edits that those pages show. */
uint64_t workload_count_edits(struct reader reader, pp_block blocks);

#endif
