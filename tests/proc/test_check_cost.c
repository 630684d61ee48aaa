/* test_check_cost.c - what `pinpool check` costs, counted in instructions. */
#include "tests/support/deaths.h"
#include "tests/support/stepper.h"

#include "proc/check.h"
#include "storage/file_table.h"

#include <stdio.h>

enum {
    BATCH = 20
};

static bool before_the_files;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
__typeof__(file_table_find) __real_file_table_find, __wrap_file_table_find;

/* Stepping through the buffers too would take seconds. */
file_id
__wrap_file_table_find(const struct storage *self, const struct file_identity *identity)
{
    if (before_the_files)
        stepper_toggle_counting();
    before_the_files = false;
    return __real_file_table_find(self, identity);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void
ignore(void *arg, const char *problem)
{
    (void) arg, (void) problem;
}

static int
check_in_steps(void *backend)
{
    before_the_files = true;
    stepper_begin();
    stepper_toggle_counting();
    check_pool(&((pp_backend *) backend)->pool, ignore, NULL);
    stepper_end();
    return 0;
}

START_TEST(each_further_file_costs_the_same)
{
    static struct stepper stepper;
    size_t costs[3];

    pool_start(SMALL_POOL("max_files=64", "max_backends=1", "io_max_concurrency=1"));

    pp_backend *backend = pool_attach();

    for (int batches = 0; batches < 3; batches++) {
        for (int i = 0; i < (batches ? BATCH : 1); i++) {
            char name[32];
            pp_file *file;

            (void) snprintf(name, sizeof name, "%d-%d", batches, i);
            assert_ok(pp_open(backend, name, PP_CREATE, &file));
        }
        ck_assert(stepper_await_begin(&stepper, child_start(check_in_steps, backend)));
        ck_assert(stepper_record(&stepper));
        child_kill(stepper.child);
        costs[batches] = stepper.length;
    }
    ck_assert_uint_gt(costs[1], costs[0]);
    ck_assert_uint_le(costs[2] - costs[1], (costs[1] - costs[0]) * 5 / 4);
    pp_detach(backend);
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("the cost of a check");

    if (stepper_works())
        tcase_add_test(test_case(suite, "files"), each_further_file_costs_the_same);
    return suite;
}
