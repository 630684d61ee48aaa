/* test_name_races.c - opens, renames and unlinks that run at once, as they do when there are deputies. */
#include "tests/support/deaths.h"
#include "tests/support/wrappers/intercept.h"
#include "tests/support/writing.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    RACERS = 4,
    DEPUTIES = RACERS - 1,
    ROUNDS = 150
};

static pp_backend *backend;
static const char *rivals_path;

static int
rename_a_to_b(pp_backend *own, pp_file *file)
{
    (void) file;
    return pp_rename(own, "a", "b");
}

static int
write_by_name(pp_backend *own, pp_file *file)
{
    int status = pp_open(own, rivals_path, PP_CREATE, &file);

    return status < 0 ? status : try_write(file, 0, 5, 'n');
}

static int
unlink_by_name(pp_backend *own, pp_file *file)
{
    (void) file;
    return pp_unlink(own, rivals_path, 0);
}

static bool
waits_for_call_of(const struct actor *waiter, const struct actor *caller)
{
    return word_load(&backend->pool.member.waits[waiter->slot]) ==
           wait_key_of(WAIT_IO, caller->slot * backend->pool.aio.slot_handles);
}

START_TEST(a_call_on_either_name_of_a_rename_comes_after_it)
{
    static const struct {
        actor_fn *act;
        const char *path, *in_a, *in_b;
    } rivals[] = {
        {write_by_name, "a", "n5", "a10"},           {write_by_name, "./b", "missing", "n5 a5"},
        {write_by_name, "link-to-a", "n5", "a10"},   {write_by_name, "link-to-b", "missing", "n5 a5"},
        {unlink_by_name, "b", "missing", "missing"},
    };

    put_on_disk("data", "");
    put_on_disk("a", "a10");
    put_on_disk("b", "b10");
    ck_assert_int_eq(symlink("a", "link-to-a") | symlink("b", "link-to-b"), 0);
    backend = small_pool_start(NULL);
    rivals_path = rivals[_i].path;
    intercept_hold_next(ON_RENAME);

    struct actor renamer = actor_start(rename_a_to_b);

    intercept_await_held();

    struct actor rival = actor_start(rivals[_i].act);

    await_that(waits_for_call_of(&rival, &renamer) || actor_is_done(&rival));
    ck_assert(!actor_is_done(&rival));
    intercept_let_go();
    ck_assert_int_eq(actor_result(&renamer), 0);
    ck_assert_int_eq(actor_result(&rival), 0);
    child_kill(renamer.pid);
    child_kill(rival.pid);
    small_pool_end(backend);
    assert_on_disk("a", rivals[_i].in_a);
    assert_on_disk("b", rivals[_i].in_b);
}
END_TEST

/* Each racer replaces the common file with one of its own letter, so that is always whole, if it is there. */
static int
race(void *index)
{
    char letter = (char) ('a' + *(int *) index);
    const char name[] = {letter, '\0'};
    pp_backend *own = pool_attach();
    pp_file *file;

    for (int round = 0; round < ROUNDS; round++) {
        char bytes[11];

        file = must_open(own, name, PP_CREATE);
        assert_in_pool(file, "");
        must_write(file, 0, 10, letter);
        assert_ok(pp_close(file));

        int status = pp_rename(own, name, "common");

        if (status == -EBUSY)
            status = pp_unlink(own, name, 0);
        assert_ok(status);
        status = pp_open(own, "common", 0, &file);
        if (status == -ENOENT)
            continue;
        assert_ok(status);
        ck_assert_int_eq(pp_pread(file, bytes, sizeof bytes, 0), 10);
        ck_assert(bytes[0] >= 'a' && bytes[9] == bytes[0]);
        assert_ok(pp_close(file));
        status = round % 4 ? 0 : pp_unlink(own, "common", 0);
        ck_assert_msg(status == 0 || status == -EBUSY || status == -ENOENT, "%s", pp_errmsg());
    }
    return pp_detach(own);
}

START_TEST(several_workers_open_rename_and_unlink_in_a_full_table)
{
    pid_t children[RACERS];
    char name[32];

    backend = small_pool_start(SETTINGS("max_files=6"));
    intercept_hang_sick(ON_OPEN);
    for (int i = 0; i <= DEPUTIES; i++) {
        (void) snprintf(name, sizeof name, "sick%d", i);
        put_on_disk(name, "");
        children[i] = start_call(pp_flush, name);
    }
    await_that(intercept_hanging() > DEPUTIES);
    intercept_cure();
    for (int i = 0; i <= DEPUTIES; i++)
        child_join(children[i]);
    for (int i = 0; i < RACERS; i++)
        children[i] = child_start(race, &i);
    for (int i = 0; i < RACERS; i++)
        child_join(children[i]);
    small_pool_end(backend);
}
END_TEST

static AO_t *turn;

static int
unlink_first(pp_backend *own, pp_file *file)
{
    await_that(word_load(turn) == 1);
    return unlink_by_name(own, file);
}

static int
write_second(pp_backend *own, pp_file *file)
{
    await_that(word_load(turn) == 2);
    return write_by_name(own, file);
}

/* The file worker takes calls in the order of the slots, from the last one that it served. */
START_TEST(a_dead_backend_s_queued_unlink_comes_before_its_successor_s_create)
{
    put_on_disk("data", "");
    put_on_disk("a", "a10");
    backend = small_pool_start(NULL);
    rivals_path = "a";
    turn = shared_alloc(sizeof *turn);

    struct actor successor = actor_start(write_second);
    struct actor doomed = actor_start(unlink_first);
    pid_t worker = worker_await_idle(backend, member_file_worker_slot(&backend->pool.member));

    process_freeze(worker);
    word_store(turn, 1);
    slot_await_sleep(backend, doomed.slot, WAIT_IO);
    child_kill(doomed.pid);
    word_store(turn, 2);
    slot_await_sleep(backend, successor.slot, WAIT_IO);
    ck_assert_int_eq(kill(worker, SIGCONT), 0);
    ck_assert_int_eq(actor_result(&successor), 0);
    child_kill(successor.pid);
    small_pool_end(backend);
    assert_on_disk("a", "n5");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("name races");
    TCase *tcase = test_case(suite, "name races");

    tcase_add_checked_fixture(tcase, intercept_start_without_syncs, NULL);
    tcase_add_loop_test(tcase, a_call_on_either_name_of_a_rename_comes_after_it, 0, 5);
    tcase_add_test(tcase, several_workers_open_rename_and_unlink_in_a_full_table);
    tcase_add_test(tcase, a_dead_backend_s_queued_unlink_comes_before_its_successor_s_create);
    return suite;
}
