/*
 * test_policy.c - which pages the pool keeps, under generated workloads. A single backend's misses are
 * deterministic, so they are compared with the least that there can be, or with those of a plain clock.
 */
#include "bufmgr/history.h"
#include "bufmgr/open_file.h"
#include "tests/support/reader.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    BLOCKS = 1 << 15,
    POOL_PAGES = 256,
    FAR = 1 << 13, /* no hot set reaches this block */
};

static struct reader me;
static uint64_t seed;

/* A clock with usage counts, which sees every block that use() does. */
static struct {
    uint32_t pages, hand, misses;
    pp_block blocks[POOL_PAGES];
    uint8_t counts[POOL_PAGES];
    uint16_t places[BLOCKS]; /* + 1 */
} plain;

static void
plain_use(pp_block block)
{
    if (!plain.places[block]) {
        for (; plain.counts[plain.hand] > 0; plain.hand = (plain.hand + 1) % plain.pages)
            plain.counts[plain.hand]--;
        if (plain.misses++ >= plain.pages)
            plain.places[plain.blocks[plain.hand]] = 0;
        plain.blocks[plain.hand] = block;
        plain.places[block] = (uint16_t) (plain.hand + 1);
        plain.hand = (plain.hand + 1) % plain.pages;
    }
    plain.counts[plain.places[block] - 1] += plain.counts[plain.places[block] - 1] < MAX_USAGE;
}

static void
use_as(struct reader reader, pp_block block)
{
    pp_page page;

    require(pp_pin(reader.file, block, 0, &page) == 0 && pp_release(&page) == 0);
    plain_use(block);
}

static void
use(pp_block block)
{
    use_as(me, block);
}

static pp_block
any_below(uint64_t limit)
{
    return test_random(&seed) % limit;
}

static uint64_t
misses(void)
{
    return reader_stat(me, "blocks_read");
}

static void
start(uint32_t pages)
{
    char buffers[32];
    int fd = open(TABLE, O_WRONLY | O_CREAT, 0600);

    ck_assert_int_eq(ftruncate(fd, (off_t) BLOCKS * SMALL_PAGE), 0);
    close(fd);
    (void) snprintf(buffers, sizeof buffers, "shared_buffers=%u", pages);
    pool_start(SMALL_POOL(buffers));
    me = reader_attach();
    plain.pages = pages;
    seed = 1;
}

static void
stop(void)
{
    pp_detach(me.backend);
    pool_assert_idle();
    pool_stop();
}

static void
heat(pp_block pages)
{
    for (pp_block i = 0; i < 8 * pages; i++)
        use(i < pages ? i : any_below(pages));
}

static const struct {
    uint32_t pool, loop;
} loops[] = {{16, 18}, {POOL_PAGES, 260}, {POOL_PAGES, 282}, {POOL_PAGES, 320}, {POOL_PAGES, 384}};

/* The clock misses every time, and the best policy just on what does not fit. */
START_TEST(a_loop_that_does_not_fit_keeps_most_of_what_does)
{
    uint32_t pool = loops[_i].pool;
    uint32_t loop = loops[_i].loop;
    uint64_t laps = 20;

    start(pool);
    for (uint64_t i = 0; i < laps * loop; i++)
        use(i % loop);

    uint64_t before = misses();

    for (uint64_t i = 0; i < laps * loop; i++)
        use(i % loop);
    ck_assert_uint_eq(plain.misses, 2 * laps * loop);
    ck_assert_uint_le(misses() - before, laps * (loop - pool + pool / 4));
}
END_TEST

static const uint32_t hot_percents[] = {25, 50, 80};

START_TEST(a_hot_set_that_moves_is_followed_about_as_fast_as_by_a_clock)
{
    pp_block hot = POOL_PAGES * hot_percents[_i] / 100;

    start(POOL_PAGES);
    for (pp_block first = 0; first < 10 * hot; first += hot)
        for (pp_block i = 0; i < 20 * hot; i++)
            use(any_below(10) ? first + any_below(hot) : FAR + any_below(BLOCKS - FAR));
    ck_assert_uint_le(misses() * 100, plain.misses * UINT64_C(105));
}
END_TEST

/* Each backend has its own stretch of the hands' way, and reports its misses late. */
START_TEST(skewed_use_misses_less_than_with_a_clock_however_many_backends_share_it)
{
    struct reader readers[SMALL_BACKENDS - 1];
    int count = _i == 0 ? 1 : SMALL_BACKENDS - 1;

    start(POOL_PAGES);
    for (int i = 0; i < count; i++)
        readers[i] = reader_attach();
    for (int i = 0; i < 30000; i++)
        use_as(readers[any_below((uint64_t) count)], any_below(2 << any_below(13)) * 7919 % BLOCKS);
    ck_assert_uint_le(misses() * 100, plain.misses * UINT64_C(90));
    for (int i = 0; i < count; i++)
        pp_detach(readers[i].backend);
}
END_TEST

static void
scan_by_pins(void)
{
    for (pp_block block = FAR; block < FAR + 10 * POOL_PAGES; block++)
        use(block);
}

static void
scan_by_stream(void)
{
    pp_stream *stream;
    pp_page page;

    assert_ok(pp_stream_range(me.file, FAR, (pp_block) 10 * POOL_PAGES, 0, &stream));
    while (pp_stream_next(stream, &page, NULL) == 1)
        require(pp_release(&page) == 0);
    assert_ok(pp_stream_close(stream));
}

/* These two hit each page several times. */
static void
scan_in_pieces(void)
{
    char piece[1000];

    for (uint64_t done = 0; done < (uint64_t) 10 * POOL_PAGES * SMALL_PAGE; done += sizeof piece)
        require(pp_pread(me.file, piece, sizeof piece, (uint64_t) FAR * SMALL_PAGE + done) == sizeof piece);
}

static void
append_in_pieces(void)
{
    char piece[1000] = "record";
    pp_file *journal;

    assert_ok(pp_open(me.backend, "journal", PP_CREATE, &journal));
    for (uint64_t done = 0; done < (uint64_t) 10 * POOL_PAGES * SMALL_PAGE; done += sizeof piece)
        require(pp_pwrite(journal, piece, sizeof piece, done) == sizeof piece);
    assert_ok(pp_close(journal));
}

static void (*const floods[])(void) = {scan_by_pins, scan_by_stream, scan_in_pieces, append_in_pieces};

/* The hot set is not touched meanwhile. In the second half of the cases it came into a pool that was full. */
START_TEST(ten_poolfuls_of_new_pages_do_not_push_a_hot_set_out)
{
    pp_block hot = POOL_PAGES / 2;

    start(POOL_PAGES);
    for (int i = 0; _i >= 4 && i < 4 * POOL_PAGES; i++)
        use(2 * (pp_block) FAR + any_below(FAR));
    heat(hot);
    floods[_i % 4]();
    ck_assert_uint_ge(reader_cached(me, 0, hot), hot * 95 / 100);
}
END_TEST

START_TEST(pages_that_were_once_hot_give_way_to_those_that_are_now)
{
    pp_block hot = POOL_PAGES * 3 / 4;

    start(POOL_PAGES);
    for (int i = 0; i < 10; i++)
        heat(hot);
    for (pp_block i = 0; i < 20 * hot; i++)
        use(FAR + any_below(hot));
    ck_assert_uint_eq(reader_cached(me, FAR, hot), hot);
}
END_TEST

START_TEST(hits_come_to_store_nothing_in_the_descriptors_or_the_clock)
{
    static struct descriptor before[POOL_PAGES];

    start(POOL_PAGES);

    const struct bufmgr *bufmgr = me.file->bufmgr;

    for (int lap = 0; lap < MAX_USAGE; lap++)
        for (pp_block block = 0; block < POOL_PAGES; block++)
            use(block);

    struct clock clock = *bufmgr->clock;

    memcpy(before, bufmgr->table.descriptors, sizeof before);
    heat(POOL_PAGES);
    ck_assert_mem_eq(before, bufmgr->table.descriptors, sizeof before);
    ck_assert_mem_eq(&clock, bufmgr->clock, sizeof clock);
}
END_TEST

START_TEST(few_misses_change_the_clock)
{
    uint64_t changes = 0;

    start(POOL_PAGES);
    for (pp_block i = 0; i < 4000; i++) {
        struct clock clock = *me.file->bufmgr->clock;

        use(i * 7);
        /* NOLINTNEXTLINE(*-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c): its padding stays 0 */
        changes += i >= 1000 && memcmp(&clock, me.file->bufmgr->clock, CACHE_LINE) != 0;
    }
    ck_assert_uint_le(changes, 3000 / 8);
}
END_TEST

START_TEST(no_ghost_looks_like_a_lock)
{
    struct history oldest = {.gap = LONGEST_GAP, .reuses = MOST_REUSES, .demoted = true};

    start(SMALL_POOL_PAGES);
    for (uint32_t now = 0; now < 1 << 18; now += 15)
        require(ghost_of(oldest, UINT32_MAX, now).word < BUCKET_LOCKED);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("policy");
    TCase *tcase = test_case(suite, "policy");

    tcase_add_checked_fixture(tcase, NULL, stop);
    tcase_add_loop_test(tcase, a_loop_that_does_not_fit_keeps_most_of_what_does, 0, 5);
    tcase_add_loop_test(tcase, a_hot_set_that_moves_is_followed_about_as_fast_as_by_a_clock, 0, 3);
    tcase_add_loop_test(tcase, skewed_use_misses_less_than_with_a_clock_however_many_backends_share_it, 0, 2);
    tcase_add_loop_test(tcase, ten_poolfuls_of_new_pages_do_not_push_a_hot_set_out, 0, 8);
    tcase_add_test(tcase, pages_that_were_once_hot_give_way_to_those_that_are_now);
    tcase_add_test(tcase, hits_come_to_store_nothing_in_the_descriptors_or_the_clock);
    tcase_add_test(tcase, few_misses_change_the_clock);
    tcase_add_test(tcase, no_ghost_looks_like_a_lock);
    return suite;
}
