/* following.h - a writer and its follower, each in a folder of the test's directory. */
#ifndef TESTS_REMOTE_LIVE_FOLLOWING_H
#define TESTS_REMOTE_LIVE_FOLLOWING_H

#include "tests/remote/proxy.h"
#include "tests/support/command.h"

#define WRITER "writer"
#define FOLLOWER "follower"
#define PAGE ((size_t) 8192)

/* "s3://...", a prefix of this test's own. */
const char *bucket_url(void);

/* A proxy before the store. proxy_setting() sends a pool through it. */
struct proxy *start_proxy(void);
const char *proxy_setting(const struct proxy *proxy);

/* `pinpool start` on that prefix. `more` is NULL or further arguments. A name that begins with FOLLOWER is a
 * follower's. */
struct outcome try_to_start(const char *dir, const char *const more[]);
void start_writer(const char *dir, const char *const more[]);
void start_follower(const char *const more[]);

pp_backend *attach_to(const char *dir);
pp_file *open_in(pp_backend *backend, const char *path, unsigned flags);
uint64_t stat_of(pp_backend *backend, const char *name);
/* The pid of the worker in that role, or 0 while there is none. */
pid_t worker_in(const char *dir, const char *role);

/* Makes a logged file whose pages name their block, as pattern_file() does. */
pp_file *write_pattern(pp_backend *writer, const char *path, pp_block count);
/* Publishes all of the writer's commits, and returns their mark. */
uint64_t publish(pp_backend *writer);
/* ... and waits for the follower to show them. */
void catch_up(pp_backend *writer, pp_backend *follower);

void put_word(pp_file *file, uint64_t offset, uint64_t value);
uint64_t get_word(pp_file *file, uint64_t offset);

#endif
