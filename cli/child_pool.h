/* child_pool.h - a pool whose launcher is a child of this command, and stops if the command dies. */
#ifndef CLI_CHILD_POOL_H
#define CLI_CHILD_POOL_H

#include "proc/launcher.h"

/*
 * Returns the launcher's pid once attaching works, or -1 once the reason is printed. The pool is a process
 * group of its own, so that ^C reaches only the command. The launcher first closes `private_fd`, unless -1.
 * launch->on_ready is not used.
 */
pid_t child_pool_start(const struct launch *launch, int private_fd);

/* The same, without waiting for it to be ready. -1 with errno. */
pid_t child_pool_fork(const struct launch *launch);

/* Reaps the launcher. False, with the reason printed, unless the pool stopped cleanly. */
bool child_pool_wait(pid_t launcher);

/* Whether a child has ended. It is not reaped, so its pid stays its own. */
bool child_has_ended(pid_t child);

#endif
