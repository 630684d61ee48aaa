/* test_async_locks.c - locks with PP_ASYNC: who rings for them, and their part in deadlocks. */
#include "bufmgr/wishes.h"
#include "tests/support/events.h"
#include "tests/support/puppet.h"

static const struct conflict {
    unsigned held, wanted;
} conflicts[] = {
    {PP_EXCLUSIVE, PP_SHARED}, {PP_EXCLUSIVE, PP_EXCLUSIVE}, {PP_SHARED, PP_EXCLUSIVE},
    {0, PP_CLEANUP},           {PP_SHARED, PP_ZERO},         {PP_ZERO, 0},
};

enum {
    CONFLICTS = sizeof conflicts / sizeof *conflicts
};

static pp_page page;

static int
try_pin(pp_block block, unsigned flags)
{
    return pp_pin(stage_file, block, flags | PP_ASYNC, &page);
}

static struct puppet *
new_holder(pp_block block, unsigned flags)
{
    struct puppet *holder = puppet_new();

    puppet_do(holder, MOVE(PIN, block, flags));
    return holder;
}

static void
let_go(void)
{
    assert_ok(pp_rollback(stage));
    assert_ok(pp_release(&page));
}

START_TEST(the_holder_rings_as_it_lets_go_or_dies)
{
    struct conflict conflict = conflicts[_i / 2];
    struct puppet *holder = new_holder(0, conflict.held);

    assert_in_progress(try_pin(0, conflict.wanted));
    ck_assert(!holders_include(&stage->pool.bufmgr.holders,
                               (uint32_t) (stage_descriptor(0) - bufmgr_descriptor(&stage->pool.bufmgr, 0)),
                               HOLDS_PIN, stage->pool.member.slot));
    events_come_within(stage, 0);
    assert_ok(pp_event_clear(stage));
    assert_in_progress(try_pin(0, conflict.wanted));
    ck_assert(!events_were_rung(stage));
    if (_i % 2)
        puppet_kill(holder);
    else
        puppet_do(holder, MOVE(LET_GO));
    ck_assert(events_were_rung(stage));
    events_await(stage);
    assert_ok(events_pin(stage, stage_file, 0, conflict.wanted, &page));
    let_go();
}
END_TEST

START_TEST(others_who_come_and_go_do_not_ring)
{
    struct puppet *holder = new_holder(0, PP_SHARED);
    struct puppet *passer = puppet_new();

    assert_in_progress(try_pin(0, _i ? PP_CLEANUP : PP_EXCLUSIVE));
    puppet_do(passer, MOVE(READ, 0));
    puppet_do(passer, MOVE(WRITE, 1));
    ck_assert(!events_were_rung(stage));
    puppet_do(holder, MOVE(LET_GO));
    ck_assert(events_were_rung(stage));
    ck_assert(!(word_load(&stage_descriptor(0)->lock.word) & LOCK_LISTENERS));
}
END_TEST

/* As if it had been stopped right after the swap of its commit. */
static void
commit_without_settling(const struct puppet *holder)
{
    AO_t *commits = &stage->pool.wal.slots[holder->slot].commits;

    word_store(commits, commit_next(word_load(commits), 0));
}

/* It counts events against the time that they took, so a slow machine cannot fail it. */
START_TEST(a_long_wait_wakes_in_vain_every_20_ms_at_most)
{
    struct puppet *holder = new_holder(0, _i ? PP_ZERO : PP_EXCLUSIVE);

    if (_i)
        commit_without_settling(holder);
    events_settle(stage);

    uint64_t start = clock_now();

    for (uint64_t wakes = 1; wakes <= 4; wakes++) {
        assert_in_progress(try_pin(0, PP_SHARED));
        if (!events_come_within(stage, 50))
            break;
        ck_assert_uint_ge(clock_now() - start, wakes * 20 * NS_PER_MS);
        assert_ok(pp_event_clear(stage));
    }
    assert_ok(pp_event_clear(stage));
    ck_assert(!events_come_within(stage, 45));
    puppet_kill(holder);
}
END_TEST

START_TEST(more_waits_than_a_bell_has_keys_are_all_heard)
{
    struct puppet *many = puppet_new();
    struct puppet *last = new_holder(BELL_KEYS + 1, _i ? PP_SHARED : PP_EXCLUSIVE);

    puppet_do(many, MOVE(BEGIN));
    for (pp_block block = 0; block <= BELL_KEYS; block++)
        puppet_do(many, MOVE(WRITE, block));
    for (pp_block block = 0; block <= BELL_KEYS + 1; block++)
        assert_in_progress(try_pin(block, PP_EXCLUSIVE));
    ck_assert(!events_were_rung(stage));
    puppet_do(last, MOVE(LET_GO));
    ck_assert(events_were_rung(stage));
}
END_TEST

START_TEST(a_wait_has_no_place_in_the_queue)
{
    new_holder(0, PP_SHARED);
    assert_in_progress(try_pin(0, PP_EXCLUSIVE));
    new_holder(0, PP_SHARED | PP_NOWAIT);
    assert_fails(try_pin(0, PP_EXCLUSIVE | PP_NOWAIT), EAGAIN, "PP_NOWAIT");
}
END_TEST

START_TEST(an_upgrade_that_has_to_wait_keeps_the_shared_lock)
{
    struct puppet *reader = new_holder(0, PP_SHARED);

    assert_ok(pp_begin(stage, 0));
    assert_ok(try_pin(0, PP_SHARED));
    assert_in_progress(pp_lock(&page, PP_EXCLUSIVE | PP_HOLD | PP_ASYNC));
    puppet_do(reader, MOVE(LET_GO));
    puppet_start(reader, MOVE(PIN, 0, PP_EXCLUSIVE | PP_NOWAIT));
    ck_assert_int_eq(puppet_result(reader), -EAGAIN);
    events_await(stage);
    assert_ok(pp_lock(&page, PP_EXCLUSIVE | PP_HOLD | PP_ASYNC));
    assert_fails(pp_lock(&page, PP_ASYNC), EINVAL, "pp_lock: the flags");
    let_go();
}
END_TEST

START_TEST(a_stream_tries_a_locked_page_again)
{
    struct puppet *holder = new_holder(0, PP_EXCLUSIVE);
    pp_stream *stream;

    assert_ok(pp_stream_range(stage_file, 0, 1, PP_SHARED | PP_ASYNC, &stream));
    assert_in_progress(pp_stream_next(stream, &page, NULL));
    puppet_do(holder, MOVE(LET_GO));
    events_await(stage);
    ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 1);
    let_go();
    assert_ok(pp_stream_close(stream));
}
END_TEST

START_TEST(lock_timeout_ends_a_wait_that_is_repeated)
{
    new_holder(0, PP_EXCLUSIVE);
    assert_ok(pp_set(stage, "lock_timeout", "10ms"));
    assert_fails(events_pin(stage, stage_file, 0, PP_SHARED, &page), ETIMEDOUT, "lock_timeout");
    assert_in_progress(try_pin(0, PP_SHARED));
}
END_TEST

/* ---- Deadlocks ---- */

static void
begin_and_keep(pp_backend *backend, pp_file *file, pp_block block, unsigned mode)
{
    assert_ok(pp_begin(backend, 0));
    assert_ok(pp_pin(file, block, mode | PP_HOLD, &page));
    assert_ok(pp_release(&page));
}

static struct puppet *
new_rival(bool in_transaction)
{
    struct puppet *rival = puppet_new();

    if (in_transaction)
        puppet_do(rival, MOVE(BEGIN));
    puppet_do(rival, MOVE(PIN, 1, PP_EXCLUSIVE));
    return rival;
}

START_TEST(a_younger_transaction_loses_when_it_repeats_its_call)
{
    struct puppet *rival = new_rival(_i);

    begin_and_keep(stage, stage_file, 0, PP_EXCLUSIVE);
    puppet_block(rival, MOVE(PIN, 0, PP_SHARED));
    assert_in_progress(try_pin(1, PP_SHARED));
    events_await(stage);
    assert_fails(try_pin(1, PP_SHARED), EDEADLK, "data, block 1: deadlock");
    assert_ok(pp_rollback(stage));
    assert_ok(puppet_result(rival));
}
END_TEST

START_TEST(a_blocked_transaction_loses_to_an_older_one_that_repeats_its_call)
{
    struct puppet *rival = new_rival(true);
    int status = -EINPROGRESS;

    begin_and_keep(stage, stage_file, 0, PP_EXCLUSIVE);
    assert_in_progress(try_pin(1, PP_SHARED));
    puppet_block(rival, MOVE(PIN, 0, PP_SHARED));
    await_that(events_were_rung(stage));
    events_await(stage);
    assert_in_progress(try_pin(1, PP_SHARED));
    ck_assert_int_eq(puppet_result(rival), -EDEADLK);
    puppet_do(rival, MOVE(LET_GO));
    events_repeat(stage, status, try_pin(1, PP_SHARED));
    assert_ok(status);
    let_go();
}
END_TEST

START_TEST(a_call_that_was_given_up_makes_no_deadlock)
{
    struct puppet *rival = new_rival(true);

    begin_and_keep(stage, stage_file, 0, PP_EXCLUSIVE);
    for (int tries = 0; tries <= _i; tries++)
        assert_in_progress(try_pin(1, PP_SHARED));
    puppet_block(rival, MOVE(PIN, 0, PP_SHARED));
    await_that(events_were_rung(stage));
    events_await(stage);
    assert_ok(pp_event_clear(stage));
    for (int i = 0; i < MAX_WISHES; i++)
        ck_assert(!wishes_of(&stage->pool.bufmgr, stage->pool.member.slot)[i].wanted);
    assert_ok(pp_commit(stage));
    assert_ok(puppet_result(rival));
    ck_assert_uint_eq(backend_figure(stage, "deadlocks"), 0);
}
END_TEST

/* The transaction waits all along, so the call was repeated in its time. But the third came after that. */
START_TEST(waits_that_never_overlapped_make_no_deadlock)
{
    const struct member *member = &stage->pool.member;
    struct puppet *third = new_holder(2, PP_EXCLUSIVE);
    struct puppet *rival = new_rival(true);
    pp_page mine;

    assert_ok(pp_pin(stage_file, 0, PP_EXCLUSIVE, &mine));
    puppet_block(rival, MOVE(PIN, 2, PP_SHARED));
    assert_in_progress(try_pin(1, PP_SHARED));
    assert_in_progress(try_pin(1, PP_SHARED));
    assert_ok(pp_event_clear(stage));
    puppet_block(third, MOVE(PIN, 0, PP_SHARED));
    wake_slot(member, rival->slot, word_load(&member->waits[rival->slot]));
    ck_assert(puppet_sleeps(rival));
    ck_assert_uint_eq(backend_figure(stage, "deadlocks"), 0);

    assert_in_progress(try_pin(1, PP_SHARED));
    ck_assert_int_eq(puppet_result(rival), -EDEADLK);
    assert_ok(pp_release(&mine));
    assert_ok(puppet_result(third));
}
END_TEST

/* The call was last repeated while another had the page, and may have been given up before this holder came.
 */
START_TEST(a_call_does_not_count_against_a_holder_that_came_after_it)
{
    struct puppet *earlier = new_holder(1, PP_EXCLUSIVE);
    pp_backend *rival = pool_attach();
    pp_file *file;
    pp_page mine;

    assert_ok(pp_open(rival, "data", 0, &file));
    assert_ok(pp_pin(stage_file, 0, PP_EXCLUSIVE, &mine));
    assert_ok(pp_begin(rival, 0));
    assert_in_progress(pp_pin(file, 0, PP_SHARED | PP_ASYNC, &page));
    assert_in_progress(try_pin(1, PP_SHARED));
    assert_in_progress(try_pin(1, PP_SHARED));
    puppet_do(earlier, MOVE(LET_GO));
    assert_ok(pp_pin(file, 1, PP_EXCLUSIVE | PP_HOLD, &page) || pp_release(&page));
    assert_in_progress(pp_pin(file, 0, PP_SHARED | PP_ASYNC, &page));

    assert_in_progress(try_pin(1, PP_SHARED));
    ck_assert(events_were_rung(rival));
    assert_fails(pp_pin(file, 0, PP_SHARED | PP_ASYNC, &page), EDEADLK, "deadlock");
    assert_ok(pp_release(&mine));
    pp_detach(rival);
}
END_TEST

/* Two backends of one thread. Each transaction takes its own page and then the other's, and retries at once.
 */
struct contender {
    pp_backend *backend;
    pp_file *file;
    pp_block blocks[2];
    unsigned first_mode, step, losses;
};

static void
contend(struct contender *self)
{
    assert_ok(pp_event_clear(self->backend));
    while (self->step < 2) {
        unsigned mode = self->step == 0 ? self->first_mode : PP_EXCLUSIVE;
        int status = pp_pin(self->file, self->blocks[self->step], mode | PP_HOLD | PP_ASYNC, &page);

        if (status == -EINPROGRESS)
            return;
        if (status == -EDEADLK) {
            assert_ok(pp_rollback(self->backend));
            assert_ok(pp_begin(self->backend, 0));
            self->step = 0;
            self->losses++;
        } else {
            assert_ok(status);
            assert_ok(pp_release(&page));
            self->step++;
        }
    }
    assert_ok(pp_commit(self->backend));
}

START_TEST(two_transactions_of_one_loop_both_get_through)
{
    bool upgrades = _i;
    struct contender contenders[2];

    for (unsigned i = 0; i < 2; i++) {
        struct contender *made = &contenders[i];

        *made = (struct contender){pool_attach(), .blocks = {upgrades ? 0 : i, upgrades ? 0 : 1 - i},
                                   .first_mode = upgrades ? PP_SHARED : PP_EXCLUSIVE, .step = 1};
        assert_ok(pp_open(made->backend, "data", 0, &made->file));
        begin_and_keep(made->backend, made->file, made->blocks[0], made->first_mode);
    }
    contend(&contenders[0]);
    contend(&contenders[1]);
    for (unsigned turn = 0; contenders[0].step < 2 || contenders[1].step < 2; turn++)
        if (contenders[turn % 2].step < 2 && events_come_within(contenders[turn % 2].backend, 1))
            contend(&contenders[turn % 2]);
    ck_assert_uint_eq(contenders[0].losses, 0);
    ck_assert_uint_ge(contenders[1].losses, 1);
    pp_detach(contenders[0].backend);
    pp_detach(contenders[1].backend);
}
END_TEST

/* The winner does not get round to its call, so the retry gives way for as long as it ever does. */
START_TEST(a_retry_that_gives_way_wakes_in_vain_once_at_most)
{
    pp_backend *winner = pool_attach();
    pp_file *file;
    unsigned wakes = 0;
    int status;

    assert_ok(pp_open(winner, "data", 0, &file));
    begin_and_keep(winner, file, 1, PP_EXCLUSIVE);
    begin_and_keep(stage, stage_file, 0, PP_EXCLUSIVE);
    assert_in_progress(pp_pin(file, 0, PP_SHARED | PP_ASYNC, &page));
    assert_in_progress(try_pin(1, PP_SHARED));
    assert_in_progress(pp_pin(file, 0, PP_SHARED | PP_ASYNC, &page));
    assert_fails(try_pin(1, PP_SHARED), EDEADLK, "deadlock");
    assert_ok(pp_rollback(stage));
    events_come_within(stage, 0); /* a new descriptor is readable, but gets no ring that was sent before */
    assert_ok(pp_event_clear(stage));
    assert_ok(pp_begin(stage, 0));
    for (; (status = try_pin(0, PP_EXCLUSIVE)) == -EINPROGRESS; wakes++)
        events_await(stage);
    assert_ok(status);
    ck_assert_uint_le(wakes, 2);
    let_go();
    pp_detach(winner);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("async_locks");
    TCase *tcase = test_case(suite, "async_locks");

    tcase_add_checked_fixture(tcase, stage_set_up, stage_tear_down);
    tcase_add_loop_test(tcase, the_holder_rings_as_it_lets_go_or_dies, 0, 2 * CONFLICTS);
    tcase_add_loop_test(tcase, others_who_come_and_go_do_not_ring, 0, 2);
    tcase_add_loop_test(tcase, a_long_wait_wakes_in_vain_every_20_ms_at_most, 0, 2);
    tcase_add_loop_test(tcase, more_waits_than_a_bell_has_keys_are_all_heard, 0, 2);
    tcase_add_test(tcase, a_wait_has_no_place_in_the_queue);
    tcase_add_test(tcase, an_upgrade_that_has_to_wait_keeps_the_shared_lock);
    tcase_add_test(tcase, a_stream_tries_a_locked_page_again);
    tcase_add_test(tcase, lock_timeout_ends_a_wait_that_is_repeated);
    tcase_add_loop_test(tcase, a_younger_transaction_loses_when_it_repeats_its_call, 0, 2);
    tcase_add_test(tcase, a_blocked_transaction_loses_to_an_older_one_that_repeats_its_call);
    tcase_add_loop_test(tcase, a_call_that_was_given_up_makes_no_deadlock, 0, 2);
    tcase_add_test(tcase, waits_that_never_overlapped_make_no_deadlock);
    tcase_add_test(tcase, a_call_does_not_count_against_a_holder_that_came_after_it);
    tcase_add_loop_test(tcase, two_transactions_of_one_loop_both_get_through, 0, 2);
    tcase_add_test(tcase, a_retry_that_gives_way_wakes_in_vain_once_at_most);
    return suite;
}
