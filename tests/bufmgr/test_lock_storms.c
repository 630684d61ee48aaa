/* test_lock_storms.c - many backends at a few pages, with every kind of wait at once, and with kills. */
#include "tests/support/puppet.h"

#include <sched.h>
#include <stdio.h>

enum {
    RIVALS = 6,
    PAGES = 4,
    ROUNDS = 1500,
    KILLS = 60,
    /* The oldest transaction wins, so one loses mostly to the few that were there before it. */
    MOST_RETRIES = 100
};

enum way {
    BY_READ,
    BY_WRITE,
    BY_PEEK,
    BY_CLEANUP,
    BY_END,
    BY_UPGRADE, /* the only one that can deadlock when pages are taken in order */
    WAYS
};

static struct storm {
    bool ordered;
    AO_t over, commits, most_retries, seeds;
} * storm;

static int
move_one(pp_file *file, pp_block block, enum way way)
{
    uint64_t word = 0;
    ssize_t status = 0;
    pp_page page;

    switch (way) {
    case BY_READ:
        status = pp_pread(file, &word, sizeof word, block * SMALL_PAGE);
        break;
    case BY_WRITE:
        status = pp_pwrite(file, &word, sizeof word, block * SMALL_PAGE + sizeof word);
        break;
    case BY_PEEK:
        return pp_peek(file, block, &(pp_view){0});
    case BY_CLEANUP:
        status = pp_pin(file, block, PP_CLEANUP | PP_HOLD, &page);
        pp_release(&page);
        break;
    case BY_END:
        return block % 2 ? pp_size(file, &word) : pp_append(file, "", 1, NULL);
    default:
        if ((status = pp_pread(file, &word, sizeof word, block * SMALL_PAGE)) >= 0)
            status = pp_pwrite(file, &(uint64_t){word + 1}, sizeof word, block * SMALL_PAGE);
    }
    return status < 0 ? (int) status : 0;
}

/* Takes the pages in order, and then the end. A cleanup lock can wait for a mere pin, so it has no order. */
static int
work_in_order(pp_file *file, uint64_t random)
{
    int status = 0;

    for (pp_block block = 0; status == 0 && block < PAGES; block++) {
        if (test_random(&random) % 2)
            status = move_one(file, block, (enum way)(test_random(&random) % BY_CLEANUP));
        if (test_random(&random) % 4 == 0)
            sched_yield();
    }
    return status < 0 ? status : move_one(file, test_random(&random), BY_END);
}

/* Among other things, adds one to two of the pages' first words. */
static int
work_in_any_order(pp_file *file, uint64_t random)
{
    int status = 0;

    for (int step = 0; status == 0 && step < 4; step++) {
        enum way way = step % 2 ? BY_UPGRADE : (enum way)(test_random(&random) % BY_UPGRADE);

        status = move_one(file, test_random(&random) % PAGES, way);
        if (test_random(&random) % 4 == 0)
            sched_yield();
    }
    return status;
}

static int
be_rival(pp_backend *backend, pp_file *file)
{
    uint64_t random = test_seed(1) << 16 | word_add(&storm->seeds, 1);
    int status = 0;

    while (status == 0 && !word_load(&storm->over)) {
        uint64_t plan = test_random(&random);
        AO_t retries = 0;

        do {
            word_raise(&storm->most_retries, retries++);
            pp_begin(backend, 0);
            status = storm->ordered ? work_in_order(file, plan) : work_in_any_order(file, plan);
            status = status < 0 ? (pp_rollback(backend), status) : pp_commit(backend);
        } while (status == -EDEADLK);
        word_add(&storm->commits, 1);
    }
    if (status < 0)
        (void) fprintf(stderr, "a rival failed: %s\n", pp_errmsg());
    return status;
}

static void
run_storm(bool ordered, unsigned kills)
{
    struct actor rivals[RIVALS];
    uint64_t random = test_seed(1);

    storm = shared_alloc(sizeof *storm);
    storm->ordered = ordered;
    for (int i = 0; i < RIVALS; i++)
        rivals[i] = actor_start(be_rival);
    for (unsigned part = 0; part <= kills; part++) {
        struct actor *victim = &rivals[test_random(&random) % RIVALS];
        AO_t goal = word_load(&storm->commits) + ROUNDS / (kills + 1);

        await_that(word_load(&storm->commits) >= goal || actor_is_done(victim));
        ck_assert(!actor_is_done(victim));
        if (part < kills) {
            child_kill(victim->pid);
            *victim = actor_start(be_rival);
        }
    }
    word_store(&storm->over, true);
    for (int i = 0; i < RIVALS; i++)
        ck_assert_int_eq(actor_result(&rivals[i]), 0);
    for (int i = 0; i < RIVALS; i++)
        child_kill(rivals[i].pid);
    pool_await_stat("backends", 1);
    ck_assert_uint_gt(backend_figure(stage, "lock_waits"), 0);
}

START_TEST(locks_that_are_taken_in_order_never_give_a_deadlock)
{
    run_storm(true, _i ? KILLS : 0);
    ck_assert_uint_eq(storm->most_retries, 0);
    ck_assert_uint_eq(backend_figure(stage, "deadlocks"), 0);
}
END_TEST

START_TEST(retried_transactions_all_get_through_and_lose_no_update)
{
    unsigned kills = _i ? KILLS : 0;
    uint64_t sum = 0;

    run_storm(false, kills);
    for (pp_block block = 0; block < PAGES; block++)
        sum += word_in_pool(stage_file, block);
    /* One that was killed may have committed without counting it. */
    ck_assert_uint_eq(sum % 2, 0);
    ck_assert_uint_ge(sum / 2, storm->commits);
    ck_assert_uint_le(sum / 2, storm->commits + kills);
    ck_assert_uint_gt(backend_figure(stage, "deadlocks"), 0);
    ck_assert_uint_le(storm->most_retries, MOST_RETRIES);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("lock storms");
    TCase *tcase = test_case(suite, "storms");

    tcase_add_checked_fixture(tcase, stage_set_up, stage_tear_down);
    tcase_add_loop_test(tcase, locks_that_are_taken_in_order_never_give_a_deadlock, 0, 2);
    tcase_add_loop_test(tcase, retried_transactions_all_get_through_and_lose_no_update, 0, 2);
    return suite;
}
