/* test_check.c - the checker finds each kind of damage, and nothing in a pool that is only busy. */
#include "bufmgr/edit_log.h"
#include "bufmgr/open_file.h"
#include "proc/inspect.h"
#include "tests/support/deaths.h"
#include "tests/support/workload.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>

enum {
    GONE = 4, /* a slot that nobody has */
    EMPTY_BUFFER = SMALL_POOL_PAGES - 1,
    WORKLOAD_BACKENDS = 3
};

struct damage {
    void *place;
    const void *bytes;
    size_t size;
    const char *report;
};

#define SET(field, value, report)                                                                            \
    {                                                                                                        \
        &(field), (__typeof__(field)[]){value}, sizeof(field), (report)                                      \
    }
#define SET_BITS(field, bits, report) SET(field, (field) | (bits), report)

static struct reader me;
static struct pool *pool;
static pp_file *second_file;

static void
look_for(void *arg, const char *problem)
{
    const char **wanted = arg;

    if (*wanted && strstr(problem, *wanted))
        *wanted = NULL;
}

/* Does each in turn, and undoes it. The workers are stopped meanwhile, or they would trip over it. */
static void
assert_each_is_found(const struct damage *damages, size_t count)
{
    pid_t wal_writer = (pid_t) word_load(&pool->member.slots[member_wal_writer_slot(&pool->member)].pid);
    struct inspector *inspector;

    assert_ok(inspect_open(test_dir(), &inspector));
    reader_pause_workers(me, true);
    if (wal_writer)
        process_freeze(wal_writer);
    for (const struct damage *damage = damages; damage < damages + count; damage++) {
        const char *missing = damage->report;
        char saved[sizeof(struct file_identity)];

        memcpy(saved, damage->place, damage->size);
        memcpy(damage->place, damage->bytes, damage->size);
        ck_assert_uint_gt(inspect_check(inspector, look_for, &missing), 0);
        ck_assert_msg(!missing, "nothing was reported as \"%s\"", missing);
        memcpy(damage->place, saved, damage->size);
        pool_assert_sound();
    }
    ck_assert(!wal_writer || kill(wal_writer, SIGCONT) == 0);
    reader_pause_workers(me, false);
    inspect_close(inspector);
    pp_detach(me.backend);
    pool_stop();
}

/* Block 0 is cached, and block 1 is being read. */
static void
start_pool(void)
{
    table_pool_start(8, SMALL_POOL("max_backends=8", "wal_delay=1min"));
    me = reader_attach();
    pool = &me.backend->pool;
    reader_read(me, 0, 1);
    assert_ok(pp_prefetch(me.file, 1, 1));
    assert_ok(pp_open(me.backend, "second", PP_CREATE, &second_file));
}

START_TEST(damage_to_the_buffer_table_is_found)
{
    start_pool();

    struct buftable *table = &pool->bufmgr.table;
    buffer_id buffer = reader_buffer(me, 0);
    struct descriptor *cached = &table->descriptors[buffer];
    uint32_t bucket = link_bucket(cached->link);
    const struct damage damages[] = {
        SET(cached->link, link_of(bucket, buffer), "runs in a circle"),
        SET(table->buckets[bucket].first, 1000, "leaves the pool"),
        SET(cached->link, link_of(bucket ^ 1, NO_BUFFER), "a buffer of another bucket"),
        SET(table->buckets[bucket].first, 0, "(B2)"),
        SET(table->buckets[5].ghost, BUCKET_LOCKED | (GONE + 1), "bucket 5: a process that is gone"),
    };

    assert_each_is_found(damages, sizeof damages / sizeof *damages);
}
END_TEST

START_TEST(damage_to_a_descriptor_is_found)
{
    start_pool();

    struct descriptor *cached = bufmgr_descriptor(&pool->bufmgr, reader_buffer(me, 0));
    struct descriptor *reading = bufmgr_descriptor(&pool->bufmgr, reader_buffer(me, 1));
    struct descriptor *empty = bufmgr_descriptor(&pool->bufmgr, EMPTY_BUFFER);
    const struct damage damages[] = {
        SET_BITS(cached->state, GONE + 1, "holds its header lock"),
        SET(cached->usage.count, MAX_USAGE + 1, "usage count"),
        SET_BITS(empty->state, BUFFER_ZEROING, "buffer 15: it is being zeroed by nobody"),
        SET_BITS(empty->state, BUFFER_DIRTY, "dirty, but not valid"),
        SET_BITS(empty->state, BUFFER_VALID, "belongs to no file"),
        SET_BITS(reading->state, BUFFER_VALID, "(B4)"),
        SET_BITS(cached->version, 1, "(B3)"),
        SET_BITS(cached->state, BUFFER_DIRTY, "(D1)"),
    };

    assert_each_is_found(damages, sizeof damages / sizeof *damages);
}
END_TEST

START_TEST(damage_to_pins_locks_and_slots_is_found)
{
    start_pool();

    buffer_id buffer = reader_buffer(me, 0);
    struct lwlock *lock = &bufmgr_descriptor(&pool->bufmgr, buffer)->lock;
    struct holder mine = pool->bufmgr.holder;
    struct holder gone = holder_of(&pool->bufmgr.holders, GONE);
    const struct damage damages[] = {
        SET(lock->word, pool->member.max_backends + 1, "a slot that is no backend's"),
        SET_BITS(*holder_word(gone, buffer), holder_bits(buffer, HOLDS_PIN),
                 "a backend that is gone pins it"),
        SET_BITS(*holder_word(mine, buffer), holder_bits(buffer, HOLDS_SHARE), "without a pin"),
        SET(lock->word, reader_slot(me) + 1, "without a pin"),
        SET(lock->word, (AO_t) (reader_slot(me) + 1) << LOCK_PIN_WAITER_SHIFT, "without a pin"),
        SET(pool->bufmgr.log->top, pool->bufmgr.edit_log_bytes + 1, "edit log overflows"),
        SET(edit_log_of(&pool->bufmgr, GONE)->top, 64, "slot 4: it is free, but"),
        SET(pool->bufmgr.quotas[GONE], 1, "slot 4: it is free, but"),
    };

    word_raise(&pool->member.roster->slots_used, GONE + 1);
    assert_each_is_found(damages, sizeof damages / sizeof *damages);
}
END_TEST

START_TEST(damage_to_an_io_is_found)
{
    start_pool();

    struct descriptor *cached = bufmgr_descriptor(&pool->bufmgr, reader_buffer(me, 0));
    struct descriptor *reading = bufmgr_descriptor(&pool->bufmgr, reader_buffer(me, 1));
    uint32_t index = state_handle(reading->state);
    struct aio_handle *handle = &pool->aio.handles[index];
    const struct damage damages[] = {
        SET(cached->state, state_with_io(cached->state, 0, index), "names a handle, but has no I/O"),
        SET(handle->word, 0, "no handle is doing its I/O"),
        SET(handle->op, OP_WRITE, "no handle is doing its I/O"),
        SET(aio_list(&pool->aio, index)[0], EMPTY_BUFFER, "does not list it"),
        SET(handle->op, OPERATIONS, "state or operation is unknown"),
        SET_BITS(handle->word, 7 << AIO_STATE_SHIFT, "state or operation is unknown"),
        SET(handle->word, AIO_RUNNING << AIO_STATE_SHIFT | GONE, "is gone is working on it"),
    };

    assert_each_is_found(damages, sizeof damages / sizeof *damages);
}
END_TEST

START_TEST(damage_to_the_file_table_is_found)
{
    start_pool();

    struct file_entry *entry = me.file->entry;
    const struct damage damages[] = {
        SET(entry->sync.lock.word, GONE + 1, "claimed or locked by nobody"),
        SET(entry->operation, aio_ref_of(pool->aio.handle_count, 0), "claimed or locked by nobody"),
        SET_BITS(entry->openers[0], 1 << GONE, "is gone has it open"),
        SET(second_file->entry->identity, entry->identity, "(S1)"),
        SET(entry->disk_bytes, entry->bytes + 1, "(S2)"),
    };

    assert_each_is_found(damages, sizeof damages / sizeof *damages);
}
END_TEST

START_TEST(damage_to_the_log_is_found)
{
    pp_file *logged;

    start_pool();
    assert_ok(pp_open(me.backend, "logged", PP_CREATE | PP_LOGGED, &logged));
    ck_assert_int_eq(pp_pwrite(logged, "x", 1, 0), 1);

    struct wal_state *state = pool->wal.state;
    struct wal_slot *own = pool->wal.own;
    struct descriptor *page =
        bufmgr_descriptor(&pool->bufmgr, buftable_lookup(&pool->bufmgr.table, logged->first_tag));
    AO_t end = state->ends[state->durable & 1];
    const struct damage damages[] = {
        SET(state->epoch, state->durable + 3, "log 0: the open epoch"),
        SET(state->latest, state->epoch + 1, "the latest mark"),
        SET(state->first_position, end + 1, "its checkpoint lies past"),
        SET(own->last_stamp, stamp_of(state->durable, 1), "no frame will take (G1)"),
        SET(own->tails[state->durable & 1], commit_head(own->commits) + 1, "its ring overflows"),
        SET(page->state, page->state & ~(AO_t) BUFFER_DIRTY, "(G2)"),
        SET(state->allocated, end, "(G3)"),
        SET(logged->entry->binding, FILE_UNBOUND, "its file is not (G4)"),
        SET(second_file->entry->binding, FILE_BOUND, "no logged file (G4)"),
    };

    assert_each_is_found(damages, sizeof damages / sizeof *damages);
}
END_TEST

struct load {
    atomic_int visits;
    atomic_bool enough;
};

static int
come_work_and_go(void *arg)
{
    struct load *load = arg;

    while (!load->enough) {
        struct workload workload = {reader_attach(), 48, test_seed(1) + load->visits++, 0};

        workload_run(&workload, 200);
        reader_pin(workload.reader, 48, PP_SHARED);
        pp_detach(workload.reader.backend);
    }
    return 0;
}

START_TEST(a_busy_pool_raises_no_false_alarm)
{
    struct load *load = shared_alloc(sizeof *load);
    pid_t children[WORKLOAD_BACKENDS];

    table_pool_start(49, SMALL_POOL("io_method=auto", "checkpoint_timeout=10ms"));
    for (int i = 0; i < WORKLOAD_BACKENDS; i++)
        children[i] = child_start(come_work_and_go, load);
    for (int checks = 0; checks < 200 || load->visits < 60; checks++)
        pool_assert_sound();
    load->enough = true;
    for (int i = 0; i < WORKLOAD_BACKENDS; i++)
        child_join(children[i]);
    pool_assert_idle();
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("check");
    TCase *tcase = test_case(suite, "check");

    tcase_add_test(tcase, damage_to_the_buffer_table_is_found);
    tcase_add_test(tcase, damage_to_a_descriptor_is_found);
    tcase_add_test(tcase, damage_to_pins_locks_and_slots_is_found);
    tcase_add_test(tcase, damage_to_an_io_is_found);
    tcase_add_test(tcase, damage_to_the_file_table_is_found);
    tcase_add_test(tcase, damage_to_the_log_is_found);
    tcase_add_test(tcase, a_busy_pool_raises_no_false_alarm);
    return suite;
}
