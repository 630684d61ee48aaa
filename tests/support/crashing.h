/* crashing.h - a small pool with logged files, which a test crashes and starts again. */
#ifndef TESTS_SUPPORT_CRASHING_H
#define TESTS_SUPPORT_CRASHING_H

#include "tests/support/writing.h"

#include "tests/support/deaths.h"

/* The test's own. Each start attaches anew. */
extern pp_backend *backend;

/* `settings` are as for small_pool_start(), and are copied for crash_and_recover(). */
void logged_pool_start(const char *const settings[]);
void logged_pool_end(void);

/* Kills all of the pool's processes, none of which sees another go, and detaches. */
void crash(void);
/* With the same settings. */
void crash_and_recover(void);
void await_crash_and_recover(void);

/* Creates it if need be. */
pp_file *open_logged(const char *path, unsigned flags);
/* What the log's files take on disk. */
uint64_t log_bytes(void);
struct wal_state *log_state(void);

#endif
