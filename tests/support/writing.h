/*
 * writing.h - a small pool, and files whose whole contents fit in one short string.
 *
 * Contents are spelled as runs of one letter, with _ for zeros: "a4096 _10 b1" is a file of 4107 bytes.
 */
#ifndef TESTS_SUPPORT_WRITING_H
#define TESTS_SUPPORT_WRITING_H

#include "tests/support/small_pool.h"

#undef fail /* the core has its own */

enum {
    PAGE = SMALL_PAGE
};

enum {
    SMALL_POOL_SETTINGS = 16 /* the most, with its own */
};

/* 64 pages of PAGE bytes, and segments of 4, unless `settings` says otherwise. It may be NULL. */
pp_backend *small_pool_start(const char *const settings[]);
/* In one of the IO_MODES, or NULL if that is skipped. `setting` may be NULL. */
pp_backend *small_pool_start_in_mode(int index, const char *setting);
/* Detaches, asserts that the pool is sound and holds nothing, and stops it. */
void small_pool_end(pp_backend *backend);
pid_t small_pool_launcher(void);

pp_file *must_open(pp_backend *backend, const char *path, unsigned flags);
/* Makes the file outside the pool, and opens it. */
pp_file *must_make(pp_backend *backend, const char *path, const char *runs);
pp_page must_pin(pp_file *file, pp_block block, unsigned flags);
/* Leaves the edit open. */
void must_edit(pp_page *page, size_t offset, size_t length, char letter);
void must_write(pp_file *file, uint64_t offset, size_t length, char letter);
/* pp_pwrite, with no assertion. Returns 0 or its error. */
int try_write(pp_file *file, uint64_t offset, size_t length, char letter);

/* Each result lasts until the next. */
const char *runs_of(const void *bytes, size_t length);
const char *runs_in_pool(pp_file *file);
const char *runs_on_disk(const char *path); /* "missing" if it is */
#define assert_page(page, runs) ck_assert_str_eq(runs_of((page).data, PAGE), runs)
#define assert_in_pool(file, runs) ck_assert_str_eq(runs_in_pool(file), runs)
#define assert_on_disk(path, runs) ck_assert_str_eq(runs_on_disk(path), runs)

/* Gives the file these contents, behind the pool's back. One that exists keeps its inode. */
void put_on_disk(const char *path, const char *runs);

/* A child that attaches, opens the file, and exits with 0 if `call` returns 0. */
pid_t start_call(int (*call)(pp_file *file), const char *path);

#endif
