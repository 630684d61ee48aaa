/* test_btree.c - the example's tree stays whole through rollbacks, kills and a crash of the pool. */
#include "tests/support/transacting.h"

#include "examples/btree.h"
#include "proc/control.h"

enum {
    WRITERS = 4,
    BATCH = 8,
    BATCHES = 2500, /* enough for a third level */
    BATCHES_PER_KILL = 50,
};

static struct btree
open_tree(pp_backend *backend)
{
    struct btree tree;

    assert_ok(btree_open(backend, "tree", PP_CREATE, &tree));
    return tree;
}

static uint64_t
key_of(uint64_t batch, uint64_t i)
{
    return (batch * BATCH + i) * 0x9e3779b97f4a7c15U;
}

static int
put_batch(const struct btree *tree, uint64_t batch)
{
    char record[BTREE_RECORD_BYTES];
    int status = 0;

    for (uint64_t i = 0; status == 0 && i < BATCH; i++)
        status = btree_put(tree, key_of(batch, i), memset(record, (int) (batch + i), sizeof record));
    return status;
}

/* How many of the batch's records are there. Each must have its own bytes. */
static int
count_batch(const struct btree *tree, uint64_t batch)
{
    char record[BTREE_RECORD_BYTES], expected[BTREE_RECORD_BYTES];
    int count = 0;

    for (uint64_t i = 0; i < BATCH; i++) {
        int status = btree_get(tree, key_of(batch, i), record);

        memset(expected, (int) (batch + i), sizeof expected);
        if (status != -ENOENT && (status != 0 || memcmp(record, expected, sizeof record) != 0))
            ck_abort_msg("batch %d has a wrong record: %d", (int) batch, status);
        count += status == 0;
    }
    return count;
}

static struct {
    AO_t next;
    bool committed[BATCHES];
} * board;

static bool
is_to_be_rolled_back(uint64_t batch)
{
    return batch % 5 == 0;
}

static int
put_batches(pp_backend *backend, pp_file *file)
{
    struct btree tree;
    int status = btree_open(backend, "tree", 0, &tree);

    (void) file;
    for (AO_t batch; status == 0 && (batch = word_add(&board->next, 1)) < BATCHES;) {
        do {
            status = pp_begin(backend, 0) ? -EINVAL : put_batch(&tree, batch);
            if (status < 0 || is_to_be_rolled_back(batch))
                pp_rollback(backend);
            else
                board->committed[batch] = (status = pp_commit(backend)) == 0;
        } while (status == -EDEADLK);
    }
    return status;
}

START_TEST(each_batch_is_there_whole_or_not_at_all)
{
    const char *const *settings = SETTINGS("shared_buffers=512", "max_backends=16");
    struct actor writers[WRITERS];

    board = shared_alloc(sizeof *board);
    put_on_disk("data", ORIGINAL);
    me.backend = small_pool_start(settings);

    struct btree tree = open_tree(me.backend);

    for (int i = 0; i < WRITERS; i++)
        writers[i] = actor_start(put_batches);
    for (AO_t kills = 1, next; (next = word_load(&board->next) + BATCHES_PER_KILL) < BATCHES; kills++) {
        struct actor *writer = &writers[kills % WRITERS];

        while (word_load(&board->next) < next && !actor_is_done(writer))
            test_pause();
        ck_assert(!actor_is_done(writer) || actor_result(writer) == 0);
        child_kill(writer->pid);
        *writer = actor_start(put_batches);
    }
    for (int i = 0; i < WRITERS; i++) {
        assert_ok(actor_result(&writers[i]));
        child_kill(writers[i].pid);
    }
    assert_ok(pp_await(me.backend, PP_LATEST, 0));
    assert_ok(control_stop(test_dir(), true));
    assert_ok(pp_detach(me.backend));
    me.backend = small_pool_start(settings);
    tree = open_tree(me.backend);
    for (uint64_t batch = 0; batch < BATCHES; batch++) {
        must_begin();

        int count = count_batch(&tree, batch);

        ck_assert(count == 0 ? !board->committed[batch] : count == BATCH && !is_to_be_rolled_back(batch));
        assert_ok(pp_commit(me.backend));
    }
    ck_assert_uint_eq((uint32_t) word_in_pool(tree.file, BTREE_ROOT), 2);
    small_pool_end(me.backend);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("btree");

    tcase_add_test(test_case(suite, "btree"), each_batch_is_there_whole_or_not_at_all);
    return suite;
}
