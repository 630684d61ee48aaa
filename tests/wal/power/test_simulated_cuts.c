/*
 * test_simulated_cuts.c - wherever the power fails, the logged files recover to a prefix of the commits that
 * holds all acknowledged ones. And they do not, if the gate on write-back or any one sync is taken away.
 */
#include "tests/wal/power/blows.h"
#include "tests/wal/power/directory.h"

#include "wal/format.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    QUICK_BLOWS = 30, /* on each run */
    TORTURE_BLOWS = 100000,
    TORTURE_CASES = 4 * IO_MODES,
    TRIES_ON_A_RUN = 100,
    MOST_RUNS_TO_NOTICE = 50,
    MOST_OMISSIONS = 64,
    EVENTS_SHOWN = 60
};

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses these names */
extern const struct site *const __start_sync_sites[], *const __stop_sync_sites[];

static const struct io_mode usual_mode = {"io_method=worker", "io_direct=off"};

/* Returns how many events it has. */
static uint32_t
record_run(uint64_t seed, struct io_mode mode, bool kills_workers)
{
    uint32_t events = blows_record_run(seed, mode, kills_workers)->event_count;
    const char *wrong = blows_strike_after_stop();

    ck_assert_msg(!wrong, "after a clean stop, %s", wrong);
    return events;
}

static void
assert_survives(uint64_t seed, uint32_t events)
{
    enum blow blow = (enum blow) blows_random_below(BLOWS);
    const char *wrong = blows_strike(events, blow, NULL);

    if (!wrong)
        return;
    blows_print(events - (uint32_t) min_u64(events, EVENTS_SHOWN));
    ck_abort_msg("run %zu, blow %d after %u events: %s", (size_t) seed, blow, events, wrong);
}

static void
strike_here_and_there(uint64_t seed, struct io_mode mode, bool kills_workers)
{
    uint32_t events = record_run(seed, mode, kills_workers);

    for (int i = 0; i < QUICK_BLOWS; i++)
        assert_survives(seed, blows_random_below(events));
}

START_TEST(a_cut_leaves_a_prefix_with_all_that_was_acknowledged)
{
    struct io_mode mode;

    if (io_mode_get(_i, &mode))
        strike_here_and_there(test_seed(1) * 1000 + (uint64_t) _i, mode, false);
}
END_TEST

START_TEST(so_it_does_while_workers_are_being_killed)
{
    if (test_has_nets())
        strike_here_and_there(test_seed(1), usual_mode, true);
}
END_TEST

START_TEST(so_it_does_at_every_point_of_many_runs)
{
    uint64_t seed = test_seed(1) * 1000 + 10 * (uint64_t) _i;
    struct io_mode mode;

    if (!io_mode_get(_i % IO_MODES, &mode))
        mode = usual_mode;
    for (uint32_t blows = 0; blows <= TORTURE_BLOWS / TORTURE_CASES; seed++) {
        uint32_t events = record_run(seed, mode, seed % 2 && test_has_nets());

        for (uint32_t at = 0; at < events; at++, blows++)
            assert_survives(seed, at);
    }
}
END_TEST

/* ---- Would those notice? ---- */

START_TEST(a_cut_shows_that_the_gate_on_write_back_is_missing)
{
    gate_is_removed = true;
    for (uint64_t run = 0; run < MOST_RUNS_TO_NOTICE; run++) {
        uint32_t events = record_run(test_seed(1) + run, usual_mode, false);

        for (int i = 0; i < TRIES_ON_A_RUN; i++)
            if (blows_strike(blows_random_below(events), CUT, NULL))
                return;
    }
    ck_abort_msg("the gate was not missed");
}
END_TEST

/* Any one of its sites, if it has several. */
static const struct site *
site_in(const char *function)
{
    const struct site *picked = NULL;
    uint32_t seen = 0;

    for (const struct site *const *site = __start_sync_sites; site < __stop_sync_sites; site++)
        if (strcmp((*site)->function, function) == 0 && blows_random_below(++seen) == 0)
            picked = *site;
    insist_on(picked);
    return picked;
}

static bool
is_of_directory(const struct trace *trace, const struct event *sync)
{
    return trace->nodes[sync->node].is_directory;
}

static bool
is_of_file(const struct trace *trace, const struct event *sync)
{
    return !is_of_directory(trace, sync);
}

/* The frame goes on in the next log file. */
static bool
is_within_frame(const struct trace *trace, const struct event *sync)
{
    const struct event *write = sync;
    struct wal_piece piece;

    while (write > trace->events && (write->kind != EVENT_WRITE || write->node != sync->node))
        write--;
    memcpy(&piece, write->bytes, sizeof piece);
    return !piece.is_last;
}

static bool
ends_frame(const struct trace *trace, const struct event *sync)
{
    return !is_within_frame(trace, sync);
}

/* Two sites do two jobs each, and each job has to be missed. */
static size_t
list_omissions(struct omission list[MOST_OMISSIONS])
{
    size_t count = 0;

    for (const struct site *const *site = __start_sync_sites; site < __stop_sync_sites; site++) {
        const char *function = (*site)->function;

        insist_on(count + 2 <= MOST_OMISSIONS);
        if (strcmp(function, "write_and_sync") == 0) {
            list[count++] = (struct omission){*site, is_of_file};
            list[count++] = (struct omission){*site, is_of_directory};
        } else if (strcmp(function, "sync_file") == 0) {
            list[count++] = (struct omission){*site, is_within_frame};
            list[count++] = (struct omission){*site, ends_frame};
        } else if (strcmp(function, "plain_segment_sync") != 0) {
            /* That one only hears of failed writes. Recovery syncs each file again when it sets its size. */
            list[count++] = (struct omission){*site, NULL};
        }
    }
    return count;
}

static bool
is_missed(const struct trace *run, const struct omission *omission)
{
    /* Recovery's syncs have most to do if the pool was killed just before a certain one of its own. */
    static const struct {
        const char *function, *killed_in;
    } aims[] = {
        {"run", "disk_replace"},         {"make_log_durable", "sync_file"},
        {"finish_intent", "note_done"},  {"sync_between_removals", "sync_between_unlinks"},
        {"resize_segment", "sync_file"}, {"plain_file_settle", "sync_file"},
    };

    for (size_t i = 0; i < sizeof aims / sizeof *aims; i++)
        if (strcmp(omission->site->function, aims[i].function) == 0)
            return blows_strike(blows_pick_sync(run, 0, &(struct omission){site_in(aims[i].killed_in), NULL}),
                                KILL_AND_CUT_RECOVERY, omission);
    return blows_strike(blows_pick_soon_after(run, blows_pick_sync(run, 0, omission)), CUT, omission);
}

START_TEST(a_cut_shows_that_any_one_sync_is_missing)
{
    struct omission left[MOST_OMISSIONS];
    size_t count = list_omissions(left);

    ck_assert_uint_ge(count, 20);
    for (uint64_t runs = 0; count > 0 && runs < MOST_RUNS_TO_NOTICE; runs++) {
        const struct trace *run = blows_record_run(test_seed(1) + runs, usual_mode, false);

        for (int tries = 0; tries < TRIES_ON_A_RUN; tries++)
            for (size_t i = count; i-- > 0;)
                if (is_missed(run, &left[i]))
                    left[i] = left[--count];
    }
    for (size_t i = 0; i < count; i++)
        (void) fprintf(stderr, "not missed: %s in %s()\n", left[i].site->call, left[i].site->function);
    ck_assert_uint_eq(count, 0);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("simulated cuts");
    TCase *tcase = test_case(suite, "cuts");

    tcase_add_unchecked_fixture(tcase, blows_set_up, blows_tear_down);
    if (getenv("PINPOOL_TORTURE")) {
        tcase_set_timeout(tcase, 1200);
        tcase_add_loop_test(tcase, so_it_does_at_every_point_of_many_runs, 0, TORTURE_CASES);
        return suite;
    }
    tcase_add_loop_test(tcase, a_cut_leaves_a_prefix_with_all_that_was_acknowledged, 0, IO_MODES);
    tcase_add_test(tcase, so_it_does_while_workers_are_being_killed);
    tcase_add_test(tcase, a_cut_shows_that_the_gate_on_write_back_is_missing);
    tcase_add_test(tcase, a_cut_shows_that_any_one_sync_is_missing);
    return suite;
}
