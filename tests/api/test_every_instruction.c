/*
 * test_every_instruction.c - the paths along which a backend is killed after each instruction.
 *
 * Short paths get every instruction, and long ones a sample that PINPOOL_TEST_SEED chooses. `make torture`
 * runs all of each.
 */
#include "tests/support/kill_rounds.h"
#include "tests/support/stepper.h"

#include <string.h>

enum {
    NEW_BYTE = 0xee,
    EDIT_AT = 40,
    EDIT_BYTES = 24,
    PARTIAL_BYTES = 100,
    CUT_AT = SMALL_PAGE + 100,
};

/* Bits for io_mode_get()'s indices. */
enum {
    SYNC = 1 << 0,
    SYNC_DIRECT = 1 << 1,
    WORKER = 1 << 2,
    WORKER_DIRECT = 1 << 3,
    URING = 1 << 4,
    URING_DIRECT = 1 << 5,
};

static void
load(struct party *party, pp_block block)
{
    pp_view view;

    require(pp_peek(party->data, block, &view) == 0);
}

static void
load_two_pages(struct party *party)
{
    load(party, 0);
    load(party, 1);
}

/* So that the path does not begin with opening a descriptor. */
static void
load_last_page(struct party *party)
{
    load(party, DATA_BLOCKS - 1);
}

static void
pin_and_release(struct party *party, pp_block block)
{
    pp_page page;

    require(pp_pin(party->data, block, PP_SHARED, &page) == 0);
    require(pp_release(&page) == 0);
}

static void
read_first_page(struct party *victim)
{
    pin_and_release(victim, 0);
}

static void
scribble(pp_page *page, size_t offset)
{
    void *bytes;

    require(pp_edit(page, offset, EDIT_BYTES, &bytes) == 0);
    memset(bytes, NEW_BYTE, EDIT_BYTES);
}

static void
edit(struct party *party, pp_block block)
{
    require(pp_pin(party->data, block, PP_EXCLUSIVE, &party->pages[block]) == 0);
    scribble(&party->pages[block], EDIT_AT);
}

static void
edit_first_page(struct party *party)
{
    edit(party, 0);
}

static void
release(struct party *party)
{
    require(pp_release(&party->pages[0]) == 0);
}

static void
commit(struct party *party)
{
    commits_begun(1);
    require(pp_commit(party->backend) == 0);
    commits_acknowledged(1);
}

static void
commit_and_release(struct party *party)
{
    commit(party);
    release(party);
}

static void
edit_two_pages_and_commit(struct party *victim)
{
    edit(victim, 0);
    edit(victim, 1);
    commit_and_release(victim);
    require(pp_release(&victim->pages[1]) == 0);
}

/* Two of the edits overlap, so they must be undone in the right order. */
static void
open_three_edits(struct party *victim)
{
    edit(victim, 0);
    edit(victim, 1);
    scribble(&victim->pages[0], EDIT_AT + EDIT_BYTES / 2);
}

static void
roll_back(struct party *victim)
{
    require(pp_rollback(victim->backend) == 0);
    release(victim);
}

static void
share_first_page(struct party *party)
{
    require(pp_pin(party->data, 0, PP_SHARED, &party->pages[0]) == 0);
}

static void
pin_first_page(struct party *party)
{
    require(pp_pin(party->data, 0, 0, &party->pages[0]) == 0);
}

static void
edit_first_page_and_commit(struct party *party)
{
    edit(party, 0);
    commit_and_release(party);
}

/* The one buffer that is not pinned is dirty. */
static void
leave_only_a_dirty_buffer(struct party *survivor)
{
    edit_first_page_and_commit(survivor);
    for (pp_block block = 0; block < SMALL_POOL_PAGES - 1; block++) {
        load(survivor, 0);
        require(pp_pin(survivor->filler, block, 0, &survivor->pages[block]) == 0);
    }
}

static void
read_second_page(struct party *victim)
{
    pin_and_release(victim, 1);
}

static void
zero_and_commit(struct party *victim)
{
    require(pp_pin(victim->data, 0, PP_ZERO, &victim->pages[0]) == 0);
    scribble(&victim->pages[0], EDIT_AT);
    commit_and_release(victim);
}

static void
zero_two_pages(struct party *victim)
{
    load(victim, 1);
    require(pp_pin(victim->data, 0, PP_ZERO, &victim->pages[0]) == 0);
    require(pp_pin(victim->data, 1, PP_ZERO, &victim->pages[1]) == 0);
}

static char new_bytes[SMALL_PAGE + PARTIAL_BYTES];

static void
fill_new_bytes(struct party *victim)
{
    (void) victim;
    memset(new_bytes, NEW_BYTE, sizeof new_bytes);
}

/* Leaves a hole, and then writes a whole page and part of another: a commit for each. */
static void
write_past_the_end(struct party *victim)
{
    commits_begun(2);
    require(pp_pwrite(victim->data, new_bytes, sizeof new_bytes, DATA_BYTES + SMALL_PAGE) ==
            sizeof new_bytes);
    commits_acknowledged(2);
}

static void
write_new_bytes(pp_file *file, size_t length, uint64_t offset)
{
    require(pp_pwrite(file, new_bytes, length, offset) == (ssize_t) length);
}

/*
 * Over both files: a kept read, a page with a record, one with a record and then a shadow, an append, and a
 * whole page past a hole. The log holds one page.
 */
static void
open_transaction(struct party *victim)
{
    char byte;

    require(pp_begin(victim->backend, 0) == 0);
    require(pp_pread(victim->data, &byte, 1, 2 * SMALL_PAGE) == 1);
    write_new_bytes(victim->data, EDIT_BYTES, EDIT_AT);
    write_new_bytes(victim->data, EDIT_BYTES, SMALL_PAGE + EDIT_AT);
    write_new_bytes(victim->data, SMALL_PAGE, SMALL_PAGE);
    require(pp_append(victim->data, new_bytes, PARTIAL_BYTES, NULL) == 0);
    write_new_bytes(victim->second, SMALL_PAGE, DATA_BYTES + SMALL_PAGE);
}

static void
prepare_transaction(struct party *victim)
{
    fill_new_bytes(victim);
    open_transaction(victim);
    require(backend_figure(victim->backend, "pinned_buffers") == 6); /* five pages and the shadow */
}

static void
roll_back_transaction(struct party *victim)
{
    require(pp_rollback(victim->backend) == 0);
}

static void
load_pages_for_transaction(struct party *victim)
{
    fill_new_bytes(victim);
    load_two_pages(victim);
    load(victim, 2);
}

static void
load_second_page(struct party *party)
{
    load(party, 1);
}

/* Block 1 is cached, so the read of block 0 ends there and forwards its pin. */
static void
prefetch_around_a_cached_page(struct party *victim)
{
    require(pp_prefetch(victim->data, 0, 3) == 0);
    pin_and_release(victim, 0);
}

static void
prefetch_two_pages(struct party *survivor)
{
    require(pp_prefetch(survivor->data, 0, 2) == 0);
}

static void
stream_four_pages(struct party *victim)
{
    pp_stream *stream;

    require(pp_stream_range(victim->data, 0, 5, PP_SHARED, &stream) == 0);
    for (int i = 0; i < 4; i++) {
        require(pp_stream_next(stream, &victim->pages[0], NULL) == 1);
        release(victim);
    }
    require(pp_stream_close(stream) == 0);
}

static void
truncate_file(struct party *victim)
{
    commits_begun(1);
    require(pp_truncate(victim->data, CUT_AT) == 0);
    commits_acknowledged(1);
}

static void
attach(struct party *victim)
{
    require(pp_attach(test_dir(), &victim->backend) == 0);
}

static void
open_and_close(struct party *victim)
{
    require(pp_open(victim->backend, "filler", 0, &victim->filler) == 0);
    require(pp_close(victim->filler) == 0);
}

/* Only a worker may decide what a change from outside means. */
static void
change_file_from_outside(struct party *victim)
{
    (void) victim;
    zero_file("changed", 1);
}

static void
open_changed_file(struct party *victim)
{
    require(pp_open(victim->backend, "changed", 0, &victim->filler) == 0);
    require(pp_close(victim->filler) == 0);
}

static void
detach(struct party *victim)
{
    require(pp_detach(victim->backend) == 0);
}

/* clang-format off */
#define FILL(commit, offset, length, byte) {commit, offset, length, byte, .in_second = false}
#define EDIT_OF(block) FILL(1, (block) * SMALL_PAGE + EDIT_AT, EDIT_BYTES, NEW_BYTE)
#define ZEROING FILL(1, 0, SMALL_PAGE, 0)
#define TRANSACTION \
    .setting = "edit_log_size=1", \
    .changes = {EDIT_OF(0), FILL(1, SMALL_PAGE, SMALL_PAGE, NEW_BYTE), \
                FILL(1, DATA_BYTES, PARTIAL_BYTES, NEW_BYTE), \
                {1, DATA_BYTES + SMALL_PAGE, SMALL_PAGE, NEW_BYTE, .in_second = true}}
/* clang-format on */

static const struct kill_path paths[] = {
    {"a hit", load_two_pages, .run = read_first_page, .figure = "hits"},
    {"a two-page edit and commit", load_two_pages, .run = edit_two_pages_and_commit,
     .changes = {EDIT_OF(0), EDIT_OF(1)}, .figure = "commits"},
    {"a commit of three edits", open_three_edits, .run = commit_and_release,
     .changes = {EDIT_OF(0), EDIT_OF(1), FILL(1, EDIT_AT + EDIT_BYTES / 2, EDIT_BYTES, NEW_BYTE)}},
    {"a rollback", open_three_edits, .run = roll_back, .figure = "rollbacks"},
    {"hand-over to a reader", edit_first_page, .run = commit_and_release, .changes = {EDIT_OF(0)},
     .waiter_lock = PP_SHARED},
    {"hand-over to a writer", share_first_page, .run = release, .waiter_lock = PP_EXCLUSIVE},
    {"hand-over to PP_CLEANUP", pin_first_page, .run = release, .waiter_lock = PP_CLEANUP},
    {"waiting for a reader", .arrange = share_first_page, .run = edit_first_page_and_commit, .wake = release,
     .changes = {EDIT_OF(0)}, .figure = "lock_waits"},
    {"PP_ZERO of a cached page", load_two_pages, .run = zero_and_commit, .changes = {ZEROING, EDIT_OF(0)}},
    {"PP_ZERO of an absent page", .run = zero_and_commit, .changes = {ZEROING, EDIT_OF(0)},
     .figure = "evictions"},
    {"a rollback of PP_ZERO", zero_two_pages, .run = roll_back, .figure = "rollbacks"},
    {"pp_pwrite past the end", fill_new_bytes, .run = write_past_the_end,
     .changes = {FILL(1, DATA_BYTES + SMALL_PAGE, SMALL_PAGE, NEW_BYTE),
                 FILL(2, DATA_BYTES + 2 * SMALL_PAGE, PARTIAL_BYTES, NEW_BYTE)}},
    {"a commit that a flush has seen", edit_first_page, .run = commit, .changes = {EDIT_OF(0)},
     .flushes_before_the_kill = true},
    {"a transaction's changes", load_pages_for_transaction, .run = open_transaction, TRANSACTION,
     .figure = "evictions"},
    {"a transaction's commit", prepare_transaction, .run = commit, TRANSACTION, .figure = "commits"},
    {"a transaction's commit, and a flush", prepare_transaction, .run = commit, TRANSACTION,
     .flushes_before_the_kill = true},
    {"a transaction's rollback", prepare_transaction, .run = roll_back_transaction, TRANSACTION,
     .figure = "rollbacks"},
    {"a transaction's rollback, and a flush", prepare_transaction, .run = roll_back_transaction, TRANSACTION,
     .flushes_before_the_kill = true},
    {"a miss with eviction", .run = read_first_page, .figure = "evictions", .modes = SYNC | SYNC_DIRECT},
    {"a miss that evicts a dirty page", load_last_page, leave_only_a_dirty_buffer, read_second_page,
     .changes = {EDIT_OF(0)}, .figure = "writes", .modes = WORKER},
    {"a split read", load_second_page, .run = prefetch_around_a_cached_page, .figure = "splits_later_cached",
     .modes = SYNC | WORKER | URING | URING_DIRECT},
    {"completing another's I/O", load_last_page, prefetch_two_pages, read_first_page,
     .figure = "foreign_completions", .modes = SYNC | WORKER | URING | URING_DIRECT},
    {"a stream", load_second_page, .run = stream_four_pages, .figure = "reads",
     .modes = SYNC | WORKER_DIRECT | URING_DIRECT},
    {"a truncate", load_two_pages, .run = truncate_file, .changes = {FILL(1, CUT_AT, 0, 0)}, .modes = WORKER},
    {"open and close", .run = open_and_close},
    {"open by a worker", change_file_from_outside, .run = open_changed_file, .figure = "io_waits",
     .modes = WORKER},
    {"attach", .run = attach, .figure = "backends", .starts_detached = true},
    {"detach with open edits", open_three_edits, .run = detach},
};

enum {
    PATHS = sizeof paths / sizeof *paths
};

static struct run {
    const struct kill_path *path;
    int mode; /* or -1 */
} runs[PATHS * IO_MODES];

START_TEST(a_kill_after_any_instruction_leaves_the_pool_whole)
{
    const struct run *run = &runs[_i];
    struct io_mode mode;

    if (run->mode < 0 || io_mode_get(run->mode, &mode))
        kill_along(run->path, run->mode < 0 ? NULL : &mode);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("every instruction");
    int count = 0;

    if (!stepper_works())
        return suite;
    for (const struct kill_path *path = paths; path < paths + PATHS; path++)
        for (int mode = -1; mode < IO_MODES; mode++)
            if (mode < 0 ? path->modes == 0 : path->modes >> mode & 1)
                runs[count++] = (struct run){path, mode};

    /* Two halves, for `make torture` to run side by side. Each round has a time limit of its own. */
    for (int half = 0; half < 2; half++) {
        TCase *tcase = test_case(suite, half ? "odd" : "even");

        if (deaths_are_exhaustive())
            tcase_set_timeout(tcase, 3600);
        for (int i = half; i < count; i += 2)
            tcase_add_loop_test(tcase, a_kill_after_any_instruction_leaves_the_pool_whole, i, i + 1);
    }
    return suite;
}
