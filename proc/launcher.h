/* launcher.h - runs a pool in the calling process. */
#ifndef PROC_LAUNCHER_H
#define PROC_LAUNCHER_H

#include "pinpool.h"

#include <limits.h>

struct launch {
    const char *dir;             /* made if it is missing; NULL reads PINPOOL_DIR */
    const char *const *settings; /* NULL, or a NULL-ended list of "name=value" */
    bool log_to_stderr;          /* as well as to DIR/pinpool.log */
    void (*on_ready)(void *arg); /* may be NULL; called once attaching works */
    int backends;                /* to fork; the pool stops after them. 0: run until told to stop */
    bool on_demand;              /* for pp_attach_or_start: idle_timeout has a default, and others may race */
    bool ignores_idleness;       /* its parent will stop it, and counts on it until then */
    pp_main_fn *fn;
    void *arg; /* for on_ready and fn */
};

/*
 * Makes this process the launcher, and returns once the pool has stopped: the number of forked backends
 * that failed, or a negative errno. SIGTERM and SIGINT stop the pool, and SIGHUP reloads it. The caller
 * has one thread, and exits afterwards.
 */
int launcher_run(const struct launch *launch);

/* Runs a launcher as a daemon. Returns once attaching works, or with the reason why it never will. */
int launcher_start(const char *dir, const char *const settings[]);

/* The same, for a launch that has no callbacks. */
int launcher_run_as_daemon(const struct launch *launch);

/* The absolute path of `dir`, or of PINPOOL_DIR: a daemon has no working directory. */
int launcher_locate(const char *dir, char absolute[PATH_MAX]);

enum {
    DAEMON_VERDICT_FD = 3
};

/* For a new process: forks the daemon, which sends its verdict to `pipe`. Returns an exit code, in both. */
int launcher_become_daemon(const struct launch *launch, int pipe);

/* Runs a launcher in a child process, and returns what launcher_run() returned there. */
int launcher_run_in_child(const struct launch *launch);

#endif
