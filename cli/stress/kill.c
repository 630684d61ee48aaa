/* kill.c - chooses whom the stress test kills, and makes sure that it is nobody else. */
#include "cli/stress/crew.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_OPERATIONS_BETWEEN = 24,
    WORKER_ODDS = 4,
    NEWCOMER_ODDS = 8,
    AT_ONCE_ODDS = 4 /* of a kill that follows another with no work between */
};

static pid_t
parent_of(pid_t pid)
{
    char text[256];

    (void) snprintf(text, sizeof text, "/proc/%d/stat", pid);

    int fd = open(text, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return -1;

    ssize_t length = read(fd, text, sizeof text - 1);

    close(fd);
    text[length > 0 ? length : 0] = '\0';

    const char *name_end = strrchr(text, ')'); /* "PID (NAME) STATE PARENT ..." */

    return name_end ? (pid_t) strtol(name_end + strlen(") S "), NULL, 10) : -1;
}

/*
 * The pid may have been reused before the pidfd was opened: then the parent differs. Or it may be reused
 * before /proc is read: then the pidfd's process is gone, and a signal through it reaches nobody.
 */
int
pidfd_of_child(pid_t parent, pid_t pid)
{
    int pidfd = (int) syscall(SYS_pidfd_open, pid, 0);

    if (pidfd < 0 || parent_of(pid) == parent)
        return pidfd;
    close(pidfd);
    errno = ESRCH;
    return -1;
}

bool
pidfd_kill(int pidfd)
{
    return syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0) == 0;
}

static uint64_t
below(struct crew *crew, uint64_t limit)
{
    return stress_random(&crew->stress->random) % limit;
}

/* `last` is the one that was last killed in that slot, which may not be replaced yet. */
static bool
kill_in_slot(struct crew *crew, uint32_t slot, pid_t *last)
{
    struct process_info process;

    if (!inspect_process(crew->survey.inspector, slot, &process) || process.pid == *last)
        return false;

    int pidfd = pidfd_of_child(crew->launcher, process.pid);

    if (pidfd < 0)
        return false;

    bool killed = pidfd_kill(pidfd);

    close(pidfd);
    *last = process.pid;
    crew->worker_kills += killed;
    crew->stress->worker_kills += killed;
    return killed;
}

static bool
kill_worker(struct crew *crew)
{
    uint32_t first_slot = crew->survey.pool.settings.max_backends;
    uint32_t worker = (uint32_t) below(crew, crew->survey.pool.slots - first_slot);

    return kill_in_slot(crew, first_slot + worker, &crew->killed_workers[worker]);
}

static bool
kill_wal_writer(struct crew *crew)
{
    struct process_info process;

    for (uint32_t slot = crew->survey.pool.slots; slot < crew->survey.pool.all_slots; slot++) {
        if (inspect_process(crew->survey.inspector, slot, &process) &&
            strcmp(process.role, "wal writer") == 0 && kill_in_slot(crew, slot, &crew->killed_wal_writer)) {
            crew->stress->wal_writer_kills++;
            return true;
        }
    }
    return false;
}

/* One seat is spared in each round, or else a kill would end every stall before it showed. */
static bool
is_eligible(const struct crew *crew, int seat)
{
    const struct member *member = &crew->members[seat];
    int jobs = crew->stress->board->jobs;

    if (member->state != MEMBER_WORKING ||
        (jobs > 2 && (uint64_t) seat == crew->stress->rounds % (uint64_t) jobs))
        return false;
    return crew->next_victim == VICTIM_ANY_BACKEND || member->operations_seen != member->operations_before;
}

static bool
kill_backend(struct crew *crew)
{
    struct stress *stress = crew->stress;
    int jobs = stress->board->jobs;
    int first = (int) below(crew, (uint64_t) jobs);

    for (int i = 0; i < jobs; i++) {
        int seat = (first + i) % jobs;
        struct member *member = &crew->members[seat];

        if (!is_eligible(crew, seat) || !pidfd_kill(member->pidfd))
            continue;
        member->state = MEMBER_KILLED;
        member->moved_ns = monotonic_ns();
        ++*(seat_is_forked(seat) ? &stress->forked_kills : &stress->attached_kills);
        return true;
    }
    return false;
}

static void
plan_next_kill(struct crew *crew, uint64_t operations)
{
    if (below(crew, WORKER_ODDS) == 0)
        crew->next_victim =
            crew->stress->board->logged && below(crew, 2) == 0 ? VICTIM_WAL_WRITER : VICTIM_WORKER;
    else
        crew->next_victim = below(crew, NEWCOMER_ODDS) == 0 ? VICTIM_ANY_BACKEND : VICTIM_BUSY_BACKEND;
    if (below(crew, AT_ONCE_ODDS) != 0)
        crew->next_kill_operations = operations + 1 + below(crew, MAX_OPERATIONS_BETWEEN * crew->pace);
}

static bool
kill_victim(struct crew *crew)
{
    if (crew->next_victim == VICTIM_WAL_WRITER)
        return kill_wal_writer(crew);
    return crew->next_victim == VICTIM_WORKER ? kill_worker(crew) : kill_backend(crew);
}

void
crew_kill_some(struct crew *crew)
{
    uint64_t operations = stress_operations_done(crew->stress->board);

    while (operations >= crew->next_kill_operations && stress_progress(crew->stress, 0) < 1 &&
           kill_victim(crew))
        plan_next_kill(crew, operations);
}
