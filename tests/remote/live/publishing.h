/* publishing.h - for tests of a writer, which see the bucket by restoring it. */
#ifndef TESTS_REMOTE_LIVE_PUBLISHING_H
#define TESTS_REMOTE_LIVE_PUBLISHING_H

#include "tests/remote/live/following.h"

#undef fail /* the core has its own */

#include "remote/bucket.h"

/* Into a new directory, whose name it returns. `at` may be NULL. */
const char *restore_at(const char *at);
/* The first word of the file, as the bucket had it then. */
uint64_t restored_word(const char *path, const char *at);
/* The bucket has just the files that the directory has on disk, apart from the pool's own. */
void assert_bucket_is_like(const char *dir);
/* What all the objects under the test's prefix take. */
uint64_t bucket_bytes(void);
struct bucket_head bucket_head_now(void);

/* Changes all BULK_BYTES of the logged file "bulk". */
#define BULK_BYTES (4 << 20)
void write_bulk(pp_backend *writer);

bool log_has(const char *dir, const char *text);
void await_stopped(const char *dir);
/* Kills all of its processes, none of which sees another go, and detaches. */
void crash_pool(pp_backend *backend, const char *dir);

#endif
