/* blows.c - a recorded run, and the images that are made of it. */
#include "tests/wal/power/blows.h"

#include "tests/wal/power/directory.h"

#include "base/clock.h"
#include "shmem/layout.h"
#include "wal/disk.h"
#include "wal/replay.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LONGEST_CALM_EVENTS = 300
};

static char image_path[] = "/dev/shm/pinpool-test-XXXXXX";
static int image;

static struct story *story;
static struct trace *whole, *part;
static uint64_t dice;
static uint32_t records_to_fill_cache; /* on average; 0 for never */

void
blows_set_up(void)
{
    ck_assert_ptr_nonnull(mkdtemp(image_path));
    image = disk_open_directory(AT_FDCWD, image_path);
}

void
blows_tear_down(void)
{
    directory_empty(image);
    close(image);
    rmdir(image_path);
}

uint32_t
blows_random_below(uint32_t limit)
{
    return (uint32_t) (test_random(&dice) % limit);
}

/* ---- The run ---- */

static pid_t
pick_child(pid_t parent)
{
    char text[256];
    pid_t picked = 0;

    (void) snprintf(text, sizeof text, "/proc/%d/task/%d/children", parent, parent);

    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = read(fd, text, sizeof text - 1);
    char *at = text;

    close(fd);
    text[length > 0 ? length : 0] = '\0';
    for (uint32_t seen = 1, child; (child = (uint32_t) strtoul(at, &at, 10)); seen++)
        if (blows_random_below(seen) == 0)
            picked = (pid_t) child;
    return picked;
}

static int
keep_killing_workers(void *launcher)
{
    for (;;) {
        for (uint32_t calm = whole->event_count + blows_random_below(LONGEST_CALM_EVENTS);
             whole->event_count <= calm;)
            test_pause();
        trace_lock(whole);

        int worker = (int) syscall(SYS_pidfd_open, pick_child(*(pid_t *) launcher), 0);

        if (worker >= 0 && syscall(SYS_pidfd_send_signal, worker, SIGKILL, NULL, 0) == 0)
            poll(&(struct pollfd){.fd = worker, .events = POLLIN}, 1, -1);
        close(worker);
        trace_unlock(whole);
    }
    return 0;
}

static void
begin_run(uint64_t seed)
{
    int dir_fd = disk_open_directory(AT_FDCWD, ".");

    if (story) {
        story_free(story);
        trace_free(whole);
        trace_free(part);
    }
    directory_empty(dir_fd);
    close(dir_fd);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* clearing recovery's huge pages would take most of the time */
    dice = seed;
    story = story_new(seed);
    whole = trace_new(".");
    part = trace_new(".");
    whole->has_slow_syncs = true;
    records_to_fill_cache = 0;
}

const struct trace *
blows_record_run(uint64_t seed, struct io_mode mode, bool kills_workers)
{
    begin_run(seed);
    trace_record(whole);

    story_start_pool(story, mode);
    ck_assert(story_tell(story, 20, false));
    pool_stop();
    story_acknowledge(story);

    story_start_pool(story, mode);
    ck_assert(story_tell(story, 30, true));
    trace_lock(whole);
    children_kill_all();
    trace_unlock(whole);

    pid_t launcher = story_start_pool(story, mode);
    pid_t killer = kills_workers ? child_start(keep_killing_workers, &launcher) : 0;

    ck_assert(story_tell(story, 160, false));
    trace_lock(whole);
    if (killer)
        child_kill(killer);
    trace_unlock(whole);
    pool_stop();
    story_acknowledge(story);

    trace_record(NULL);
    return whole;
}

/* ---- Doing without syncs ---- */

/* A call that is repeated word for word in one function is its own retry. */
static bool
is_omitted(const struct trace *trace, const struct event *event, const struct omission *omission)
{
    return event->site && event->site->function == omission->site->function &&
           strcmp(event->site->call, omission->site->call) == 0 &&
           (!omission->only || omission->only(trace, event));
}

uint32_t
blows_pick_sync(const struct trace *trace, uint32_t first, const struct omission *omission)
{
    uint32_t picked = 0;

    for (uint32_t i = first, seen = 0; i < trace->event_count; i++)
        if (is_omitted(trace, &trace->events[i], omission) && blows_random_below(++seen) == 0)
            picked = i;
    return picked;
}

uint32_t
blows_pick_soon_after(const struct trace *trace, uint32_t event)
{
    return (uint32_t) min_u64(event + 1 + blows_random_below(4U << blows_random_below(7)),
                              trace->event_count);
}

/* ---- Blows ---- */

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
int __real_replay_apply(struct replay *self, struct replay_file *file, const struct wal_entry *entry);
int __wrap_replay_apply(struct replay *self, struct replay_file *file, const struct wal_entry *entry);

/* The story's files would never fill recovery's cache. So some recoveries act as if they had, at any record.
 */
int
__wrap_replay_apply(struct replay *self, struct replay_file *file, const struct wal_entry *entry)
{
    int status =
        records_to_fill_cache && blows_random_below(records_to_fill_cache) == 0 ? replay_flush(self) : 0;

    return status < 0 ? status : __real_replay_apply(self, file, entry);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
cut_power(const struct omission *omission)
{
    for (uint32_t i = 0; omission && i < part->event_count; i++)
        if (is_omitted(part, &part->events[i], omission))
            part->events[i].fate = FATE_LOST;
    trace_cut_power(part, &dice);
}

static const char *
judge(uint32_t events, uint64_t *digest)
{
    uint64_t moment = events < whole->event_count ? whole->events[events].time : clock_now();

    return story_judge(story, image, moment, moment, digest);
}

static const char *
recover_and_judge(uint32_t events, uint64_t *digest)
{
    records_to_fill_cache = blows_random_below(3) == 0 ? 20 : 0;
    trace_make_image(part, image);
    trace_record(part);

    const char *wrong = directory_recover(image);

    trace_record(NULL);
    return wrong ? wrong : judge(events, digest);
}

/* The recovery began at event `first`. */
static uint32_t
pick_cut_in_recovery(uint32_t first, const struct omission *omission)
{
    if (blows_random_below(4) == 0)
        return part->event_count;

    uint32_t omitted = omission ? blows_pick_sync(part, first, omission) : 0;

    if (omitted && blows_random_below(2))
        return (uint32_t) min_u64(omitted + 2, part->event_count);
    return omitted ? blows_pick_soon_after(part, omitted)
                   : first + blows_random_below(part->event_count - first + 1);
}

const char *
blows_strike(uint32_t events, enum blow blow, const struct omission *omission)
{
    uint64_t first = 0, second = 0;

    trace_take(part, whole, events);
    if (blow != KILL_AND_CUT_RECOVERY)
        cut_power(omission);

    const char *wrong = recover_and_judge(events, &first);

    if (wrong || blow == CUT)
        return wrong;

    uint32_t cut = pick_cut_in_recovery(events, omission);
    bool had_finished = cut == part->event_count;

    trace_take(part, part, cut);
    cut_power(omission);
    if ((wrong = recover_and_judge(events, &second)))
        return wrong;
    return had_finished && first != second ? "the files are not as the first recovery left them" : NULL;
}

const char *
blows_strike_after_stop(void)
{
    uint64_t digest;

    trace_take(part, whole, whole->event_count);
    cut_power(NULL);
    trace_make_image(part, image);
    return judge(whole->event_count, &digest);
}

void
blows_print(uint32_t first)
{
    static const char *const kinds[] = {"write", "resize", "reserve", "name", "sync"};
    static const char *const fates[] = {"", "", " (lost)", " (torn)"};
    const char *leaves[MOST_NODES] = {[ROOT_NODE] = "."};

    for (uint32_t i = 0; i < part->event_count; i++) {
        const struct event *event = &part->events[i];

        if (event->to)
            leaves[event->node] = part->names[event->to].leaf;
        if (i >= first)
            (void) fprintf(stderr, "%u: %s #%u %s %zu+%zu %s%s\n", i, kinds[event->kind], event->node,
                           event->from && !event->to ? "unlinked" : leaves[event->node],
                           (size_t) event->offset, (size_t) event->length,
                           event->site ? event->site->function : "",
                           event->kind == EVENT_SYNC ? "" : fates[event->fate]);
    }
}
