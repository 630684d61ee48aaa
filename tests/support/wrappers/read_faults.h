/*
 * read_faults.h - makes the pool's plain reads slow, short or failing. See wrappers.mk for linking it.
 * The faults are shared with the processes that the test forks later, and so with the pool's workers.
 */
#ifndef TESTS_SUPPORT_WRAPPERS_READ_FAULTS_H
#define TESTS_SUPPORT_WRAPPERS_READ_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

/* Whatever these say, the kernel's cache seems empty: a read that may not wait is refused. */
struct read_faults {
    atomic_int calls;         /* so far, not counting the refused ones */
    atomic_bool hold;         /* a call stays inside until this is false */
    atomic_size_t most_bytes; /* that one call moves, or 0 */
    atomic_long bad_offset;   /* a read stops short of this byte, and one that starts there fails */
    atomic_int failures;      /* that many times more, with EIO */
};

struct read_faults *read_faults_install(void);

#endif
