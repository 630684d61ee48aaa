/*
 * test_copy_pause.c - an editor that keeps spoiling a worker's copy of a page lets it through.
 *
 * The test plays the worst scheduler: a whole edit falls inside each try at the copy, unless the editor
 * pauses.
 */
#include "tests/support/writing.h"

#include "bufmgr/edit_log.h"
#include "tests/support/deaths.h"

enum {
    FEW_TRIES = 4,
    STARVATION_TRIES = 50
};

static struct {
    AO_t tries, edits;
    AO_t editor_pauses;
    AO_t copied;
} * board;

static bool is_editing;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;
__typeof__(edit_log_copy_committed) __real_edit_log_copy_committed, __wrap_edit_log_copy_committed;

/* Only a pausing editor looks at the clock. That stands still, so the pause does not run out. */
int
__wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    if (!is_editing)
        return __real_clock_gettime(clock, now);
    word_store(&board->editor_pauses, true);
    *now = (struct timespec){0};
    return 0;
}

enum copy_outcome
__wrap_edit_log_copy_committed(const struct bufmgr *self, buffer_id buffer, char *copy)
{
    if (word_load(&board->editor_pauses) || word_load(&board->tries) == STARVATION_TRIES) {
        word_store(&board->copied, true);
        return __real_edit_log_copy_committed(self, buffer, copy);
    }

    AO_t try = word_add(&board->tries, 1) + 1;

    await_that(word_load(&board->edits) == try || word_load(&board->editor_pauses));
    return COPY_SPOILED;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static pp_backend *backend;
static pp_file *file;

static void
start(void)
{
    board = shared_alloc(sizeof *board);
    backend = small_pool_start(NULL);
    file = must_make(backend, "f", "_4096");
    assert_ok(word_commit(backend, file, 0, 0));
}

static void
end(void)
{
    small_pool_end(backend);
}

START_TEST(a_copy_that_edits_keep_spoiling_gets_through_after_a_few_tries)
{
    pid_t flusher = start_call(pp_flush, "f");
    AO_t edits = 0;

    for (; !word_load(&board->copied); deaths_pause()) {
        if (word_load(&board->tries) == edits)
            continue;
        is_editing = true;

        int status = word_commit(backend, file, 0, ++edits);

        is_editing = false;
        assert_ok(status);
        word_store(&board->edits, edits);
    }
    child_join(flusher);
    ck_assert_uint_le(word_load(&board->tries), FEW_TRIES);
    ck_assert_uint_ge(word_on_disk("f", 0), edits - 1);
    assert_ok(pp_flush(file));
    ck_assert_uint_eq(word_on_disk("f", 0), edits);
}
END_TEST

/* With the real clock, and a worker that stands in each try until the edit is over. */
START_TEST(an_editor_does_not_wait_for_a_worker_that_is_not_running)
{
    pid_t flusher = start_call(pp_flush, "f");

    for (AO_t edits = 1; edits <= STARVATION_TRIES; edits++) {
        await_that(word_load(&board->tries) == edits);
        assert_ok(word_commit(backend, file, 0, edits));
        word_store(&board->edits, edits);
    }
    child_join(flusher);
    ck_assert_uint_eq(word_on_disk("f", 0), STARVATION_TRIES);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("copy pause");
    TCase *tcase = test_case(suite, "copy pause");

    tcase_add_checked_fixture(tcase, start, end);
    tcase_add_test(tcase, a_copy_that_edits_keep_spoiling_gets_through_after_a_few_tries);
    tcase_add_test(tcase, an_editor_does_not_wait_for_a_worker_that_is_not_running);
    return suite;
}
