/* deaths.h - for tests that stop and kill a pool's processes. `backend` is the test's own, as its window. */
#ifndef TESTS_SUPPORT_DEATHS_H
#define TESTS_SUPPORT_DEATHS_H

#include "proc/backend.h"
#include "tests/support/small_pool.h"

/* The slots of a SMALL_POOL's own processes. */
enum {
    IO_WORKER_SLOT = SMALL_BACKENDS,
    WRITER_SLOT,
    FILE_WORKER_SLOT,
    CHECKPOINTER_SLOT,
    LAUNCHER_SLOT,
    PUBLISHER_SLOT,
    WAL_WRITER_SLOT
};

/* For a condition that another process is about to make true. */
#define await_that(condition)                                                                                \
    while (!(condition))                                                                                     \
    deaths_pause()
void deaths_pause(void);

/* Is this `make torture`? */
bool deaths_are_exhaustive(void);

bool process_is_dead(pid_t pid);
/* These return once it has happened. They do not reap. */
void process_freeze(pid_t pid);
void process_end(pid_t pid);

pid_t slot_pid(const pp_backend *backend, uint32_t slot);
enum wait_kind slot_wait(const pp_backend *backend, uint32_t slot);
/* Waits until the slot's process sleeps for that reason, and returns its pid. */
pid_t slot_await_sleep(const pp_backend *backend, uint32_t slot, enum wait_kind kind);
pid_t worker_await_idle(const pp_backend *backend, uint32_t slot);
/* Kills it, and waits until it has a successor. */
void worker_replace(const pp_backend *backend, uint32_t slot);

uint64_t backend_figure(pp_backend *backend, const char *name);
/* Is `text` in test_dir()'s log? */
bool pool_log_has(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* ---- The first word of a page, in files that begin as zeros ---- */

void zero_file(const char *path, pp_block blocks);
/* Leaves the page locked, and the edit open. */
int word_begin_edit(pp_file *file, pp_block block, uint64_t value, pp_page *page);
int word_commit(pp_backend *backend, pp_file *file, pp_block block, uint64_t value);
uint64_t word_in_pool(pp_file *file, pp_block block);
uint64_t word_on_disk(const char *path, pp_block block);

/* ---- A child that attaches, opens "data", calls `act`, and stays until it is killed ---- */

struct actor {
    pid_t pid;
    uint32_t slot;
    struct actor_report *report;
};

typedef int actor_fn(pp_backend *backend, pp_file *file);
actor_fn act_by_syncing;
/* What the present test opens its files with. */
extern unsigned open_flags;

/* Returns once it has the file open. */
struct actor actor_start(actor_fn *act);
bool actor_is_done(const struct actor *actor);
/* Waits for what `act` returns. */
int actor_result(const struct actor *actor);
/* Starts one, and asserts that `act` returns 0. */
struct actor actor_run(actor_fn *act);

#endif
