/* crew.h - the processes of one round of the stress test, as the supervisor sees them. */
#ifndef CLI_STRESS_CREW_H
#define CLI_STRESS_CREW_H

#include "cli/stress/stress.h"

enum member_state {
    MEMBER_ABSENT,
    MEMBER_CALLED, /* a forked backend is on its way to the seat, and its pid is not yet known */
    MEMBER_WORKING,
    MEMBER_KILLED, /* and not yet reclaimed */
};

struct member {
    enum member_state state;
    pid_t pid;
    int pidfd;
    AO_t operations_before; /* the seat's count when it came */
    AO_t operations_seen;   /* ... and when that last moved, */
    uint64_t moved_ns;      /* which was then */
};

enum victim {
    VICTIM_BUSY_BACKEND, /* one that has finished an operation */
    VICTIM_ANY_BACKEND,  /* perhaps one that is still attaching */
    VICTIM_WORKER,
    VICTIM_WAL_WRITER
};

/* See resize.c. */
struct resizer {
    pid_t asker;   /* or 0 */
    uint32_t size; /* that was last asked for */
    bool gives_up;
    uint64_t asked_ns;
    uint64_t next_operations; /* the count of operations at which the next change is due */
};

/*
 * A launcher forks backends only as it starts. So it forks spares, which sleep until a seat's number comes
 * down a pipe. One is always left, to keep the pool running until the pipe closes.
 */
struct crew {
    struct stress *stress;
    struct survey survey;
    pid_t launcher;
    int call_pipe[2];
    int spares;
    uint64_t worker_kills;
    enum victim next_victim;
    uint64_t next_kill_operations;            /* the count of operations that it is due at */
    pid_t killed_workers[2 * MAX_IO_WORKERS]; /* the last in each worker's slot */
    pid_t killed_wal_writer;
    uint64_t pace; /* multiplies the work between kills */
    struct resizer resizer;
    struct member members[MAX_BACKENDS];
};

static inline bool
seat_is_forked(int seat)
{
    return seat % 2 == 0;
}

/* Starts the pool, with every seat empty. False with the reason printed. */
bool crew_start(struct crew *crew, struct stress *stress);
/* False if it needs a spare and none is left. */
bool crew_fill(struct crew *crew, int seat);
/* Notices arrivals and ends. A failure, a death that we did not cause and a stall become problems. */
void crew_watch(struct crew *crew);
/* Stops the pool: cleanly if the seats are empty and there is no problem, or else by force. */
void crew_stop(struct crew *crew);
/* In place of that: kills the launcher, the workers and the backends, in the middle of their work. */
void crew_crash(struct crew *crew);
/* After a crash: starts a pool and kills it, perhaps in the middle of its recovery. */
void crew_kill_a_start(struct stress *stress, unsigned after_us);

/* A pidfd of the process with that pid, if it is a child of `parent`; or -1. */
int pidfd_of_child(pid_t parent, pid_t pid);
bool pidfd_kill(int pidfd);

/* kill.c: kills those that are due. */
void crew_kill_some(struct crew *crew);

/* resize.c: begins a change of size if one is due, and sees to the one that is under way. */
void crew_resize_some(struct crew *crew);
void crew_give_up_resize(struct crew *crew);

#endif
