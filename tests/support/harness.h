/*
 * harness.h - what every test program shares. Each test_*.c is a program that defines test_suite().
 * A test runs in a process group and a directory of its own, which is its working directory and
 * PINPOOL_DIR. Both are removed afterwards.
 */
#ifndef TESTS_SUPPORT_HARNESS_H
#define TESTS_SUPPORT_HARNESS_H

#include "pinpool.h"

#include <check.h>
#include <errno.h>

Suite *test_suite(void);
/* Adds a case with the fixture above. Its time limit only ends a hang. */
TCase *test_case(Suite *suite, const char *name);

/* For a test that stops or kills a waker for good. False, with a note, in a build with NETS=0. */
bool test_has_nets(void);

const char *test_dir(void);
/* Absolute paths in the source tree and the build tree. The caller need not free them. */
const char *source_path(const char *relative);
const char *build_path(const char *relative);
/* PINPOOL_TEST_SEED if it is set, or else `fallback`. */
uint64_t test_seed(uint64_t fallback);
uint64_t test_random(uint64_t *state);

#define assert_ok(call)                                                                                      \
    do {                                                                                                     \
        long long status_ = (call);                                                                          \
        ck_assert_msg(status_ == 0, "%s gave %lld: %s", #call, status_, pp_errmsg());                        \
    } while (0)

/* The call gives -code, and pp_errmsg() contains `text`. */
#define assert_fails(call, code, text) assert_failure(#call, (call), (code), (text), __FILE__, __LINE__)
void assert_failure(const char *call, long long status, int code, const char *text, const char *file,
                    int line);

/* ---- A pool in test_dir(), whose launcher is a child of the test ---- */

#define SETTINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

pid_t pool_start(const char *const settings[]); /* returns the launcher's pid */
void pool_stop(void);                           /* asserts a clean stop */
pp_backend *pool_attach(void);
uint64_t pool_stat(const char *name); /* takes no slot */
void pool_await_stat(const char *name, uint64_t value);
void pool_assert_sound(void); /* `pinpool check` */
void pool_assert_idle(void);  /* sound, and every pin and I/O comes to an end */

/* Loop tests over IO_MODES: each method, buffered and direct. A mode that cannot work here is skipped. */
enum {
    IO_MODES = 6
};
struct io_mode {
    const char *method; /* "io_method=..." */
    const char *direct; /* "io_direct=..." */
};
bool io_mode_get(int index, struct io_mode *mode);

/* ---- Children. check misses an assertion that fails in one, so always child_join() ---- */

pid_t child_start(int (*fn)(void *arg), void *arg); /* exits with fn's result */
void child_join(pid_t child);                       /* asserts that it exited with 0 */
void child_kill(pid_t child);                       /* SIGKILL, and reaps it */
void children_kill_all(void);                       /* and theirs, if this process is a subreaper */
void *shared_alloc(size_t bytes);                   /* zeroed, and shared with children */
/* One step of waiting for a condition: `while (!condition) test_pause();` */
void test_pause(void);
/* Its letter in /proc/PID/stat, or 'X' if there is no such process. */
char process_state(pid_t pid);

void write_text(const char *path, const char *text);

/* ---- Files of pages that name their block in every word ---- */

void pattern_fill(void *page, size_t page_bytes, pp_block block);
bool pattern_matches(const void *page, size_t page_bytes, pp_block block);
void pattern_file(const char *path, size_t page_bytes, pp_block first, pp_block count);

#endif
