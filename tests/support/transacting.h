/*
 * transacting.h - two backends in one process, for tests of what a transaction keeps and shows.
 *
 * `me` runs the transactions. `other` looks on, and gives up on a lock after a millisecond. Both have "data"
 * open, which begins as ORIGINAL and is not cached.
 */
#ifndef TESTS_SUPPORT_TRANSACTING_H
#define TESTS_SUPPORT_TRANSACTING_H

#include "tests/support/writing.h"

#include "tests/support/deaths.h"

#define ORIGINAL "a4096 b4096 c4096 d100"

enum {
    ORIGINAL_BYTES = 3 * PAGE + 100
};

struct side {
    pp_backend *backend;
    pp_file *file;
};

extern struct side me, other;

/* Calls `add_tests` once for each kind of file that transactions are tested on. */
void for_each_kind_of_file(Suite *suite, void (*add_tests)(TCase *tcase));

/* `settings` are as for small_pool_start(). */
void sides_start(const char *const settings[]);
void sides_end(void);
/* Gives "data" other contents. */
void sides_replace_data(const char *runs);

void must_begin(void);
/* pp_append, with no assertion. Returns the offset, or the error. */
int64_t try_append(pp_file *file, size_t length, char letter);
/* Returns what pp_pread does. */
ssize_t try_read(pp_file *file, uint64_t offset, size_t length);
uint64_t size_of(pp_file *file);

/* The lock that `other` runs into: PP_EXCLUSIVE, PP_SHARED or 0. */
unsigned lock_on_page(pp_block block);
unsigned lock_on_end(void);
/* For both backends, and after a flush on disk. */
void assert_everywhere(const char *runs);

#endif
