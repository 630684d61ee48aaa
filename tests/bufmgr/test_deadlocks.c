/* test_deadlocks.c - cycles of waits: that each is found, who loses, and that nothing else is taken for one.
 */
#include "tests/support/puppet.h"

#include <string.h>

enum {
    LONG_CYCLE = 40, /* more than share one word of holder bits */
    AN_HOUR_MS = 3600 * 1000
};

static struct puppet *
new_holder(bool in_transaction, struct move move)
{
    struct puppet *puppet = puppet_new();

    if (in_transaction)
        puppet_do(puppet, MOVE(BEGIN));
    puppet_do(puppet, move);
    return puppet;
}

static struct move
exclusive(pp_block block)
{
    return MOVE(PIN, block, PP_EXCLUSIVE);
}

static void
assert_loses(const struct puppet *victim)
{
    ck_assert_int_eq(puppet_result(victim), -EDEADLK);
    ck_assert_msg(strstr(victim->message, "deadlock: process "), "%s", victim->message);
}

static void
assert_wins(struct puppet *puppet)
{
    ck_assert_msg(puppet_result(puppet) == 0, "it gave %d: %s", puppet->result, puppet->message);
    puppet_do(puppet, MOVE(LET_GO));
}

/* The victim has lost, and the winner waits on until it lets go. */
static void
resolve(struct puppet *victim, struct puppet *winner)
{
    assert_loses(victim);
    ck_assert(puppet_sleeps(winner));
    puppet_do(victim, MOVE(LET_GO));
    assert_wins(winner);
}

static void
assert_deadlocks(uint64_t count)
{
    ck_assert_uint_eq(backend_figure(stage, "deadlocks"), count);
}

/* Each is something that a transaction holds, and a call that has to wait for it. */
static const struct edge {
    struct move held, wanted;
    bool needs_transaction; /* or the call would not wait */
} edges[] = {
    {{MOVE_PIN, 0, PP_EXCLUSIVE}, {MOVE_PIN, 0, PP_EXCLUSIVE}, false},
    {{MOVE_PIN, 0, PP_EXCLUSIVE}, {MOVE_PIN, 0, PP_SHARED}, false},
    {{MOVE_PIN, 0, PP_SHARED}, {MOVE_PIN, 0, PP_EXCLUSIVE}, false},
    {{MOVE_PIN, 0, PP_SHARED}, {MOVE_PIN, 0, PP_ZERO}, false},
    {{MOVE_PIN, 0, 0}, {MOVE_PIN, 0, PP_CLEANUP}, false},
    {{MOVE_PIN, 0, PP_ZERO}, {MOVE_PIN, 0, 0}, false},
    {{MOVE_PIN, 0, PP_ZERO}, {MOVE_PEEK, 0, 0}, false},
    {{MOVE_EDIT, 0, 0}, {MOVE_PEEK, 0, 0}, false},
    {{MOVE_WRITE, 0, 0}, {MOVE_READ, 0, 0}, false},
    {{MOVE_READ, 0, 0}, {MOVE_WRITE, 0, 0}, false},
    {{MOVE_SIZE, 0, 0}, {MOVE_EXTEND, 0, 0}, false},
    {{MOVE_APPEND, 0, 0}, {MOVE_EXTEND, 0, 0}, false},
    {{MOVE_SIZE, 0, 0}, {MOVE_WRITE, PUPPET_BLOCKS, 0}, false},
    {{MOVE_READ, PUPPET_BLOCKS, 0}, {MOVE_APPEND, 0, 0}, true},
    {{MOVE_APPEND, 0, 0}, {MOVE_SIZE, 0, 0}, true},
    {{MOVE_APPEND, 0, 0}, {MOVE_READ, PUPPET_BLOCKS, 0}, true},
};

enum {
    EDGES = sizeof edges / sizeof *edges
};

/* If both are transactions, the one that waited later loses. Otherwise the transaction does. */
START_TEST(a_cycle_is_found_through_each_kind_of_wait_whoever_closes_it)
{
    const struct edge *edge = &edges[_i / 2];
    struct puppet *holder = new_holder(true, edge->held);
    struct puppet *waiter = new_holder(edge->needs_transaction, exclusive(1));

    puppet_block(_i % 2 ? holder : waiter, _i % 2 ? exclusive(1) : edge->wanted);
    assert_deadlocks(0);
    puppet_start(_i % 2 ? waiter : holder, _i % 2 ? edge->wanted : exclusive(1));
    if (edge->needs_transaction && _i % 2)
        resolve(waiter, holder);
    else
        resolve(holder, waiter);
    assert_deadlocks(1);
}
END_TEST

START_TEST(each_kind_of_wait_can_be_the_one_that_fails)
{
    struct puppet *holder = new_holder(true, edges[_i].held);
    struct puppet *waiter = new_holder(true, exclusive(1));

    puppet_block(holder, exclusive(1));
    puppet_start(waiter, edges[_i].wanted);
    resolve(waiter, holder);
}
END_TEST

START_TEST(a_reader_behind_a_waiting_writer_is_part_of_a_cycle)
{
    struct puppet *holder = new_holder(false, MOVE(PIN, 0, PP_SHARED));
    struct puppet *reader = new_holder(false, exclusive(1));
    struct puppet *writer = puppet_new();

    puppet_do(writer, MOVE(BEGIN));
    puppet_block(writer, exclusive(0));
    puppet_block(reader, MOVE(PIN, 0, PP_SHARED));
    puppet_start(holder, exclusive(1));
    assert_loses(writer);
    assert_wins(reader);
    assert_wins(holder);
    assert_deadlocks(1);
}
END_TEST

START_TEST(of_two_upgrades_one_fails_and_keeps_its_shared_lock)
{
    struct puppet *older = new_holder(true, MOVE(PIN, 0, PP_SHARED));
    struct puppet *younger = new_holder(true, MOVE(PIN, 0, PP_SHARED));
    struct puppet *writer = puppet_new();

    puppet_block(writer, exclusive(0));
    puppet_block(older, MOVE(LOCK, 0, PP_EXCLUSIVE));
    puppet_start(younger, MOVE(LOCK, 0, PP_EXCLUSIVE));
    resolve(younger, older);
    assert_wins(writer);
    assert_deadlocks(1);
}
END_TEST

/* Bit 0 of _i: the first to wait is a transaction. Bit 1: the second is. */
START_TEST(of_two_waits_for_cleanup_the_second_fails_unless_only_the_first_is_a_transaction)
{
    struct puppet *first = new_holder(_i & 1, MOVE(PIN));
    struct puppet *second = new_holder(_i & 2, MOVE(PIN));
    struct puppet *victim = _i == 1 ? first : second;

    puppet_block(first, MOVE(LOCK, 0, PP_CLEANUP));
    puppet_start(second, MOVE(LOCK, 0, PP_CLEANUP));
    ck_assert_int_eq(puppet_result(victim), -EDEADLK);
    puppet_do(victim, MOVE(LET_GO));
    assert_wins(victim == first ? second : first);
    assert_deadlocks(1);
}
END_TEST

/* With _i, the one transaction in it has long been asleep when the cycle closes. */
START_TEST(a_long_cycle_has_one_victim)
{
    struct puppet *ring[LONG_CYCLE];
    unsigned victim = _i ? LONG_CYCLE / 3 : LONG_CYCLE - 1;

    for (unsigned i = 0; i < LONG_CYCLE; i++)
        ring[i] = new_holder(_i && i == victim, MOVE(PIN, i, i % 2 ? PP_SHARED : PP_EXCLUSIVE));
    for (unsigned i = 0; i + 1 < LONG_CYCLE; i++)
        puppet_block(ring[i], exclusive(i + 1));
    assert_deadlocks(0);
    puppet_start(ring[LONG_CYCLE - 1], exclusive(0));
    assert_loses(ring[victim]);
    puppet_do(ring[victim], MOVE(LET_GO));
    for (unsigned i = 1; i < LONG_CYCLE; i++)
        assert_wins(ring[(victim + LONG_CYCLE - i) % LONG_CYCLE]);
    assert_deadlocks(1);
}
END_TEST

/* The hub closes three cycles with one wait. If it is the victim, that breaks them all. */
START_TEST(cycles_that_overlap_are_all_broken)
{
    bool hub_loses = _i;
    struct puppet *hub = puppet_new();
    struct puppet *spokes[3];

    if (hub_loses)
        puppet_do(hub, MOVE(BEGIN));
    for (unsigned i = 0; i < 3; i++) {
        puppet_do(hub, exclusive(i + 1));
        spokes[i] = new_holder(!hub_loses, MOVE(PIN, 0, PP_SHARED));
        puppet_block(spokes[i], exclusive(i + 1));
    }
    puppet_start(hub, exclusive(0));
    for (unsigned i = 0; i < (hub_loses ? 1 : 3); i++)
        assert_loses(hub_loses ? hub : spokes[i]);
    for (unsigned i = 0; i < (hub_loses ? 1 : 3); i++)
        puppet_do(hub_loses ? hub : spokes[i], MOVE(LET_GO));
    for (unsigned i = 0; i < (hub_loses ? 3 : 1); i++)
        assert_wins(hub_loses ? spokes[i] : hub);
    assert_deadlocks(hub_loses ? 1 : 3);
}
END_TEST

START_TEST(a_transaction_that_only_waits_for_a_cycle_is_not_its_victim)
{
    struct puppet *first = new_holder(false, exclusive(0));
    struct puppet *second = new_holder(false, exclusive(1));
    struct puppet *bystander = new_holder(true, exclusive(2));

    puppet_do(first, exclusive(3));
    puppet_block(first, exclusive(1));
    puppet_block(bystander, exclusive(3));
    puppet_start(second, exclusive(0));
    resolve(second, first);
    assert_wins(bystander);
    assert_deadlocks(1);
}
END_TEST

/* With _i it is a transaction, and then its lock_timeout does not spare it. */
START_TEST(a_lock_timeout_spares_a_backend_outside_a_transaction)
{
    struct puppet *untimed = new_holder(false, exclusive(0));
    struct puppet *timed = new_holder(_i, exclusive(1));

    puppet_do(timed, MOVE(SET_TIMEOUT, AN_HOUR_MS));
    puppet_block(untimed, exclusive(1));
    puppet_start(timed, exclusive(0));
    resolve(_i ? timed : untimed, _i ? untimed : timed);
}
END_TEST

START_TEST(under_the_pool_s_lock_timeout_a_cycle_lasts_until_one_s_time_is_up)
{
    stage_start(SMALL_POOL("lock_timeout=1h"));

    struct puppet *patient = new_holder(false, exclusive(0));
    struct puppet *hasty = new_holder(false, exclusive(1));

    puppet_do(hasty, MOVE(SET_TIMEOUT, 20));
    puppet_block(patient, exclusive(1));
    puppet_start(hasty, exclusive(0));
    ck_assert_int_eq(puppet_result(hasty), -ETIMEDOUT);
    puppet_do(hasty, MOVE(LET_GO));
    assert_wins(patient);
    assert_deadlocks(0);
    stage_tear_down();
}
END_TEST

/* `closer` waits last. */
static void
cross(struct puppet *other, struct puppet *closer)
{
    for (unsigned i = 0; i < 2; i++) {
        puppet_do(i ? closer : other, MOVE(BEGIN));
        puppet_do(i ? closer : other, MOVE(WRITE, i));
    }
    puppet_block(other, MOVE(WRITE, 1));
    puppet_start(closer, MOVE(WRITE, 0));
}

START_TEST(a_retry_keeps_its_age_and_the_next_transaction_does_not)
{
    struct puppet *rival = puppet_new();
    struct puppet *retrier = puppet_new();

    for (int round = 0; round < 3; round++) {
        cross(rival, retrier);
        resolve(round == 1 ? rival : retrier, round == 1 ? retrier : rival);
        puppet_do(rival, MOVE(BEGIN));
        puppet_do(rival, MOVE(COMMIT));
    }
}
END_TEST

/* The member that is killed would have lost, but is stopped. */
START_TEST(a_death_breaks_a_cycle_with_no_victim)
{
    struct puppet *doomed = new_holder(true, MOVE(EDIT, 0));
    struct puppet *survivor = new_holder(false, exclusive(1));

    puppet_block(doomed, exclusive(1));
    process_freeze(doomed->pid);
    puppet_block(survivor, exclusive(0));
    puppet_kill(doomed);
    assert_wins(survivor);
    ck_assert_uint_eq(word_in_pool(stage_file, 0), 0);
    assert_deadlocks(0);
}
END_TEST

START_TEST(a_slot_s_next_occupant_does_not_inherit_its_wait)
{
    struct puppet *survivor = new_holder(true, exclusive(1));
    struct puppet *doomed = puppet_new();

    puppet_block(doomed, exclusive(1));
    puppet_kill(doomed);

    struct puppet *heir = new_holder(false, exclusive(0));

    ck_assert_uint_eq(heir->slot, doomed->slot);
    puppet_block(survivor, exclusive(0));
    puppet_do(heir, MOVE(LET_GO));
    assert_wins(survivor);
}
END_TEST

/* The waiter's way is clear after the commit, but it is slow to wake. The holder still has the lock. */
START_TEST(a_waiter_that_has_been_woken_makes_no_cycle)
{
    struct puppet *holder = new_holder(false, _i ? MOVE(PIN, 0, PP_ZERO) : MOVE(EDIT, 0));
    struct puppet *waiter = new_holder(false, exclusive(1));

    puppet_block(waiter, _i ? MOVE(PIN, 0) : MOVE(PEEK, 0));
    process_freeze(waiter->pid);
    puppet_do(holder, MOVE(COMMIT));
    puppet_do(holder, MOVE(BEGIN));
    if (_i)
        puppet_do(holder, MOVE(WRITE, 0)); /* a bare pin does not wait for this edit */
    puppet_block(holder, exclusive(1));
    kill(waiter->pid, SIGCONT);
    assert_wins(waiter);
    assert_wins(holder);
    assert_deadlocks(0);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("deadlocks");
    TCase *tcase = test_case(suite, "cycles");

    tcase_add_checked_fixture(tcase, stage_set_up, stage_tear_down);
    tcase_add_loop_test(tcase, a_cycle_is_found_through_each_kind_of_wait_whoever_closes_it, 0, 2 * EDGES);
    tcase_add_loop_test(tcase, each_kind_of_wait_can_be_the_one_that_fails, 0, EDGES);
    tcase_add_test(tcase, a_reader_behind_a_waiting_writer_is_part_of_a_cycle);
    tcase_add_test(tcase, of_two_upgrades_one_fails_and_keeps_its_shared_lock);
    tcase_add_loop_test(
        tcase, of_two_waits_for_cleanup_the_second_fails_unless_only_the_first_is_a_transaction, 0, 4);
    tcase_add_loop_test(tcase, a_long_cycle_has_one_victim, 0, 2);
    tcase_add_loop_test(tcase, cycles_that_overlap_are_all_broken, 0, 2);
    tcase_add_test(tcase, a_transaction_that_only_waits_for_a_cycle_is_not_its_victim);
    tcase_add_loop_test(tcase, a_lock_timeout_spares_a_backend_outside_a_transaction, 0, 2);
    tcase_add_test(tcase, a_retry_keeps_its_age_and_the_next_transaction_does_not);
    tcase_add_test(tcase, a_death_breaks_a_cycle_with_no_victim);
    tcase_add_test(tcase, a_slot_s_next_occupant_does_not_inherit_its_wait);
    tcase_add_loop_test(tcase, a_waiter_that_has_been_woken_makes_no_cycle, 0, 2);
    tcase_add_test(test_case(suite, "settings"),
                   under_the_pool_s_lock_timeout_a_cycle_lasts_until_one_s_time_is_up);
    return suite;
}
