/* test_leaving.c - however a backend goes, or misuses its pages, it leaves nothing held; and what that costs.
 */
#include "bufmgr/footprint.h"
#include "tests/support/puppet.h"
#include "tests/support/stepper.h"

#include "bufmgr/commit.h"
#include "bufmgr/open_file.h"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- Out of a wait ---- */

static const struct wait {
    struct move held, first, wanted; /* by another; by the leaver, before it waits; and then */
} waits[] = {
    {{MOVE_PIN, 0, PP_EXCLUSIVE}, {MOVE_COMMIT, 0, 0}, {MOVE_PIN, 0, PP_EXCLUSIVE}},
    {{MOVE_PIN, 0, PP_EXCLUSIVE}, {MOVE_COMMIT, 0, 0}, {MOVE_READ, 0, 0}},
    {{MOVE_PIN, 0, PP_SHARED}, {MOVE_EDIT, 1, 0}, {MOVE_PIN, 0, PP_EXCLUSIVE}},
    {{MOVE_PIN, 0, PP_SHARED}, {MOVE_READ, 0, 0}, {MOVE_WRITE, 0, 0}},
    {{MOVE_PIN, 0, 0}, {MOVE_EDIT, 1, 0}, {MOVE_PIN, 0, PP_CLEANUP}},
    {{MOVE_PIN, 0, PP_ZERO}, {MOVE_EDIT, 1, 0}, {MOVE_PIN, 0, 0}},
    {{MOVE_EDIT, 0, 0}, {MOVE_EDIT, 1, 0}, {MOVE_PEEK, 0, 0}},
    {{MOVE_SIZE, 0, 0}, {MOVE_COMMIT, 0, 0}, {MOVE_WRITE, PUPPET_BLOCKS, 0}},
    {{MOVE_SIZE, 0, 0}, {MOVE_COMMIT, 0, 0}, {MOVE_EXTEND, 0, 0}},
    {{MOVE_SIZE, 0, 0}, {MOVE_SIZE, 0, 0}, {MOVE_APPEND, 0, 0}},
    {{MOVE_APPEND, 0, 0}, {MOVE_EDIT, 1, 0}, {MOVE_SIZE, 0, 0}},
};

enum {
    WAITS = sizeof waits / sizeof *waits
};

static void
leave(struct puppet *leaver, int way)
{
    puppet_interrupt(leaver, way % 2 ? PUPPET_EXIT : PUPPET_JUMP_OUT);
    ck_assert_uint_eq(backend_figure(stage, "backends_reclaimed"), 0);
    pool_assert_sound();
}

/* The fixture sees to it that nothing is held at the end. */
START_TEST(a_detach_out_of_a_wait_for_a_page_leaves_nothing_behind)
{
    const struct wait *wait = &waits[_i / 2];
    struct puppet *holder = puppet_new();
    struct puppet *leaver = puppet_new();
    uint64_t bytes;

    puppet_do(holder, MOVE(BEGIN));
    puppet_do(holder, wait->held);
    puppet_do(leaver, MOVE(BEGIN));
    puppet_do(leaver, wait->first);
    puppet_block(leaver, wait->wanted);
    leave(leaver, _i);
    ck_assert_uint_eq(word_load(&stage->pool.member.slots[leaver->slot].wanted), 0);
    ck_assert_uint_eq(word_load(&stage->pool.member.slots[leaver->slot].blockings) % 2, 0);
    puppet_do(holder, MOVE(LET_GO));
    ck_assert_uint_eq(word_in_pool(stage_file, 1), 0);
    assert_ok(pp_size(stage_file, &bytes));
    ck_assert_uint_eq(bytes, (uint64_t) PUPPET_BLOCKS * SMALL_PAGE);
    assert_ok(pp_truncate(stage_file, 0));
}
END_TEST

START_TEST(readers_behind_a_writer_that_detaches_are_woken)
{
    struct puppet *puppets[] = {puppet_new(), puppet_new(), puppet_new()};

    puppet_do(puppets[0], MOVE(PIN, 0, PP_SHARED));
    puppet_block(puppets[1], MOVE(PIN, 0, PP_EXCLUSIVE));
    puppet_block(puppets[2], MOVE(READ, 0));
    leave(puppets[1], _i);
    ck_assert_int_eq(puppet_result(puppets[2]), 0);
}
END_TEST

/* It has taken a buffer for the page by then. */
START_TEST(a_detach_out_of_a_wait_for_the_table_leaves_nothing_behind)
{
    const struct bufmgr *bufmgr = &stage->pool.bufmgr;
    struct bucket_hold hold = {.bucket = buftable_bucket(&bufmgr->table, stage_file->first_tag)};
    struct puppet *leaver = puppet_new();

    assert_ok(buftable_lock(&bufmgr->table, bufmgr->member, &hold, true));
    puppet_start(leaver, MOVE(READ, 0));
    while (pool_stat("pinned_buffers") == 0 || process_state(leaver->pid) != 'S')
        test_pause();
    leave(leaver, _i);
    buftable_unlock(&bufmgr->table, bufmgr->member, hold);
    ck_assert_uint_eq(word_in_pool(stage_file, 0), 0);
}
END_TEST

/* One waits for its own truncate, and one for that truncate's claim. */
START_TEST(a_detach_out_of_a_wait_for_a_worker_leaves_nothing_behind)
{
    struct puppet *leavers[] = {puppet_new(), puppet_new()};
    pid_t worker = worker_await_idle(stage, stage->pool.member.max_backends);
    uint64_t bytes;

    process_freeze(worker);
    for (int i = 0; i < 2; i++) {
        puppet_do(leavers[i], MOVE(EDIT, i, MOVE_ELSEWHERE));
        puppet_start(leavers[i], i ? MOVE(READ, 0) : MOVE(TRUNCATE, 1));
        await_that(slot_wait(stage, leavers[i]->slot) == WAIT_IO || !puppet_is_busy(leavers[i]));
    }
    leave(leavers[0], _i);
    leave(leavers[1], _i);
    kill(worker, SIGCONT);
    assert_ok(pp_size(stage_file, &bytes));
    ck_assert_uint_eq(bytes, SMALL_PAGE);
}
END_TEST

/* ---- Stale copies ---- */

enum since {
    NOTHING_PINNED,
    SAME_BLOCK_PINNED,
    OTHER_BLOCK_IN_ITS_BUFFER,
    FILE_CLOSED,
    SINCES
};

START_TEST(a_stale_copy_of_a_page_can_do_nothing)
{
    pp_page page, copy;
    pp_file *file;
    void *bytes;

    stage_start(SMALL_POOL("max_files=4"));
    assert_ok(pp_open(stage, "other", 0, &file));
    assert_ok(pp_pin(file, 0, PP_EXCLUSIVE, &page));

    pp_page stale = page;

    assert_ok(pp_release(&page));
    if (_i == OTHER_BLOCK_IN_ITS_BUFFER)
        assert_ok(pp_evict(file));
    if (_i == SAME_BLOCK_PINNED)
        assert_ok(pp_pin(file, 0, 0, &page));
    for (pp_block block = 1; _i == OTHER_BLOCK_IN_ITS_BUFFER && page.data != stale.data; block++) {
        assert_ok(pp_release(&page));
        assert_ok(pp_pin(file, block, 0, &page));
    }
    if (_i == FILE_CLOSED)
        assert_ok(pp_close(file));
    for (unsigned mode = PP_SHARED; mode <= PP_CLEANUP; mode <<= 1)
        assert_fails(pp_lock(&stale, mode), EINVAL, "already released");
    if (page.data)
        assert_ok(pp_lock(&page, PP_EXCLUSIVE));
    assert_fails(pp_edit(&stale, 0, 1, &bytes), EINVAL, "already released");
    assert_fails(pp_unlock(&stale), EINVAL, "already released");
    assert_fails(pp_retain(&stale, &copy), EINVAL, "already released");
    assert_fails(pp_release(&stale), EINVAL, "already released");
    ck_assert_uint_eq(backend_figure(stage, "pinned_buffers"), page.data != NULL);
    if (page.data)
        assert_ok(pp_unlock(&page));
    assert_ok(pp_release(&page));
    stage_tear_down();
}
END_TEST

/* ---- Reclaiming ---- */

static int
undo_edits_of_stage(void *arg)
{
    (void) arg;
    stepper_begin();
    commit_reclaim(&stage->pool.bufmgr, stage->pool.member.slot);
    stepper_end();
    return 0;
}

/*
 * The test's backend stands for a dead one: it has an edit open, and has the word of block 0, where it waits
 * for a reader. A child does the launcher's part. After `steps` of that, the reader upgrades and edits.
 */
static void
upgrade_during_reclaim(struct puppet *reader, struct stepper *stepper, size_t steps)
{
    pp_page edited, awaited;

    puppet_do(reader, MOVE(BEGIN));
    puppet_do(reader, MOVE(READ, 0));
    assert_ok(word_begin_edit(stage_file, 1, 1, &edited));
    assert_ok(pp_pin(stage_file, 0, 0, &awaited));
    ck_assert(lwlock_try_own(&stage->pool.member, &stage_descriptor(0)->lock));
    ck_assert(stepper_await_begin(stepper, child_start(undo_edits_of_stage, NULL)));

    bool is_midway = steps > 0 ? stepper_hop_to(stepper, steps) : !stepper_record(stepper);

    puppet_do(reader, MOVE(EDIT, 0));
    if (is_midway && ptrace(PTRACE_CONT, stepper->child, 0L, 0L) == 0)
        waitpid(stepper->child, NULL, 0);
    child_kill(stepper->child);
    ck_assert_msg(word_load(&stage_descriptor(0)->edits) &&
                      *(const uint64_t *) awaited.data == (uint64_t) reader->pid,
                  "after %zu steps, the reclaim undid the reader's edit", steps);
    ck_assert_uint_eq(*(const uint64_t *) edited.data, 0);
    puppet_do(reader, MOVE(LET_GO));
    assert_ok(pp_rollback(stage));
    assert_ok(pp_release(&edited));
    assert_ok(pp_release(&awaited));
}

START_TEST(reclaiming_a_waiting_writer_spares_the_edits_of_a_reader_that_upgrades)
{
    static struct stepper stepper;

    if (!stepper_works())
        return;
    stage_start(SMALL_POOL("max_files=2"));

    struct puppet *reader = puppet_new();

    upgrade_during_reclaim(reader, &stepper, 0);
    for (size_t steps = 1; steps < stepper.length; steps++)
        upgrade_during_reclaim(reader, &stepper, steps);
    stage_tear_down();
}
END_TEST

/* Makes the whole memory pages between the two unreadable in this process. */
static void
forbid(const void *from, const void *to)
{
    uint64_t page = (uint64_t) getpagesize();
    char *start = (char *) from + (round_up((uintptr_t) from, page) - (uintptr_t) from);

    ck_assert_int_eq(mprotect(start, (size_t) ((const char *) to - start) / page * page, PROT_NONE), 0);
}

enum {
    LARGE_POOL_PAGES = 32768,
    FIRST_UNTOUCHED = REGION_BUFFERS
};

static int
leave_without_seeing_the_pool(void *arg)
{
    pp_backend *backend = pool_attach();
    struct bufmgr *bufmgr = &backend->pool.bufmgr;
    const struct puppet *other = arg;
    pp_page page;
    pp_file *file;

    assert_ok(pp_open(backend, "data", 0, &file));
    assert_ok(word_begin_edit(file, 2, 1, &page));
    forbid(bufmgr_descriptor(bufmgr, FIRST_UNTOUCHED), bufmgr_descriptor(bufmgr, LARGE_POOL_PAGES));
    for (uint32_t slot = 0; slot < bufmgr->member->max_backends; slot++) {
        struct holder holder = holder_of(&bufmgr->holders, slot);

        forbid(holder_word(holder, FIRST_UNTOUCHED), holder_word(holder, LARGE_POOL_PAGES));
    }

    /* As the launcher would. */
    struct reclaimed reclaimed = bufmgr_reclaim(bufmgr, other->slot);

    return reclaimed.edits != 1 || reclaimed.locks != 3 || reclaimed.pins != 3 || pp_detach(backend) != 0;
}

START_TEST(a_reclaim_and_a_detach_look_only_where_the_backend_held_something)
{
    stage_start(SMALL_POOL("shared_buffers=32768"));

    struct puppet *other = puppet_new();

    puppet_do(other, MOVE(BEGIN));
    puppet_do(other, MOVE(EDIT, 0));
    puppet_do(other, MOVE(READ, 1));
    puppet_do(other, MOVE(SIZE));
    child_join(child_start(leave_without_seeing_the_pool, other));
    for (pp_block block = 0; block < 3; block++)
        ck_assert_uint_eq(word_in_pool(stage_file, block), 0);
    puppet_kill(other);
    stage_tear_down();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("leaving");
    TCase *tcase = test_case(suite, "out of a wait");

    tcase_add_checked_fixture(tcase, stage_set_up, stage_tear_down);
    tcase_add_loop_test(tcase, a_detach_out_of_a_wait_for_a_page_leaves_nothing_behind, 0, 2 * WAITS);
    tcase_add_loop_test(tcase, readers_behind_a_writer_that_detaches_are_woken, 0, 2);
    tcase_add_loop_test(tcase, a_detach_out_of_a_wait_for_the_table_leaves_nothing_behind, 0, 2);
    tcase_add_loop_test(tcase, a_detach_out_of_a_wait_for_a_worker_leaves_nothing_behind, 0, 2);
    tcase = test_case(suite, "pools of their own");
    tcase_add_loop_test(tcase, a_stale_copy_of_a_page_can_do_nothing, 0, SINCES);
    tcase_add_test(tcase, reclaiming_a_waiting_writer_spares_the_edits_of_a_reader_that_upgrades);
    tcase_add_test(tcase, a_reclaim_and_a_detach_look_only_where_the_backend_held_something);
    return suite;
}
