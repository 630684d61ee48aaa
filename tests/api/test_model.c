/* test_model.c - a pool behaves as plain byte arrays do. PINPOOL_TEST_SEED chooses other runs. */
#include "tests/support/model.h"
#include "tests/support/wrappers/intercept.h"

enum {
    STEPS = 600,
    PAGE_SIZES = 3
};

static void
run_model(const char *const settings[], int variant)
{
    struct model model;

    intercept_replace_syncs(NULL);
    model_start(&model, settings, test_seed(1) * 100 + (uint64_t) variant);
    for (int step = 0; step < STEPS; step++)
        model_step(&model);
    model_end(&model);
}

START_TEST(random_operations_agree_with_byte_arrays)
{
    static const char *const page_sizes[PAGE_SIZES] = {"page_size=4kB", "page_size=8kB", "page_size=64kB"};
    struct io_mode mode;

    if (io_mode_get(_i % IO_MODES, &mode))
        run_model(SETTINGS(mode.method, mode.direct, page_sizes[_i / IO_MODES], "shared_buffers=16"), _i);
}
END_TEST

START_TEST(they_still_agree_beside_timed_checkpoints_and_with_few_handles)
{
    struct io_mode mode;

    if (io_mode_get(_i, &mode))
        run_model(SETTINGS(mode.method, mode.direct, "shared_buffers=48", "checkpoint_timeout=10ms",
                           "io_workers=1", "io_max_concurrency=1", "io_combine_limit=3"),
                  IO_MODES * PAGE_SIZES + _i);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("model");
    TCase *tcase = test_case(suite, "model");

    tcase_add_loop_test(tcase, random_operations_agree_with_byte_arrays, 0, IO_MODES * PAGE_SIZES);
    tcase_add_loop_test(tcase, they_still_agree_beside_timed_checkpoints_and_with_few_handles, 0, IO_MODES);
    return suite;
}
