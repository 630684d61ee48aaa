/*
 * resize.c - keeps changing the size of the stress test's pool. A child asks for each change as `pinpool
 * reload` does, and some are given up half way by killing it.
 */
#include "cli/stress/crew.h"

#include "proc/control.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    GIVE_UP_ODDS = 4,
    WORK_DOUBLINGS = 12 /* the operations between two changes are up to 2 to this power */
};

static uint64_t
below(struct crew *crew, uint64_t limit)
{
    return stress_random(&crew->stress->random) % limit;
}

/* The least and the most are as likely as all the rest, among which each doubling is as likely as another. */
static uint32_t
pick_size(struct crew *crew)
{
    uint32_t most = crew->survey.pool.settings.max_shared_buffers;
    uint32_t ceiling = most >> below(crew, (uint64_t) (32 - __builtin_clz(most / MIN_SHARED_BUFFERS)));

    if (below(crew, 2) == 0)
        return crew->resizer.size == MIN_SHARED_BUFFERS ? most : MIN_SHARED_BUFFERS;
    return (uint32_t) MAX(ceiling - below(crew, ceiling / 2), MIN_SHARED_BUFFERS);
}

static void
ignore_note(const char *note)
{
    (void) note;
}

static int
ask(const struct crew *crew)
{
    char setting[64];
    struct fields outcome;

    close(crew->call_pipe[1]);
    (void) snprintf(setting, sizeof setting, "shared_buffers=%u", crew->resizer.size);
    return control_reload(crew->stress->board->dir, (const char *[]){setting, NULL}, false, ignore_note,
                          &outcome) == 0
               ? EXIT_OK
               : print_pool_failure();
}

static void
begin(struct crew *crew)
{
    struct resizer *resizer = &crew->resizer;
    struct board *board = crew->stress->board;

    resizer->size = pick_size(crew);
    resizer->gives_up = below(crew, GIVE_UP_ODDS) == 0;
    resizer->asked_ns = monotonic_ns();
    if (resizer->size < AO_load(&board->least_buffers)) {
        AO_store_full(&board->least_buffers, resizer->size);
        AO_fetch_and_add1_full(&board->shrinks);
        stress_count_crowding(board);
    }
    resizer->asker = fork();
    if (resizer->asker == 0)
        _exit(ask(crew));
    if (resizer->asker < 0)
        stress_problem(crew->stress, "cannot fork: %s", strerror(errno));
}

static bool
is_under_way(const struct crew *crew)
{
    struct settings_report report = inspect_settings(crew->survey.inspector);

    return (report.pending >> settings_find("shared_buffers") & 1) &&
           report.wanted.shared_buffers == crew->resizer.size;
}

static void
judge(struct crew *crew, int status)
{
    struct stress *stress = crew->stress;
    uint32_t size = crew->resizer.size;
    uint64_t buffers = survey_stat(&crew->survey, "buffers");

    if (status != 0 || buffers != size) {
        stress_problem(stress, "a resize to %u buffers has left %" PRIu64, size, buffers);
        return;
    }
    AO_store_full(&stress->board->least_buffers, size);
    stress->resizes++;
    stress->smallest_size = stress->smallest_size ? MIN(stress->smallest_size, size) : size;
    stress->largest_size = MAX(stress->largest_size, size);
}

void
crew_resize_some(struct crew *crew)
{
    struct stress *stress = crew->stress;
    struct resizer *resizer = &crew->resizer;
    uint64_t operations = stress_operations_done(stress->board);
    int status;

    if (resizer->asker <= 0) {
        if (operations >= resizer->next_operations)
            begin(crew);
    } else if (waitpid(resizer->asker, &status, WNOHANG) > 0) {
        resizer->asker = 0;
        resizer->next_operations = operations + below(crew, UINT64_C(2) << below(crew, WORK_DOUBLINGS));
        judge(crew, status);
    } else if (resizer->gives_up && is_under_way(crew)) {
        crew_give_up_resize(crew);
    } else if (monotonic_ns() - resizer->asked_ns > stress->stall_ns) {
        stress_problem(stress, "stall: a resize to %u buffers does not end; the log may say why",
                       resizer->size);
    }
}

void
crew_give_up_resize(struct crew *crew)
{
    if (crew->resizer.asker <= 0)
        return;
    kill(crew->resizer.asker, SIGKILL);
    waitpid(crew->resizer.asker, NULL, 0);
    crew->resizer.asker = 0;
    crew->stress->resizes_given_up++;
}
