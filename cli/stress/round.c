/* round.c - one round of the stress test: work, a look for leaks, a clean stop or a crash, and the files. */
#include "cli/stress/crew.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    QUICK_TICK_US = 200,
    SLOW_TICK_US = 5000,
    CHECK_INTERVAL_NS = 250 * 1000 * 1000,

    /* With --logged. */
    MOST_JOURNAL_BYTES = 32 << 20,
    MOST_OPERATIONS = 400, /* of a round with kills, times its pace */
    PACE_DOUBLINGS = 8,
    CLEAN_STOP_ODDS = 4,
    LEAST_START_US = 512,
    START_DOUBLINGS = 7
};

const char *const stress_counter_names[STRESS_COUNTERS] = {"splits_leading_cached",
                                                           "splits_later_cached",
                                                           "splits_in_progress",
                                                           "splits_segment",
                                                           "foreign_completions",
                                                           "hits",
                                                           "misses",
                                                           "reads",
                                                           "writes",
                                                           "evictions",
                                                           "syncs",
                                                           "backends_reclaimed",
                                                           "checkpoints",
                                                           "deadlocks",
                                                           "wal_commits",
                                                           "wal_syncs"};

double
stress_progress(const struct stress *stress, uint64_t round_ns)
{
    double by_time =
        stress->duration_ns ? (double) (stress->worked_ns + round_ns) / (double) stress->duration_ns : 0;
    double by_kills = stress->kill_target ? (double) stress_kills(stress) / (double) stress->kill_target : 0;

    if (stress_interrupted || by_time >= 1 || by_kills >= 1)
        return 1;
    return by_time > by_kills ? by_time : by_kills;
}

static void
report_broken_invariant(void *stress, const char *problem)
{
    stress_problem(stress, "check: %s", problem);
}

/* False if it needs a spare and none is left. */
static bool
fill_seats(struct crew *crew)
{
    for (int seat = 0; seat < crew->stress->board->jobs && crew->stress->problem_count == 0; seat++)
        if (crew->members[seat].state == MEMBER_ABSENT && !crew_fill(crew, seat))
            return false;
    return true;
}

static uint64_t
below(struct stress *stress, uint64_t limit)
{
    return stress_random(&stress->random) % limit;
}

static bool
has_crashes(const struct board *board)
{
    return board->logged && board->killing;
}

static bool
journals_are_full(const struct board *board)
{
    AO_t bytes = 0;

    for (int i = 0; i < JOURNALS; i++)
        bytes += AO_load(&board->journals[i].known_bytes);
    return bytes > MOST_JOURNAL_BYTES;
}

/*
 * The count of operations that ends the round. Most rounds are a hail of kills. A few later ones are calm and
 * long, so that the log fills, and a crash meets checkpoints and leaves much to replay.
 */
static uint64_t
plan_round(struct crew *crew)
{
    struct stress *stress = crew->stress;

    if (!has_crashes(stress->board))
        return UINT64_MAX;

    uint64_t doublings = MIN(stress->rounds / 2 + 1, PACE_DOUBLINGS);

    crew->pace = UINT64_C(1) << below(stress, 1 + below(stress, doublings));
    return stress_operations_done(stress->board) + 1 + below(stress, MOST_OPERATIONS * crew->pace);
}

static void
work(struct crew *crew)
{
    struct stress *stress = crew->stress;
    struct board *board = stress->board;
    uint64_t start_ns = monotonic_ns();
    uint64_t checked_ns = start_ns;
    uint64_t last_operation = plan_round(crew);

    while (stress->problem_count == 0 && fill_seats(crew)) {
        double progress = stress_progress(stress, monotonic_ns() - start_ns);

        if (progress >= 1 || stress_operations_done(board) >= last_operation || journals_are_full(board))
            break;
        AO_store(&board->growth_allowed, (AO_t) (progress * STRESS_GROWTH_PAGES));
        if (board->killing)
            crew_kill_some(crew);
        if (board->resizing)
            crew_resize_some(crew);
        if (monotonic_ns() - checked_ns > CHECK_INTERVAL_NS) {
            inspect_check(crew->survey.inspector, report_broken_invariant, stress);
            checked_ns = monotonic_ns();
        }
        usleep(board->killing || board->resizing ? QUICK_TICK_US : SLOW_TICK_US);
        crew_watch(crew);
    }
    stress->worked_ns += monotonic_ns() - start_ns;
}

static bool
has_reached(const struct crew *crew, enum stress_phase phase)
{
    struct board *board = crew->stress->board;

    for (int seat = 0; seat < board->jobs; seat++) {
        enum member_state state = crew->members[seat].state;
        bool finished = state == MEMBER_WORKING && AO_load_acquire(&board->seats[seat].finished);

        if (state != MEMBER_ABSENT && !(phase == PHASE_FINISH && finished))
            return false;
    }
    return true;
}

static void
enter_phase(struct crew *crew, enum stress_phase phase)
{
    if (crew->stress->problem_count > 0)
        return;
    crew_watch(crew);
    AO_store_full(&crew->stress->board->phase, phase);
    while (crew->stress->problem_count == 0 && !has_reached(crew, phase)) {
        usleep(QUICK_TICK_US);
        crew_watch(crew);
    }
}

/* `kind` begins the problem, if the figure never comes to that value. */
static void
await_stat(struct crew *crew, const char *kind, const char *name, uint64_t expected)
{
    uint64_t deadline_ns = monotonic_ns() + crew->stress->stall_ns;

    for (uint64_t value;
         crew->stress->problem_count == 0 && (value = survey_stat(&crew->survey, name)) != expected;) {
        if (monotonic_ns() > deadline_ns)
            stress_problem(crew->stress, "%s: %s stays at %" PRIu64 ", not %" PRIu64, kind, name, value,
                           expected);
        usleep(QUICK_TICK_US);
    }
}

static void
wind_down(struct crew *crew)
{
    struct stress *stress = crew->stress;

    crew_give_up_resize(crew);
    enter_phase(crew, PHASE_FINISH);
    await_stat(crew, "leak", "pinned_buffers", 0);
    enter_phase(crew, PHASE_DISMISS);
    await_stat(crew, "leak", "backends", (uint64_t) crew->spares);
    await_stat(crew, "leak", "ios_in_flight", 0);
    if (survey_stat(&crew->survey, "workers_restarted") > crew->worker_kills)
        stress_problem(stress, "a worker died that the test did not kill; the log may say why");
    await_stat(crew, "stall", "workers_restarted", crew->worker_kills);
    if (stress->problem_count == 0)
        inspect_check(crew->survey.inspector, report_broken_invariant, stress);
    else
        stress_describe_waits(&crew->survey);
}

/* The first round always does, so that the shortest run has one. The last never does. */
static bool
is_to_crash(struct stress *stress)
{
    return has_crashes(stress->board) && stress_progress(stress, 0) < 1 &&
           !journals_are_full(stress->board) && (stress->rounds == 0 || below(stress, CLEAN_STOP_ODDS) != 0);
}

bool
stress_round(struct stress *stress)
{
    struct crew crew;

    stress->board->phase = PHASE_WORK;
    stress->board->least_buffers = stress->board->settings.shared_buffers;
    while (stress->has_crashed && stress->problem_count == 0 && below(stress, 2) == 0)
        crew_kill_a_start(stress, (unsigned) below(stress, LEAST_START_US << below(stress, START_DOUBLINGS)));
    if (!crew_start(&crew, stress))
        return false;
    stress->in_force = crew.survey.pool.settings;
    if (stress->has_crashed)
        stress_verify(stress);
    stress->has_crashed = false;

    bool crashes = is_to_crash(stress);

    work(&crew);
    crashes &= stress->problem_count == 0;
    if (!crashes)
        wind_down(&crew);
    for (int i = 0; i < STRESS_COUNTERS; i++)
        stress->counters[i] += survey_stat(&crew.survey, stress_counter_names[i]);
    (crashes ? crew_crash : crew_stop)(&crew);
    if (!crashes && stress->problem_count == 0)
        stress_verify(stress);
    stress->rounds++;
    return true;
}
