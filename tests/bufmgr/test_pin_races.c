/*
 * test_pin_races.c - the windows between finding a buffer and claiming it. Each test stops one backend
 * inside such a window, and has another do its worst there.
 */
#include "bufmgr/drop.h"
#include "bufmgr/pin.h"
#include "shmem/spinlock.h"
#include "tests/support/reader.h"

#include <signal.h>
#include <sys/mman.h>

enum {
    BLOCKS = 128
};

__typeof__(buftable_lock) real_lock __asm__("__real_buftable_lock");
__typeof__(buftable_lock) lock_late __asm__("__wrap_buftable_lock");
__typeof__(spinlock_await_free) real_await __asm__("__real_spinlock_await_free");
__typeof__(spinlock_await_free) await_late __asm__("__wrap_spinlock_await_free");

static struct reader me, rival;
static pp_page rival_s_page;
static pp_block chosen;
static void (*before_bucket_lock)(void), (*before_header_wait)(void);

static void
run_once(void (**step)(void))
{
    void (*function)(void) = *step;

    *step = NULL;
    if (function)
        function();
}

int
lock_late(const struct buftable *table, const struct member *member, struct bucket_hold *hold, bool wait)
{
    run_once(&before_bucket_lock);
    return real_lock(table, member, hold, wait);
}

int
await_late(const struct member *self, const AO_t *word)
{
    run_once(&before_header_wait);
    return real_await(self, word);
}

static void
set_up(void)
{
    table_pool_start(BLOCKS, SMALL_POOL("max_backends=2"));
    me = reader_attach();
    rival = reader_attach();
}

static void
tear_down(void)
{
    ck_assert(!before_bucket_lock && !before_header_wait);
    ck_assert_uint_eq(reader_pins(me), 0);
    pp_detach(me.backend);
    pp_detach(rival.backend);
    pool_assert_idle();
    pool_stop();
}

static void
rival_pins_block_0(void)
{
    rival_s_page = reader_pin(rival, 0, 0);
}

START_TEST(two_backends_that_miss_the_same_block_end_up_with_one_buffer)
{
    before_bucket_lock = rival_pins_block_0;
    reader_read(me, 0, 1);
    ck_assert_uint_eq(reader_stat(me, "reads"), 1);
    ck_assert_uint_eq(reader_stat(me, "used_buffers"), 1);
}
END_TEST

static void
rival_pins_the_victim(void)
{
    const struct bufmgr *bufmgr = me.file->bufmgr;

    chosen = tag_block(bufmgr_descriptor(bufmgr, bufmgr->share.probation.buffer - 1)->tag);
    rival_s_page = reader_pin(rival, chosen, 0);
}

START_TEST(a_victim_that_is_pinned_after_it_was_chosen_is_spared)
{
    reader_read(me, 0, SMALL_POOL_PAGES);
    before_bucket_lock = rival_pins_the_victim;
    reader_read(me, SMALL_POOL_PAGES, 1);
    reader_verify(rival, &rival_s_page, chosen);
    ck_assert_uint_eq(reader_cached(me, chosen, 1), 1);
    ck_assert_uint_eq(reader_stat(me, "evictions"), 1);
}
END_TEST

static void
rival_finishes_evicting_block_0(void)
{
    const struct bufmgr *bufmgr = rival.file->bufmgr;
    buffer_id buffer = reader_buffer(rival, 0);
    struct descriptor *descriptor = bufmgr_descriptor(bufmgr, buffer);
    struct chain_place place = buftable_find_place(&bufmgr->table, link_bucket(descriptor->link), buffer);

    descriptor_forget_page_and_holders(descriptor);
    buftable_cut(&bufmgr->table, place, buffer);
    pattern_fill(bufmgr_page(bufmgr, buffer), SMALL_PAGE, 1);
    spinlock_release(&descriptor->state);
}

START_TEST(a_pin_that_comes_after_the_evictor_has_looked_finds_its_page_anew)
{
    const struct bufmgr *bufmgr = rival.file->bufmgr;

    reader_read(me, 0, 1);

    buffer_id victim = reader_buffer(me, 0);

    ck_assert(spinlock_try(bufmgr->member, &bufmgr_descriptor(bufmgr, victim)->state));
    before_header_wait = rival_finishes_evicting_block_0;
    reader_read(me, 0, 1);
    ck_assert_uint_eq(reader_cached(me, 0, 1), 1);
    ck_assert_uint_ne(reader_buffer(me, 0), victim);
}
END_TEST

/* Each backend has a mapping of its own, so this does not hinder the rival. */
static void
protect_my_mapping(int access)
{
    const struct segment *segment = &me.backend->pool.segment;

    require(mprotect(segment->base, segment->bytes, access) == 0);
}

static void
rival_turns_the_pool_over(int signal)
{
    (void) signal;
    reader_read(rival, 1, BLOCKS - 1);
    protect_my_mapping(PROT_READ | PROT_WRITE);
}

/* A hit's first write is its pin, so it faults between the lookup and that. */
START_TEST(a_hit_whose_buffer_is_replaced_after_the_lookup_finds_its_page_anew)
{
    reader_read(me, 0, 1);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = rival_turns_the_pool_over, .sa_flags = SA_RESETHAND},
              NULL);
    protect_my_mapping(PROT_READ);
    reader_read(me, 0, 1);
    ck_assert_uint_eq(reader_stat(me, "own_reads"), 2);
}
END_TEST

/*
 * A stale lookup can lead to a page of another file, whose claim the pinner does not read. If the buffer
 * could be reused between its look at the state and its look at the tag, it might find its own page there,
 * and trust a pin that no evictor sees.
 */
START_TEST(a_pin_that_a_drop_has_not_seen_still_keeps_the_buffer_from_reuse)
{
    struct bufmgr *bufmgr = me.file->bufmgr;

    reader_read(rival, 0, 1);

    buffer_id buffer = reader_buffer(rival, 0);

    assert_ok(pin_buffer(bufmgr, buffer));
    drop_from(rival.file->bufmgr, rival.file->id, 0);
    reader_read(rival, 0, BLOCKS);
    ck_assert_uint_eq(word_load(&bufmgr_descriptor(bufmgr, buffer)->tag), 0);
    pin_release(bufmgr, buffer);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("pin_races");
    TCase *tcase = test_case(suite, "pin_races");

    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_test(tcase, two_backends_that_miss_the_same_block_end_up_with_one_buffer);
    tcase_add_test(tcase, a_victim_that_is_pinned_after_it_was_chosen_is_spared);
    tcase_add_test(tcase, a_pin_that_comes_after_the_evictor_has_looked_finds_its_page_anew);
    tcase_add_test(tcase, a_hit_whose_buffer_is_replaced_after_the_lookup_finds_its_page_anew);
    tcase_add_test(tcase, a_pin_that_a_drop_has_not_seen_still_keeps_the_buffer_from_reuse);
    return suite;
}
