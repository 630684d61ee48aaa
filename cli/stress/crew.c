/* crew.c - starts the stress test's pool and backends, and notices what becomes of them. */
#include "cli/stress/crew.h"

#include "cli/child_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_SPARES = 100,
    MAX_LOGGED_SPARES = 30 /* its rounds are short */
};

static int
be_spare(pp_backend *backend, int index, void *arg)
{
    struct crew *crew = arg;
    struct board *board = crew->stress->board;
    int seat;

    (void) index;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
        return EXIT_FAILED;
    if (TEMP_FAILURE_RETRY(read(crew->call_pipe[0], &seat, sizeof seat)) != sizeof seat)
        return EXIT_OK;
    AO_store_release(&board->seats[seat].pid, (AO_t) getpid());
    return stress_backend_main(board, seat, backend);
}

static int
be_attached(struct crew *crew, int seat, pid_t supervisor)
{
    close(crew->call_pipe[1]);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != supervisor)
        return EXIT_FAILED;
    return stress_backend_main(crew->stress->board, seat, NULL);
}

static int
forked_backends(const struct board *board)
{
    int needed = (board->jobs + 1) / 2 + 1;
    /* A backend killed as it attaches may still be given a slot, after its successor has come. */
    int room = (int) board->settings.max_backends - 2 * board->jobs - 1;

    if (!board->killing || room <= 0)
        return needed;
    return needed + MIN(room, board->logged ? MAX_LOGGED_SPARES : MAX_SPARES);
}

bool
crew_start(struct crew *crew, struct stress *stress)
{
    struct launch launch = {.dir = stress->board->dir,
                            .settings = stress->settings,
                            .backends = forked_backends(stress->board),
                            .fn = be_spare,
                            .arg = crew};

    *crew = (struct crew){.stress = stress, .spares = launch.backends, .pace = 1};
    if (pipe2(crew->call_pipe, O_CLOEXEC) != 0) {
        print_note("cannot make a pipe: %s", strerror(errno));
        return false;
    }
    crew->launcher = child_pool_start(&launch, crew->call_pipe[1]);
    if (crew->launcher > 0 && survey_open(&crew->survey, launch.dir) == 0)
        return true;
    if (crew->launcher > 0)
        print_pool_failure();
    close(crew->call_pipe[0]);
    close(crew->call_pipe[1]);
    if (crew->launcher > 0)
        child_pool_wait(crew->launcher);
    return false;
}

static void
welcome(struct crew *crew, int seat, pid_t parent, pid_t pid)
{
    struct member *member = &crew->members[seat];

    member->pid = pid;
    member->pidfd = pidfd_of_child(parent, pid);
    member->state = member->pidfd >= 0 ? MEMBER_WORKING : MEMBER_ABSENT;
    if (member->pidfd < 0 && !AO_load_acquire(&crew->stress->board->seats[seat].failed))
        stress_problem(crew->stress, "cannot watch backend %d: %s", pid, strerror(errno));
    else if (member->pidfd < 0)
        stress_problem(crew->stress, "backend %d: %s", pid, crew->stress->board->seats[seat].problem);
}

bool
crew_fill(struct crew *crew, int seat)
{
    struct seat *shared = &crew->stress->board->seats[seat];
    AO_t operations = AO_load(&shared->operations);
    pid_t supervisor = getpid();

    if (seat_is_forked(seat) && crew->spares == 1)
        return false;
    shared->pid = shared->pins = shared->finished = 0;
    shared->seed = stress_random(&crew->stress->random);
    crew->members[seat] = (struct member){
        .operations_before = operations, .operations_seen = operations, .moved_ns = monotonic_ns()};
    if (seat_is_forked(seat)) {
        crew->spares--;
        crew->members[seat].state = MEMBER_CALLED;
        if (write(crew->call_pipe[1], &seat, sizeof seat) != sizeof seat)
            stress_problem(crew->stress, "cannot call a backend: %s", strerror(errno));
        return true;
    }

    pid_t child = fork();

    if (child == 0)
        _exit(be_attached(crew, seat, supervisor));
    if (child < 0)
        stress_problem(crew->stress, "cannot fork a backend: %s", strerror(errno));
    else
        welcome(crew, seat, supervisor, child);
    return true;
}

static bool
has_ended(const struct member *member, int timeout_ms)
{
    struct pollfd end = {.fd = member->pidfd, .events = POLLIN};

    return TEMP_FAILURE_RETRY(poll(&end, 1, timeout_ms)) > 0;
}

static bool
has_slot(const struct crew *crew, pid_t pid)
{
    for (uint32_t slot = 0; slot < crew->survey.pool.settings.max_backends; slot++)
        if (survey_pid(&crew->survey, (int) slot) == pid)
            return true;
    return false;
}

/* Its slot has been reclaimed, so its files are closed. */
static void
clear_seat(struct board *board, int seat)
{
    AO_store_release(&board->seats[seat].visiting, 0);
    for (int i = 0; i < SHELVES; i++)
        AO_compare_and_swap_full(&board->shelves[i].keeper, SHELF_FIRST_SEAT + (AO_t) seat, SHELF_FREE);
}

/* For a member that has ended. Returns its wait status; a forked one's goes to the launcher, and is 0 here.
 */
static int
see_off(struct crew *crew, int seat)
{
    struct member *member = &crew->members[seat];
    int status = 0;

    if (!seat_is_forked(seat))
        waitpid(member->pid, &status, 0);
    close(member->pidfd);
    member->state = MEMBER_ABSENT;
    return status;
}

static void
judge_end(struct crew *crew, int seat)
{
    struct board *board = crew->stress->board;
    const char *kind = seat_is_forked(seat) ? "forked" : "attached";
    pid_t pid = crew->members[seat].pid;
    bool killed = crew->members[seat].state == MEMBER_KILLED;
    int status = see_off(crew, seat);

    if (killed && !board->seats[seat].failed)
        clear_seat(board, seat);
    if (board->seats[seat].failed)
        stress_problem(crew->stress, "%s backend %d: %s", kind, pid, board->seats[seat].problem);
    else if (WIFSIGNALED(status) && !(killed && WTERMSIG(status) == SIGKILL))
        stress_problem(crew->stress, "%s backend %d died: %s", kind, pid, strsignal(WTERMSIG(status)));
    else if (!killed && (status != 0 || board->phase != PHASE_DISMISS))
        stress_problem(crew->stress, "%s backend %d died; the log may say why", kind, pid);
}

static void
watch_seat(struct crew *crew, int seat)
{
    struct stress *stress = crew->stress;
    struct seat *shared = &stress->board->seats[seat];
    struct member *member = &crew->members[seat];
    AO_t operations = AO_load(&shared->operations);
    uint64_t now_ns = monotonic_ns();

    if (operations != member->operations_seen ||
        (AO_load(&shared->finished) && member->state == MEMBER_WORKING &&
         stress->board->phase != PHASE_DISMISS)) {
        member->operations_seen = operations;
        member->moved_ns = now_ns;
    }
    if (member->state == MEMBER_CALLED && AO_load_acquire(&shared->pid))
        welcome(crew, seat, crew->launcher, (pid_t) shared->pid);
    else if (member->state != MEMBER_CALLED && has_ended(member, 0) &&
             !(member->state == MEMBER_KILLED && has_slot(crew, member->pid)))
        judge_end(crew, seat);
    else if (now_ns - member->moved_ns > stress->stall_ns)
        stress_problem(stress, "stall: backend %d %s %s", member->pid,
                       member->state == MEMBER_KILLED ? "was killed, and is not reclaimed after"
                                                      : "has done nothing for",
                       format_duration((double) (now_ns - member->moved_ns)).text);
}

void
crew_watch(struct crew *crew)
{
    for (int seat = 0; seat < crew->stress->board->jobs; seat++)
        if (crew->members[seat].state != MEMBER_ABSENT)
            watch_seat(crew, seat);
    if (child_has_ended(crew->launcher))
        stress_problem(crew->stress, "the launcher ended before the test did");
}

static bool
launcher_ends(const struct crew *crew)
{
    uint64_t deadline_ns = monotonic_ns() + crew->stress->stall_ns;

    while (!child_has_ended(crew->launcher)) {
        if (monotonic_ns() > deadline_ns)
            return false;
        usleep(1000);
    }
    return true;
}

/* The launcher is not yet reaped, so its pid names our pool's process group and no other. */
static void
kill_pool(pid_t launcher)
{
    kill(-launcher, SIGKILL);
    while (TEMP_FAILURE_RETRY(waitpid(-launcher, NULL, 0)) > 0)
        continue;
}

static bool
is_present(const struct member *member)
{
    return member->state == MEMBER_WORKING || member->state == MEMBER_KILLED;
}

/* The backends go first, or they would report the pool's end as a failure. */
static void
end_by_force(struct crew *crew)
{
    int jobs = crew->stress->board->jobs;

    for (int seat = 0; seat < jobs; seat++)
        if (is_present(&crew->members[seat]))
            pidfd_kill(crew->members[seat].pidfd);
    if (crew->resizer.asker > 0)
        kill(crew->resizer.asker, SIGSTOP); /* likewise, but its change is to be under way as the pool ends */
    kill_pool(crew->launcher);
    crew_give_up_resize(crew);
    for (int seat = 0; seat < jobs; seat++) {
        if (is_present(&crew->members[seat])) {
            has_ended(&crew->members[seat], -1);
            see_off(crew, seat);
        }
    }
}

/* The orphans come to us to be reaped, so that none still writes when the next pool starts. */
static void
adopt_orphans(struct stress *stress)
{
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        stress_problem(stress, "cannot adopt the pool's processes: %s", strerror(errno));
}

void
crew_crash(struct crew *crew)
{
    struct stress *stress = crew->stress;
    struct board *board = stress->board;

    adopt_orphans(stress);
    end_by_force(crew);
    close(crew->call_pipe[0]);
    close(crew->call_pipe[1]);
    survey_close(&crew->survey);
    for (int seat = 0; seat < board->jobs; seat++) {
        /* One that was still on its way was killed with the pool, and may have seen that end. */
        if (board->seats[seat].failed && crew->members[seat].state != MEMBER_CALLED)
            stress_problem(stress, "backend %d: %s", crew->members[seat].pid, board->seats[seat].problem);
        board->seats[seat].failed = false;
        clear_seat(board, seat);
    }
    stress->has_crashed = true;
    stress->crashes++;
}

void
crew_kill_a_start(struct stress *stress, unsigned after_us)
{
    pid_t launcher =
        child_pool_fork(&(struct launch){.dir = stress->board->dir, .settings = stress->settings});

    if (launcher < 0) {
        stress_problem(stress, "cannot fork a launcher: %s", strerror(errno));
        return;
    }
    usleep(after_us);
    if (child_has_ended(launcher))
        stress_problem(stress, "the pool did not recover");
    kill_pool(launcher);
    stress->starts_killed++;
}

void
crew_stop(struct crew *crew)
{
    struct stress *stress = crew->stress;

    close(crew->call_pipe[0]);
    close(crew->call_pipe[1]);
    if (stress->problem_count == 0 && !launcher_ends(crew)) {
        stress_problem(stress, "stall: the pool does not stop");
        stress_describe_waits(&crew->survey);
    }
    survey_close(&crew->survey);
    if (stress->problem_count > 0)
        end_by_force(crew);
    else if (!child_pool_wait(crew->launcher))
        stress_problem(stress, "the pool did not stop cleanly");
}
