/*
 * test_stream_property.c - streams under random block orders, cache contents, limits and pool sizes. Every
 * page must be the right one, and no pin or handle may be left. PINPOOL_TEST_SEED gives other rounds.
 */
#include "bufmgr/open_file.h"
#include "tests/support/reader.h"
#include "tests/support/wrappers/read_faults.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    BLOCKS = 300,
    ROUNDS = 4 * IO_MODES,
    BACKENDS = 2,
    EPISODES = 8,
    STEPS = 250,
    STREAMS = 3,
    SETTING_BYTES = 48
};

/* Its future follows from its fields, so a copy can say what the stream must return. */
struct source {
    uint64_t seed;
    uint64_t named, length;
    pp_block block;
    uint64_t jump_odds;
};

struct lane {
    pp_stream *stream;
    struct source asked, expected;
};

static uint64_t
below(uint64_t *seed, uint64_t limit)
{
    return test_random(seed) % limit;
}

/* Runs of neighbours, between repeats, steps back, small skips and jumps. A few lie past the end. */
static pp_block
next_block(void *arg, void *extra)
{
    struct source *source = arg;

    if (source->named == source->length)
        return PP_END;

    pp_block moves[] = {0, BLOCKS + 1, 2, 3, below(&source->seed, BLOCKS)};
    bool jump = below(&source->seed, source->jump_odds) == 0;

    source->block = (source->block + (jump ? moves[below(&source->seed, 5)] : 1)) % (BLOCKS + 2);
    *(uint64_t *) extra = source->named++;
    return source->block;
}

static void
choose_blocks(struct lane *lane, uint64_t *seed)
{
    lane->asked.seed = test_random(seed);
    lane->asked.named = 0;
    lane->asked.length = below(seed, STEPS);
    lane->asked.block = below(seed, BLOCKS);
    lane->asked.jump_odds = (uint64_t) 1 << below(seed, 7);
    lane->expected = lane->asked;
}

static void
choose_limit(struct reader reader, const char *name, uint64_t value)
{
    char text[SETTING_BYTES];

    (void) snprintf(text, sizeof text, "%" PRIu64, value);
    assert_ok(pp_set(reader.backend, name, text));
}

static void
reopen(struct reader reader, struct lane *lane, uint64_t *seed)
{
    static const unsigned locks[] = {0, PP_SHARED, PP_EXCLUSIVE};
    unsigned flags = locks[below(seed, 3)];

    flags |= below(seed, 3) ? 0 : PP_BULK;
    assert_ok(pp_stream_close(lane->stream));
    choose_limit(reader, "io_combine_limit", 1 + below(seed, (uint64_t) 2 << below(seed, 6)));
    choose_limit(reader, "effective_io_concurrency", below(seed, (uint64_t) 2 << below(seed, 6)));
    choose_blocks(lane, seed);
    assert_ok(pp_stream_open(reader.file, next_block, &lane->asked, sizeof(uint64_t), flags, &lane->stream));
}

/* False at the end. */
static bool
take_next(struct reader reader, struct lane *lane)
{
    uint64_t number = 0;
    pp_block block = next_block(&lane->expected, &number);
    pp_page page;
    void *extra;
    int status = pp_stream_next(lane->stream, &page, &extra);

    if (block == PP_END) {
        require(status == 0);
    } else if (block >= BLOCKS) {
        require(status == -ERANGE && page.block == block);
    } else {
        require(status == 1 && *(uint64_t *) extra == number);
        reader_verify(reader, &page, block);
        require(pp_release(&page) == 0);
    }
    return block != PP_END;
}

static void
assert_nothing_is_left(struct reader reader)
{
    const struct pool *pool = &reader.backend->pool;
    uint32_t first = reader_slot(reader) * pool->aio.slot_handles;

    require(reader_pins(reader) == 0 && pool->bufmgr.repeats.count == 0);
    require(pool->bufmgr.lookahead_pins == 0 && word_load(&pool->bufmgr.quotas[reader_slot(reader)]) == 0);
    /* Closing waits for a read that somebody is doing, but only so long. None may wait for a taker. */
    for (uint32_t index = first; index < first + pool->aio.slot_handles; index++) {
        enum aio_state state = aio_state_of(word_load(&pool->aio.handles[index].word));

        require(state != AIO_STAGED && state != AIO_QUEUED);
        while (!aio_finished(&pool->aio, aio_current(&pool->aio, index)) &&
               reader_stat(reader, "ios_in_flight"))
            test_pause();
    }
}

static void
play_episode(struct reader reader, uint64_t *seed)
{
    struct lane lanes[STREAMS] = {0};
    uint64_t lane_count = 1 + below(seed, STREAMS);
    pp_page held = reader_pin(reader, below(seed, BLOCKS), 0);

    for (uint64_t runs = below(seed, 12); runs > 0; runs--) {
        pp_block first = below(seed, BLOCKS - 20);

        reader_read(reader, first, 1 + below(seed, 20));
    }
    for (int step = 0; step < STEPS; step++) {
        struct lane *lane = &lanes[below(seed, lane_count)];
        uint64_t choice = below(seed, 100);

        if (!lane->stream || choice == 0) {
            reopen(reader, lane, seed);
        } else if (choice < 10) {
            reader_read(reader, (lane->asked.block + below(seed, 8)) % BLOCKS, 1);
        } else if (choice == 10 || !take_next(reader, lane)) {
            choose_blocks(lane, seed);
            require(pp_stream_reset(lane->stream) == 0);
        }
        require(reader.file->bufmgr->lookahead_pins <= reader.file->bufmgr->buffers / 2);
    }
    for (uint64_t i = 0; i < lane_count; i++)
        assert_ok(pp_stream_close(lanes[i].stream));
    reader_verify(reader, &held, held.block);
    assert_ok(pp_release(&held));
    assert_nothing_is_left(reader);
}

static int
play(pp_backend *backend, int index, void *round_seed)
{
    uint64_t seed = *(uint64_t *) round_seed + index;
    struct reader reader = reader_open(backend, PP_SEGMENTED | (below(&seed, 6) ? 0 : PP_NO_FD));

    for (int episode = 0; episode < EPISODES; episode++)
        play_episode(reader, &seed);
    return 0;
}

static void
write_segments(pp_block pages)
{
    char path[PATH_BYTES];

    for (pp_block first = 0; first < BLOCKS; first += pages)
        pattern_file(path_of_segment(path, TABLE, first / pages), SMALL_PAGE, first,
                     min_u64(pages, BLOCKS - first));
}

START_TEST(every_page_is_right_and_nothing_is_left)
{
    uint64_t seed = test_seed(1) * ROUNDS + _i;
    uint64_t buffers = _i < IO_MODES ? 16 : 16 + below(&seed, (uint64_t) 8 << below(&seed, 7));
    uint64_t segment_pages = 7 + below(&seed, BLOCKS);
    char settings[3][SETTING_BYTES];
    struct io_mode mode;

    if (!io_mode_get(_i % IO_MODES, &mode))
        return;
    (void) snprintf(settings[0], SETTING_BYTES, "shared_buffers=%" PRIu64, buffers);
    (void) snprintf(settings[1], SETTING_BYTES, "segment_size=%" PRIu64, segment_pages);
    (void) snprintf(settings[2], SETTING_BYTES, "io_max_concurrency=%d", 1 << below(&seed, 6));
    write_segments(segment_pages);
    if (_i / IO_MODES % 2 == 0)
        read_faults_install();
    assert_ok(pp_run(test_dir(), SMALL_POOL(mode.method, mode.direct, settings[0], settings[1], settings[2]),
                     1 + (int) below(&seed, BACKENDS), play, &seed));
}
END_TEST

enum {
    INNER_BLOCKS = 2600,
    OUTER_ROWS = 6
};

static int
join_with_itself(pp_backend *backend, int index, void *seed)
{
    struct reader reader = reader_open(backend, PP_RDONLY);
    pp_stream *outer, *inner;

    for (int run = 0; run < 60; run++) {
        pp_block first = below(seed, INNER_BLOCKS - 40);

        reader_read(reader, first, 1 + below(seed, run % 2 ? 40 : 2));
    }
    assert_ok(pp_stream_range(reader.file, 0, PP_END, 0, &outer));
    assert_ok(pp_stream_range(reader.file, 0, PP_END, PP_SHARED | PP_BULK, &inner));
    for (pp_block row = 0; row < OUTER_ROWS; row++) {
        reader_expect(reader, outer, row, 1);
        reader_expect(reader, inner, 0, row % 3 == 1 ? below(seed, INNER_BLOCKS) : INNER_BLOCKS);
        assert_ok(pp_stream_reset(inner));
    }
    assert_ok(pp_stream_close(outer));
    assert_ok(pp_stream_close(inner));
    ck_assert_uint_gt(reader_stat(reader, "splits_later_cached"), 0);
    ck_assert_uint_gt(reader_stat(reader, "splits_leading_cached"), 0);
    assert_nothing_is_left(reader);
    return index;
}

/* The workload of PostgreSQL's bug #19006. */
START_TEST(a_nested_loop_rescans_a_partly_cached_table_in_a_16mb_pool)
{
    uint64_t seed = test_seed(1) + _i;
    struct io_mode mode;

    if (!io_mode_get(_i, &mode))
        return;
    pattern_file(TABLE, 8192, 0, INNER_BLOCKS);
    assert_ok(pp_run(test_dir(), SMALL_POOL("page_size=8kB", "shared_buffers=16MB", mode.method, mode.direct),
                     1, join_with_itself, &seed));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("stream_property");
    TCase *tcase = test_case(suite, "stream_property");

    tcase_add_loop_test(tcase, every_page_is_right_and_nothing_is_left, 0, ROUNDS);
    tcase_add_loop_test(tcase, a_nested_loop_rescans_a_partly_cached_table_in_a_16mb_pool, 0, IO_MODES);
    return suite;
}
