/*
 * test_serializable.c - concurrent transactions, some of them killed, have the effect of a serial order.
 *
 * A cell is a page, in one of two files, with the same value in every word. See support/history.h.
 */
#include "tests/support/transacting.h"

#include "bufmgr/open_file.h"
#include "tests/support/crashing.h"
#include "tests/support/history.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    WORDS = PAGE / WORD,
    CLIENTS = 4,
    TRANSACTIONS = 12000,
    TRANSACTIONS_PER_KILL = 100,
    LOOK_BACK = 3 * PAGE / 2
};

#define TORN UINT64_MAX

struct client {
    pp_backend *backend;
    pp_file *cells[2], *journal;
    uint64_t random;
    uint64_t transaction;
    uint32_t steps;
};

static struct history *history;
static bool *failed; /* shared, as a client that fails may be killed before it can exit */

static struct client
client_attach(uint64_t seed)
{
    struct client self = {.backend = pool_attach(), .random = seed};

    self.cells[0] = must_open(self.backend, "even", open_flags);
    self.cells[1] = must_open(self.backend, "odd", open_flags);
    self.journal = must_open(self.backend, "journal", open_flags | PP_CREATE);
    return self;
}

static uint64_t
choose(struct client *self, uint64_t choices)
{
    return test_random(&self->random) % choices;
}

static int
begin(struct client *self)
{
    self->transaction = word_add(&history->count, 1);
    self->steps = 0;
    return pp_begin(self->backend, 0);
}

static int
commit(struct client *self)
{
    struct record *record = &history->records[self->transaction];

    record->fate = FATE_UNKNOWN;

    int status = pp_commit(self->backend);

    record->fate = status == 0 ? FATE_COMMITTED : FATE_ROLLED_BACK;
    return status;
}

/* Passes on `status`. A step that failed is never looked at, as its transaction is rolled back. */
static int
note(struct client *self, ssize_t status, struct step step)
{
    history->records[self->transaction].steps[self->steps++] = step;
    return status < 0 ? (int) status : 0;
}

static uint64_t
value_in(const uint64_t *words)
{
    return memcmp(words, words + 1, PAGE - WORD) == 0 ? words[0] : TORN;
}

static void *
fill_with_next_value(const struct client *self, uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = history_value(self->transaction, self->steps);
    return words;
}

/* ---- Steps ---- */

static int
copy_cell(struct client *self, uint32_t cell, enum step_kind kind)
{
    uint64_t words[WORDS] = {0};
    uint64_t offset = (uint64_t) (cell / 2) * PAGE;
    ssize_t status = pp_pread(self->cells[cell % 2], words, PAGE, offset);
    uint64_t seen = value_in(words);

    if (status >= 0 && kind == STEP_WRITE)
        status = pp_pwrite(self->cells[cell % 2], fill_with_next_value(self, words, WORDS), PAGE, offset);
    return note(self, status, (struct step){.kind = kind, .cell = cell, .seen = seen});
}

/* With PP_EXCLUSIVE it is a write. */
static int
pin_cell(struct client *self, uint32_t cell, unsigned flags)
{
    pp_page page;
    void *bytes;
    int status = pp_pin(self->cells[cell % 2], cell / 2, flags, &page);
    struct step step = {.kind = flags & PP_EXCLUSIVE ? STEP_WRITE : STEP_READ,
                        .cell = cell,
                        .seen = status == 0 ? value_in(page.data) : 0};

    if (status == 0 && step.kind == STEP_WRITE && (status = pp_edit(&page, 0, PAGE, &bytes)) == 0)
        fill_with_next_value(self, bytes, WORDS);
    pp_release(&page);
    return note(self, status, step);
}

static int
append(struct client *self)
{
    uint64_t words[2 * WORDS];
    size_t count = 1 + choose(self, choose(self, 16) ? WORDS / 8 : 2 * WORDS);
    uint64_t offset;
    int status = pp_append(self->journal, fill_with_next_value(self, words, count), count * WORD, &offset);

    return note(self, status,
                (struct step){.kind = STEP_APPEND, .low = offset, .high = offset + count * WORD});
}

static int
note_size(struct client *self, ssize_t status, uint64_t low, uint64_t high)
{
    return note(self, status, (struct step){.kind = STEP_SIZE, .low = low, .high = high});
}

static int
ask_size(struct client *self)
{
    uint64_t bytes;
    int status = pp_size(self->journal, &bytes);

    return note_size(self, status, bytes, bytes);
}

/* Where the journal ends just now, with no lock. */
static uint64_t
glimpse_size(const struct client *self)
{
    return open_file_bytes(self->journal);
}

static int
read_to_the_end(struct client *self)
{
    char bytes[2 * LOOK_BACK];
    uint64_t offset = max_u64(glimpse_size(self), LOOK_BACK) - LOOK_BACK;
    ssize_t length = pp_pread(self->journal, bytes, sizeof bytes, offset);
    uint64_t end = offset + (uint64_t) length;

    return note_size(self, length, end, length == sizeof bytes ? UINT64_MAX : end);
}

static int
hold_past_the_end(struct client *self)
{
    uint64_t offset = round_up(glimpse_size(self), PAGE);
    pp_page page;
    int status = pp_pin(self->journal, offset / PAGE, PP_SHARED | PP_HOLD, &page);

    pp_release(&page);
    return status == -ERANGE ? note_size(self, 0, 0, offset)
                             : note_size(self, status, offset + 1, UINT64_MAX);
}

static int
take_any_step(struct client *self)
{
    uint32_t cell = (uint32_t) choose(self, HISTORY_CELLS);

    switch (choose(self, 12)) {
    case 0:
    case 1:
        return copy_cell(self, cell, STEP_READ);
    case 2:
    case 3:
        return pin_cell(self, cell, PP_SHARED | PP_HOLD);
    case 4:
    case 5:
        return copy_cell(self, cell, STEP_WRITE);
    case 6:
        return pin_cell(self, cell, PP_EXCLUSIVE);
    case 7:
        return ask_size(self);
    case 8:
        return read_to_the_end(self);
    case 9:
        return hold_past_the_end(self);
    default:
        return append(self);
    }
}

/* ---- Runs ---- */

static int
run_transaction(struct client *self)
{
    int status = begin(self);

    for (uint64_t left = 1 + choose(self, HISTORY_STEPS); status == 0 && left > 0; left--) {
        status = take_any_step(self);
        if (choose(self, 4) == 0)
            sched_yield();
    }
    if (status == 0 && choose(self, 10) > 0)
        return commit(self);
    pp_rollback(self->backend);
    return status == -EDEADLK ? 0 : status;
}

struct seat {
    uint64_t seed;
    AO_t attached;
    pid_t pid;
};

static int
be_client(void *arg)
{
    struct seat *seat = arg;
    struct client self = client_attach(seat->seed);
    int status = 0;

    word_store(&seat->attached, true);
    while (status == 0 && word_load(&history->count) < TRANSACTIONS)
        status = run_transaction(&self);
    if (status != 0) {
        (void) fprintf(stderr, "a client: %s\n", pp_errmsg());
        *failed = true;
    }
    return pp_detach(self.backend);
}

static void
fill_seat(struct seat *seat, uint64_t *random)
{
    *seat = (struct seat){.seed = test_random(random)};
    seat->pid = child_start(be_client, seat);
    await_that(word_load(&seat->attached));
}

static struct client first, second;

static void
start_pool(void)
{
    sides_start(SETTINGS("shared_buffers=128", "edit_log_size=2", "max_backends=16"));
    first = client_attach(1);
    second = client_attach(2);
}

static void
start(void)
{
    history = shared_alloc(sizeof *history);
    failed = shared_alloc(sizeof *failed);
    zero_file("even", HISTORY_CELLS / 2);
    zero_file("odd", HISTORY_CELLS / 2);
    start_pool();
}

static void
crash_and_start_again(void)
{
    assert_ok(pp_await(me.backend, PP_LATEST, 0));
    assert_ok(pp_detach(first.backend) || pp_detach(second.backend) || pp_detach(other.backend));
    backend = me.backend;
    crash();
    start_pool();
}

static void
end(void)
{
    assert_ok(pp_detach(first.backend));
    assert_ok(pp_detach(second.backend));
    sides_end();
}

static const char *
verdict(void)
{
    struct final_state final = {.journal_bytes = size_of(first.journal)};
    uint64_t *journal = malloc(final.journal_bytes + 1);
    uint64_t words[WORDS];

    ck_assert_int_eq(pp_pread(first.journal, journal, final.journal_bytes, 0), final.journal_bytes);
    final.journal = journal;
    for (uint64_t cell = 0; cell < HISTORY_CELLS; cell++) {
        ck_assert_int_eq(pp_pread(first.cells[cell % 2], words, PAGE, cell / 2 * PAGE), PAGE);
        final.cells[cell] = value_in(words);
    }

    const char *problem = history_check(history, &final);

    free(journal);
    return problem ? problem : "serializable";
}

START_TEST(a_history_with_deadlocks_rollbacks_and_kills_is_serializable)
{
    struct seat *seats = shared_alloc(CLIENTS * sizeof *seats);
    uint64_t random = test_seed(1);
    unsigned fates[FATE_COMMITTED + 1] = {0};

    for (int i = 0; i < CLIENTS; i++)
        fill_seat(&seats[i], &random);
    for (AO_t count;
         (count = word_load(&history->count) + TRANSACTIONS_PER_KILL) < TRANSACTIONS && !*failed;) {
        struct seat *seat = &seats[test_random(&random) % CLIENTS];

        while (word_load(&history->count) < count && !*failed)
            test_pause();
        pool_assert_sound();
        child_kill(seat->pid);
        fill_seat(seat, &random);
    }
    for (int i = 0; i < CLIENTS; i++)
        child_join(seats[i].pid);
    ck_assert(!*failed);
    ck_assert_str_eq(verdict(), "serializable");
    for (AO_t i = 0; i < history->count; i++)
        fates[history->records[i].fate]++;
    printf("%u commits, %d deadlocks, %d kills, %u of them in a commit\n", fates[FATE_COMMITTED],
           (int) pool_stat("deadlocks"), (int) pool_stat("backends_reclaimed"), fates[FATE_UNKNOWN]);
    (void) fflush(stdout);
    ck_assert_uint_gt(fates[FATE_COMMITTED], TRANSACTIONS / 4);
    ck_assert_uint_gt(pool_stat("deadlocks"), 0);
    ck_assert_uint_gt(pool_stat("backends_reclaimed"), 0);
    if (open_flags & PP_LOGGED) {
        crash_and_start_again();
        ck_assert_str_eq(verdict(), "serializable");
    }
}
END_TEST

/* ---- The checker is not blind ---- */

#define assert_verdict(text) ck_assert_pstr_ne(strstr(verdict(), (text)), NULL)

START_TEST(a_lock_that_is_released_early_shows_as_a_cycle)
{
    assert_ok(begin(&first) || begin(&second));
    assert_ok(pin_cell(&first, 0, PP_SHARED) || pin_cell(&second, 1, PP_SHARED));
    assert_ok(copy_cell(&first, 1, STEP_WRITE) || commit(&first));
    assert_verdict("serializable");
    assert_ok(copy_cell(&second, 0, STEP_WRITE) || commit(&second));
    assert_verdict("cycle");
}
END_TEST

START_TEST(an_end_that_is_not_kept_shows_as_a_cycle)
{
    assert_ok(begin(&first) || note_size(&first, 0, glimpse_size(&first), glimpse_size(&first)));
    assert_ok(begin(&second) || append(&second) || copy_cell(&second, 0, STEP_WRITE) || commit(&second));
    assert_verdict("serializable");
    assert_ok(copy_cell(&first, 0, STEP_READ) || commit(&first));
    assert_verdict("cycle");
}
END_TEST

START_TEST(a_read_without_a_lock_shows_as_one_of_a_value_never_committed)
{
    assert_ok(begin(&first) || pin_cell(&first, 0, PP_EXCLUSIVE));
    assert_ok(begin(&second) || pin_cell(&second, 0, 0) || commit(&second) || pp_rollback(first.backend));
    assert_verdict("never committed");
}
END_TEST

START_TEST(a_commit_that_is_half_undone_shows_as_a_lost_write)
{
    assert_ok(begin(&first) || pin_cell(&first, 0, PP_EXCLUSIVE) || append(&first) || commit(&first));
    history->records[0].fate = FATE_UNKNOWN;
    assert_verdict("serializable");
    assert_ok(pp_truncate(first.journal, 0));
    assert_verdict("lost");
}
END_TEST

static void
add_tests(TCase *tcase)
{
    tcase_add_checked_fixture(tcase, start, end);
    tcase_add_test(tcase, a_history_with_deadlocks_rollbacks_and_kills_is_serializable);
    tcase_add_test(tcase, a_lock_that_is_released_early_shows_as_a_cycle);
    tcase_add_test(tcase, an_end_that_is_not_kept_shows_as_a_cycle);
    tcase_add_test(tcase, a_read_without_a_lock_shows_as_one_of_a_value_never_committed);
    tcase_add_test(tcase, a_commit_that_is_half_undone_shows_as_a_lost_write);
}

Suite *
test_suite(void)
{
    Suite *suite = suite_create("serializable");

    for_each_kind_of_file(suite, add_tests);
    return suite;
}
