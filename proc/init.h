/*
 * init.h - the duties of pid 1, for when a container's first process runs a pool.
 *
 * When pid 1 ends, the kernel kills everything else in its namespace, so it cannot be the launcher: the
 * workers must outlive that, to write the pool out. It also inherits every orphan, and gets no signal that it
 * has not asked for. So pid 1 only waits, reaps, and passes SIGTERM, SIGINT and SIGHUP on.
 */
#ifndef PROC_INIT_H
#define PROC_INIT_H

#include <signal.h>
#include <stdbool.h>

struct init {
    int signal_fd; /* -1 unless this process is pid 1 */
    sigset_t caller_mask;
    bool reaps;
};

/* Before the fork. It leaves the program the signals that it handles, ignores or blocks, and its children. */
int init_begin(struct init *self);
/* Returns once `pipe` is readable or has ended. If it reaps `child` meanwhile, it sets *status, and is true.
 */
bool init_serve(const struct init *self, pid_t child, int pipe, int *status);
/* In the child, and in the parent when it is done. */
void init_end(struct init *self);

/*
 * For a command. As pid 1 it forks, and returns only in the child. The parent exits as the child did, once
 * all that the child forked have ended or called exec. Any other process just goes on.
 */
int init_step_aside(void);

#endif
