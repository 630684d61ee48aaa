/* test_wait_for_any.c - a backend that waits for one I/O hears of the end of another, whenever that comes. */
#include "tests/support/writing.h"

#include "bufmgr/open_file.h"
#include "proc/backend.h"

enum moment {
    BEFORE_THE_CALL,
    WHILE_IT_SPINS,
    AS_IT_GOES_TO_SLEEP,
    MOMENTS
};

static struct aio *aio; /* NULL in the pool's own processes */
static aio_ref other;
static enum moment moment;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
__typeof__(wait_step) __real_wait_step, __wrap_wait_step;

int
__wrap_wait_step(struct waiter *waiter, AO_t *flags, AO_t flag)
{
    if (!aio)
        return __real_wait_step(waiter, flags, flag);

    const AO_t *key = &aio->member->waits[aio->member->slot];

    ck_assert_msg(!aio_finished(aio, other), "it goes on waiting, and nobody is left to wake it");
    waiter->deadline = NO_DEADLINE;
    if (moment == WHILE_IT_SPINS || word_load(key)) {
        aio_abandon(aio, other);
        ck_assert_msg(!word_load(key), "it was not woken");
    }
    return __real_wait_step(waiter, flags, flag);
}
/* NOLINTEND(bugprone-reserved-identifier) */

/* The handles stay staged, so nothing ends them but the test. */
START_TEST(the_end_of_a_listed_io_ends_the_wait_and_is_struck_off)
{
    pp_backend *backend = small_pool_start(NULL);
    file_id file = must_make(backend, "f", "a10")->id;
    aio_ref refs[3];
    uint32_t count = 2;

    for (int i = 0; i < 3; i++)
        assert_ok(aio_acquire(&backend->pool.aio, OP_READ, file, &refs[i]));

    aio_ref unfinished = refs[2];

    aio = &backend->pool.aio;
    other = refs[1];
    moment = (enum moment) _i;
    if (moment == BEFORE_THE_CALL)
        aio_abandon(aio, other);
    ck_assert(aio_wait_for_any(aio, refs[0], refs + 1, &count));
    ck_assert_uint_eq(count, 1);
    ck_assert_uint_eq(refs[1], unfinished);
    aio_abandon(aio, refs[0]);
    aio_abandon(aio, unfinished);
    aio = NULL;
    small_pool_end(backend);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("wait for any");
    TCase *tcase = test_case(suite, "wait for any");

    tcase_add_loop_test(tcase, the_end_of_a_listed_io_ends_the_wait_and_is_struck_off, 0, MOMENTS);
    return suite;
}
