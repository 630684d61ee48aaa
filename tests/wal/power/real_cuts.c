/*
 * real_cuts.c - what test_simulated_cuts.c shows of a model disk also holds on ext4 and on XFS. It needs
 * root, so it is no part of `make check`.
 */
#include "tests/wal/power/directory.h"
#include "tests/wal/power/loop_device.h"
#include "tests/wal/power/story.h"

#include "base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    LATEST_CUT_STEP = 200,
    LONGEST_STEP_US = 1000,
    LONGEST_RECOVERY_US = 8000
};

static const char *const types[] = {"ext4", "xfs"};

static struct loop_device device;
static uint64_t dice;

static unsigned
below(unsigned limit)
{
    return (unsigned) (test_random(&dice) % limit);
}

struct telling {
    struct story *story;
    _Atomic bool has_ended;
};

static int
tell(void *arg)
{
    struct telling *telling = arg;

    story_tell(telling->story, 10 * LATEST_CUT_STEP, false);
    telling->has_ended = true;
    return 0;
}

static int
recover(void *arg)
{
    (void) arg;
    directory_recover(device.root_fd);
    return 0;
}

static void
cut_power(void)
{
    loop_device_shut_down(&device);
    children_kill_all();
    loop_device_remount(&device);
}

/* Returns a moment just before the cut. */
static uint64_t
tell_until_cut(struct story *story, struct io_mode mode)
{
    struct telling *telling = shared_alloc(sizeof *telling);

    telling->story = story;
    story_start_pool(story, mode);
    child_start(tell, telling);
    for (unsigned step = below(LATEST_CUT_STEP); story_steps_told(story) < step && !telling->has_ended;)
        test_pause();
    usleep(below(LONGEST_STEP_US));
    ck_assert_msg(!telling->has_ended, "the story ended before the cut");
    story_expect_failures(story);

    uint64_t moment = clock_now();

    cut_power();
    return moment;
}

static void
assert_survives(uint64_t seed, struct io_mode mode)
{
    struct story *story = story_new(seed);
    uint64_t digest;

    dice = seed;
    directory_empty(device.root_fd);
    insist_on(syncfs(device.root_fd) == 0);

    uint64_t moment = tell_until_cut(story, mode);

    if (below(2)) {
        child_start(recover, NULL);
        usleep(below(LONGEST_RECOVERY_US));
        cut_power();
    }
    story_start_pool(story, mode);
    pool_stop();
    cut_power(); /* what the recovery did must last */

    const char *wrong = story_judge(story, device.root_fd, moment, UINT64_MAX, &digest);

    ck_assert_msg(!wrong, "%s, %s, %s, seed %zu: %s", device.type, mode.method, mode.direct, (size_t) seed,
                  wrong);
    story_free(story);
}

START_TEST(a_shutdown_leaves_a_prefix_with_all_that_was_acknowledged)
{
    const char *lack = loop_device_open(&device, types[_i], test_dir());
    const char *wanted = getenv("CUTS");
    uint64_t cuts = wanted ? strtoull(wanted, NULL, 10) : IO_MODES;
    uint64_t made = 0;
    struct io_mode mode;

    if (lack) {
        (void) fprintf(stderr, "skipped: no power cut was tried on %s, because %s\n", types[_i], lack);
        return;
    }
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (int i = 0; made < cuts; i++)
        if (io_mode_get(i % IO_MODES, &mode))
            assert_survives(test_seed(1) * 1000000 + made++, mode);
    loop_device_close(&device);
    (void) fprintf(stderr, "%s: %zu power cuts\n", types[_i], (size_t) made);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("real cuts");
    TCase *tcase = test_case(suite, "cuts");

    tcase_set_timeout(tcase, 3600);
    tcase_add_loop_test(tcase, a_shutdown_leaves_a_prefix_with_all_that_was_acknowledged, 0, 2);
    return suite;
}
