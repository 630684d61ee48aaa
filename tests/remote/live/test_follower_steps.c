/*
 * test_follower_steps.c - a step is whole, wherever its process is killed.
 *
 * A step needs only a slot, so the victim is a backend, which can be run for so many instructions. The test
 * makes up an older moment in the cache of an idle follower, and the victim steps from that to the true one.
 */
#include "bufmgr/step.h"
#include "proc/backend.h"
#include "tests/remote/live/following.h"
#include "tests/support/deaths.h"
#include "tests/support/stepper.h"

#include <string.h>

enum {
    FILES = 2,
    BLOCKS = 2,
    SAMPLED_KILLS = 150,
    OLD = 1,
    OLD_BYTES = BLOCKS * PAGE - 1
};

static const char *const names[FILES] = {"a", "b"};
static pp_backend *follower;
static pp_file *files[FILES];
static pp_view views[FILES][BLOCKS];
static uint64_t truth[BLOCKS];
static struct stepper stepper;

static bool
always(void *arg, page_tag tag)
{
    return (void) arg, (void) tag, true;
}

static bool
put_truth(void *arg, page_tag tag, char *page)
{
    (void) arg;
    memcpy(page, &truth[tag_block(tag)], sizeof *truth);
    return true;
}

static int
be_victim(void *arg)
{
    struct bufmgr *self = &attach_to(FOLLOWER)->pool.bufmgr;
    struct moment moment = self->follow->moments[word_load(&self->follow->steps) & 1];
    const struct step_file changed[FILES] = {{0, BLOCKS * PAGE, false}, {1, BLOCKS * PAGE, false}};
    const page_tag tags[] = {tag_of(0, 0), tag_of(0, 1), tag_of(1, 0), tag_of(1, 1)};
    struct step step = {&moment, changed, FILES, tags, sizeof tags / sizeof *tags, arg, always, put_truth};
    struct step_tries tries = {0};

    stepper_begin();
    step_try(self, &tries, &step);
    stepper_end();
    return 0;
}

static void
begin_round(void)
{
    for (int file = 0; file < FILES; file++) {
        for (pp_block block = 0; block < BLOCKS; block++) {
            if (pp_peek(files[file], block, &views[file][block]) < 0)
                ck_abort_msg("%s", pp_errmsg());
            *(uint64_t *) views[file][block].data = OLD;
        }
        word_store(&files[file]->entry->disk_bytes, OLD_BYTES);
        word_store(&files[file]->entry->bytes, OLD_BYTES);
    }
    ck_assert(stepper_await_begin(&stepper, child_start(be_victim, NULL)));
}

/* True if the step was made. */
static bool
end_round(size_t instructions)
{
    const struct follow_state *state = follower->pool.bufmgr.follow;
    static AO_t steps_before;
    int new_things = 0;

    child_kill(stepper.child);
    assert_ok(pp_begin(follower, 0));
    for (int file = 0; file < FILES; file++) {
        uint64_t bytes;

        assert_ok(pp_size(files[file], &bytes));
        new_things += bytes != OLD_BYTES;
        for (pp_block block = 0; block < BLOCKS; block++) {
            uint64_t word = get_word(files[file], block * PAGE);

            ck_assert(word == OLD || (word == truth[block] && !pp_view_valid(&views[file][block])));
            new_things += word != OLD;
        }
    }
    assert_ok(pp_commit(follower));

    bool is_made = word_load(&state->steps) != steps_before;

    steps_before = word_load(&state->steps);
    ck_assert_msg(new_things == (is_made ? FILES * (1 + BLOCKS) : 0), "%d are new after %zu instructions",
                  new_things, instructions);
    while (stat_of(follower, "backends") > 1 || stat_of(follower, "ios_in_flight") > 0)
        test_pause();
    return is_made;
}

START_TEST(a_step_is_whole_after_any_instruction)
{
    start_writer(WRITER, NULL);

    pp_backend *writer = attach_to(WRITER);

    for (int file = 0; file < FILES; file++) {
        pp_file *written = write_pattern(writer, names[file], BLOCKS);

        for (pp_block block = 0; block < BLOCKS; block++)
            truth[block] = get_word(written, block * PAGE);
    }
    publish(writer);
    pinpool_ok("stop", "-D", WRITER);
    start_follower(ARGUMENTS("-c", "remote_interval=1h"));
    follower = attach_to(FOLLOWER);
    for (int file = 0; file < FILES; file++)
        ck_assert_int_eq((files[file] = open_in(follower, names[file], PP_RDONLY))->id, file);
    begin_round();
    ck_assert(stepper_record(&stepper));
    ck_assert(end_round(stepper.length));

    size_t length = stepper.length;
    size_t stride = deaths_are_exhaustive() ? 1 : length / SAMPLED_KILLS + 1;
    size_t outcomes[2] = {0};

    for (size_t instructions = test_seed(0) % stride; instructions < length; instructions += stride) {
        begin_round();
        stepper_hop_to(&stepper, instructions);
        outcomes[end_round(instructions)]++;
    }
    ck_assert(outcomes[false] > 0 && outcomes[true] > 0);
    pinpool_ok("check", "-D", FOLLOWER);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("follower steps");

    if (stepper_works())
        tcase_add_test(test_case(suite, "kills"), a_step_is_whole_after_any_instruction);
    return suite;
}
