/* test_backend_death.c - the ways in which a backend can go, alone or with others, and those that only seem
 * so. */
#include "bufmgr/footprint.h"
#include "bufmgr/open_file.h"
#include "shmem/spinlock.h"
#include "tests/support/deaths.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    BLOCKS = 64,
    COMMITTED = 7,
    UNCOMMITTED = 666
};

static pid_t launcher;
static pp_backend *backend;
static pp_file *data;
static pp_block first_block; /* of the four that the next actor uses */

static struct {
    AO_t may_go;
    pid_t forked_child;
    pid_t to_kill_in_reclaim[2];
} * shared;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(storage_reclaim) __real_storage_reclaim, __wrap_storage_reclaim;

/* The launcher comes here half way through a reclaim. */
void
__wrap_storage_reclaim(struct storage *storage, uint32_t slot)
{
    for (int i = 0; i < 2; i++) {
        if (shared->to_kill_in_reclaim[i])
            process_end(shared->to_kill_in_reclaim[i]);
        shared->to_kill_in_reclaim[i] = 0;
    }
    __real_storage_reclaim(storage, slot);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
set_up(void)
{
    shared = shared_alloc(sizeof *shared);
    zero_file("data", BLOCKS);
    launcher = pool_start(SMALL_POOL("io_method=auto"));
    backend = pool_attach();
    assert_ok(pp_open(backend, "data", 0, &data));
}

static void
tear_down(void)
{
    pool_await_stat("backends", 1);
    pool_assert_idle();
    assert_ok(pp_detach(backend));
    pool_stop();
}

/* One commit, then two open edits, three locks and four pins. */
static int
hold_things(pp_backend *own, pp_file *file)
{
    pp_page pages[4];

    return word_commit(own, file, first_block, COMMITTED) ||
           word_begin_edit(file, first_block, UNCOMMITTED, &pages[0]) ||
           word_begin_edit(file, first_block + 1, UNCOMMITTED, &pages[1]) ||
           pp_pin(file, first_block + 2, PP_SHARED, &pages[2]) || pp_pin(file, first_block + 3, 0, &pages[3]);
}

/* Waits for each page, as any backend would. */
static void
assert_only_the_commit_is_left(pp_block first)
{
    for (pp_block block = first; block < first + 4; block++) {
        pp_page page;

        assert_ok(pp_pin(data, block, PP_CLEANUP, &page));
        ck_assert_uint_eq(*(const uint64_t *) page.data, block == first ? COMMITTED : 0);
        assert_ok(pp_release(&page));
    }
}

enum way {
    BY_SIGKILL,
    BY_ANOTHER_SIGNAL,
    BY_EXIT,
    BY_EXEC,
    WAYS
};

static enum way way;
static bool forks_first;

static int
hold_things_and_go(pp_backend *own, pp_file *file)
{
    int status = hold_things(own, file);
    pid_t child = forks_first ? fork() : -1;

    if (child == 0)
        _exit(pause());
    shared->forked_child = child;
    word_store(&shared->may_go, 1);
    await_that(word_load(&shared->may_go) == 2);
    if (status == 0 && way == BY_EXEC)
        execlp("sleep", "sleep", "1000", (char *) NULL);
    if (status == 0 && way != BY_EXIT)
        (void) raise(way == BY_SIGKILL ? SIGKILL : SIGUSR1);
    _exit(0);
}

static int
read_first_word(pp_backend *own, pp_file *file)
{
    uint64_t word;

    (void) own;
    return pp_pread(file, &word, sizeof word, 0) == sizeof word ? (int) word : -1;
}

/* In the second half of the loop, a child that it forked keeps its socket and its mapping. */
START_TEST(a_backend_that_goes_is_undone_and_logged_and_its_waiter_goes_on)
{
    way = _i % WAYS;
    forks_first = _i >= WAYS;

    struct actor victim = actor_start(hold_things_and_go);

    await_that(word_load(&shared->may_go));

    struct actor waiter = actor_start(read_first_word);

    slot_await_sleep(backend, waiter.slot, WAIT_CONTENT_LOCK);
    word_store(&shared->may_go, 2);
    ck_assert_int_eq(actor_result(&waiter), COMMITTED);
    assert_only_the_commit_is_left(0);
    pool_await_stat("backends_reclaimed", 1);
    ck_assert(
        pool_log_has("attached backend %d ended without detaching; rolled back 2 edits, released 3 locks "
                     "and 4 pins",
                     victim.pid));
    pool_await_stat("backends", 2);
    ck_assert(way != BY_EXEC || !process_is_dead(victim.pid));
    assert_ok(pp_flush(data));
    ck_assert_uint_eq(word_on_disk("data", 0), COMMITTED);
    ck_assert_uint_eq(word_on_disk("data", 1), 0);
    if (forks_first)
        process_end(shared->forked_child);
    child_kill(victim.pid);
    child_kill(waiter.pid);
}
END_TEST

static int
hold_every_short_lock(pp_backend *own, pp_file *file)
{
    struct bufmgr *bufmgr = &own->pool.bufmgr;
    struct bucket_hold hold = {.bucket = buftable_bucket(&bufmgr->table, file->first_tag)};

    /* A process has one of each at a time. These are the ones that the next miss will want. */
    if (buftable_lock(&bufmgr->table, bufmgr->member, &hold, true) < 0)
        return -1;
    footprint_note_header(bufmgr, 0);
    return spinlock_try(bufmgr->member, &bufmgr_descriptor(bufmgr, 0)->state) ? 0 : -1;
}

START_TEST(spinlocks_and_table_locks_of_a_dead_backend_come_free)
{
    child_kill(actor_run(hold_every_short_lock).pid);
    for (pp_block block = 0; block < BLOCKS; block++)
        ck_assert_uint_eq(word_in_pool(data, block), 0);
}
END_TEST

static int
commit_first_word(pp_backend *own, pp_file *file)
{
    return word_commit(own, file, 0, COMMITTED);
}

START_TEST(a_writer_that_dies_asleep_no_longer_holds_off_readers)
{
    pp_page page;

    assert_ok(pp_pin(data, 0, PP_SHARED, &page));

    struct actor writer = actor_start(commit_first_word);

    slot_await_sleep(backend, writer.slot, WAIT_READERS);

    struct actor reader = actor_start(read_first_word);

    slot_await_sleep(backend, reader.slot, WAIT_CONTENT_LOCK);
    child_kill(writer.pid);
    ck_assert_int_eq(actor_result(&reader), 0);
    assert_ok(pp_release(&page));
    child_kill(reader.pid);
}
END_TEST

static void
start_holders(struct actor *holders, int count)
{
    for (int i = 0; i < count; i++) {
        first_block = 4 * (pp_block) i;
        holders[i] = actor_run(hold_things);
    }
}

START_TEST(backends_and_all_the_workers_can_die_at_once)
{
    struct actor holders[3];

    start_holders(holders, 3);
    process_freeze(launcher);
    for (int i = 0; i < 3; i++)
        child_kill(holders[i].pid);
    for (uint32_t slot = IO_WORKER_SLOT; slot < LAUNCHER_SLOT; slot++)
        process_end(slot_pid(backend, slot));
    kill(launcher, SIGCONT);
    for (pp_block i = 0; i < 3; i++)
        assert_only_the_commit_is_left(4 * i);
    pool_await_stat("backends_reclaimed", 3);
    pool_await_stat("workers_restarted", 4);
    assert_ok(pp_sync(data));
    ck_assert_uint_eq(word_on_disk("data", 8), COMMITTED);
}
END_TEST

START_TEST(others_can_die_during_a_reclaim)
{
    struct actor holders[2];

    start_holders(holders, 2);
    shared->to_kill_in_reclaim[0] = holders[1].pid;
    shared->to_kill_in_reclaim[1] = slot_pid(backend, IO_WORKER_SLOT);
    child_kill(holders[0].pid);
    assert_only_the_commit_is_left(0);
    assert_only_the_commit_is_left(4);
    pool_await_stat("backends_reclaimed", 2);
    pool_await_stat("workers_restarted", 1);
}
END_TEST

START_TEST(the_launcher_reclaims_and_admits_while_stopped_processes_hold_every_lock)
{
    struct actor victim = actor_run(hold_things);
    struct actor hoarder = actor_run(hold_every_short_lock);

    process_freeze(hoarder.pid);
    for (uint32_t slot = IO_WORKER_SLOT; slot < LAUNCHER_SLOT; slot++)
        process_freeze(slot_pid(backend, slot));
    child_kill(victim.pid);
    pool_await_stat("backends_reclaimed", 1);
    assert_ok(pp_detach(pool_attach()));
    for (uint32_t slot = IO_WORKER_SLOT; slot < LAUNCHER_SLOT; slot++)
        kill(slot_pid(backend, slot), SIGCONT);
    child_kill(hoarder.pid);
    assert_only_the_commit_is_left(0);
}
END_TEST

static bool closes_socket; /* as a daemon does that closes every descriptor */

static int
stop_in_mid_edit_and_then_commit(pp_backend *own, pp_file *file)
{
    pp_page page;

    if (closes_socket)
        close(own->socket.fd);
    return word_begin_edit(file, 0, COMMITTED, &page) || raise(SIGSTOP) || pp_commit(own) ||
           pp_release(&page);
}

/* With every slot taken, the launcher looks for the dead among them before it refuses one more. */
static void
make_launcher_look_for_the_dead(void)
{
    pp_backend *others[SMALL_BACKENDS];
    int count = 0;
    int status;

    while ((status = pp_attach(test_dir(), &others[count])) == 0)
        count++;
    ck_assert_int_eq(status, -EUSERS);
    while (count > 0)
        assert_ok(pp_detach(others[--count]));
}

START_TEST(a_stopped_backend_keeps_what_it_holds_and_holds_up_nothing_else)
{
    closes_socket = _i;

    struct actor stopped = actor_start(stop_in_mid_edit_and_then_commit);
    pp_page page;

    await_that(process_state(stopped.pid) == 'T');

    struct actor waiter = actor_start(read_first_word);

    slot_await_sleep(backend, waiter.slot, WAIT_CONTENT_LOCK);
    make_launcher_look_for_the_dead();
    for (pp_block block = 1; block < BLOCKS; block++)
        assert_ok(word_commit(backend, data, block, block));
    assert_ok(pp_checkpoint(backend));
    ck_assert_uint_eq(word_on_disk("data", 0), 0);
    ck_assert_uint_eq(word_on_disk("data", BLOCKS - 1), BLOCKS - 1);
    ck_assert_int_eq(pp_pin(data, 0, PP_SHARED | PP_NOWAIT, &page), -EAGAIN);
    ck_assert_uint_eq(pool_stat("backends_reclaimed"), 0);
    ck_assert(!actor_is_done(&waiter));

    kill(stopped.pid, SIGCONT);
    ck_assert_int_eq(actor_result(&stopped), 0);
    ck_assert_int_eq(actor_result(&waiter), COMMITTED);
    child_kill(stopped.pid);
    child_kill(waiter.pid);
}
END_TEST

struct resources {
    long descriptors, pages;
};

static struct resources
footprint_of(pid_t pid)
{
    struct resources footprint = {0};
    char text[128];

    (void) snprintf(text, sizeof text, "/proc/%d/fd", pid);

    DIR *descriptors = opendir(text);

    (void) snprintf(text, sizeof text, "/proc/%d/statm", pid);

    FILE *memory = fopen(text, "re");

    ck_assert(descriptors && memory && fgets(text, sizeof text, memory));
    footprint.pages = strtol(text, NULL, 10);
    while (readdir(descriptors))
        footprint.descriptors++;
    closedir(descriptors);
    (void) fclose(memory);
    return footprint;
}

static int
pin_a_page(pp_backend *own, pp_file *file)
{
    pp_page page;

    (void) own;
    return pp_pin(file, 0, PP_SHARED, &page);
}

/* Fills every slot and kills them all. Leaves the launcher asleep, with no order half answered. */
static void
attach_and_kill_a_poolful(void)
{
    struct actor actors[SMALL_BACKENDS - 1];

    for (int i = 0; i < SMALL_BACKENDS - 1; i++)
        actors[i] = actor_run(i == 0 ? hold_things : pin_a_page);
    for (int i = 0; i < SMALL_BACKENDS - 1; i++)
        child_kill(actors[i].pid);
    await_that(backend_figure(backend, "backends") == 1 && process_state(launcher) == 'S');
}

START_TEST(killing_ten_times_max_backends_leaks_no_slot_descriptor_or_memory)
{
    struct resources before[LAUNCHER_SLOT + 1];

    first_block = 4;
    attach_and_kill_a_poolful();
    for (uint32_t slot = IO_WORKER_SLOT; slot < LAUNCHER_SLOT; slot++)
        worker_await_idle(backend, slot);
    for (uint32_t slot = IO_WORKER_SLOT; slot <= LAUNCHER_SLOT; slot++)
        before[slot] = footprint_of(slot_pid(backend, slot));
    while (backend_figure(backend, "backends_reclaimed") < 11 * (uint64_t) SMALL_BACKENDS)
        attach_and_kill_a_poolful();
    for (uint32_t slot = IO_WORKER_SLOT; slot <= LAUNCHER_SLOT; slot++) {
        struct resources after = footprint_of(slot_pid(backend, slot));

        ck_assert_int_eq(after.descriptors, before[slot].descriptors);
        ck_assert_int_eq(after.pages, before[slot].pages);
    }
    assert_only_the_commit_is_left(first_block);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("backend death");
    TCase *tcase = test_case(suite, "backends");

    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_loop_test(tcase, a_backend_that_goes_is_undone_and_logged_and_its_waiter_goes_on, 0, 2 * WAYS);
    tcase_add_test(tcase, spinlocks_and_table_locks_of_a_dead_backend_come_free);
    tcase_add_test(tcase, a_writer_that_dies_asleep_no_longer_holds_off_readers);
    tcase_add_test(tcase, backends_and_all_the_workers_can_die_at_once);
    tcase_add_test(tcase, others_can_die_during_a_reclaim);
    tcase_add_test(tcase, the_launcher_reclaims_and_admits_while_stopped_processes_hold_every_lock);
    tcase_add_loop_test(tcase, a_stopped_backend_keeps_what_it_holds_and_holds_up_nothing_else, 0, 2);
    tcase_add_test(tcase, killing_ten_times_max_backends_leaks_no_slot_descriptor_or_memory);
    return suite;
}
