/* test_pins.c - pins, retained pins, copying reads, and what a hit costs. */
#include "tests/support/confine.h"
#include "tests/support/reader.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    BLOCKS = 64
};

static struct reader me, other;

static void
set_up(void)
{
    table_pool_start(BLOCKS, SMALL_POOL("max_backends=3"));
    me = reader_attach();
    other = reader_attach();
}

static void
tear_down(void)
{
    ck_assert_uint_eq(reader_pins(me) + reader_pins(other), 0);
    pp_detach(me.backend);
    pp_detach(other.backend);
    pool_assert_idle();
    pool_stop();
}

START_TEST(a_page_is_read_once_and_then_shared)
{
    reader_read(me, 3, 1);
    reader_read(other, 3, 1);
    reader_read(other, 3, 1);
    ck_assert_uint_eq(reader_stat(me, "reads"), 1);
    ck_assert_uint_eq(reader_stat(me, "hits"), 2);
    ck_assert_uint_eq(reader_stat(me, "own_hits"), 0);
    ck_assert_uint_eq(reader_stat(me, "own_blocks_read"), 1);
    ck_assert_uint_eq(reader_stat(other, "own_blocks_read"), 0);
    ck_assert_uint_eq(reader_stat(me, "backends"), 2);
}
END_TEST

START_TEST(a_pin_keeps_its_page_in_place_while_the_pool_turns_over)
{
    pp_page page = reader_pin(me, 0, 0);

    reader_read(other, 1, BLOCKS - 1);
    reader_read(me, 1, BLOCKS - 1);
    reader_verify(me, &page, 0);
    ck_assert_uint_eq(reader_stat(other, "pinned_buffers"), 1);
    assert_ok(pp_release(&page));
}
END_TEST

START_TEST(a_retained_pin_outlives_the_first_and_has_no_lock)
{
    pp_page page = reader_pin(me, 0, PP_EXCLUSIVE);
    pp_page copy;

    assert_ok(pp_retain(&page, &copy));
    assert_fails(pp_unlock(&copy), EINVAL, "no lock");
    assert_ok(pp_release(&page));
    page = reader_pin(other, 0, PP_EXCLUSIVE | PP_NOWAIT);
    assert_ok(pp_release(&page));
    reader_read(other, 1, BLOCKS - 1);
    reader_verify(me, &copy, 0);
    assert_ok(pp_release(&copy));
}
END_TEST

START_TEST(retaining_writes_no_shared_memory)
{
    const struct segment *segment = &me.backend->pool.segment;
    pp_page page = reader_pin(me, 0, PP_SHARED);
    pp_page copy;

    ck_assert_int_eq(mprotect(segment->base, segment->bytes, PROT_READ), 0);
    assert_ok(pp_retain(&page, &copy));
    assert_ok(pp_release(&copy));
    ck_assert_int_eq(mprotect(segment->base, segment->bytes, PROT_READ | PROT_WRITE), 0);
    assert_ok(pp_release(&page));
}
END_TEST

START_TEST(repeated_pins_are_released_in_any_order)
{
    enum {
        PINS = 1000
    };
    static pp_page pages[PINS];
    uint32_t counts[SMALL_POOL_PAGES] = {0};
    uint32_t pinned = SMALL_POOL_PAGES;
    uint64_t seed = test_seed(1);

    for (int i = 0; i < PINS; i++) {
        pages[i] = reader_pin(me, i % SMALL_POOL_PAGES, i % 3 ? PP_SHARED : 0);
        counts[i % SMALL_POOL_PAGES]++;
    }
    for (int left = PINS; left > 0; left--) {
        pp_page *page = &pages[test_random(&seed) % (unsigned) left];

        pinned -= --counts[page->block] == 0;
        require(pp_release(page) == 0 && reader_pins(me) == pinned);
        *page = pages[left - 1]; /* a page may be moved */
    }
}
END_TEST

START_TEST(release_zeroes_the_page_and_a_stale_copy_is_refused)
{
    pp_page page = reader_pin(me, 5, PP_SHARED);
    pp_page stale = page;

    assert_ok(pp_release(&page));
    ck_assert_int_eq(memcmp(&page, &(pp_page){0}, sizeof page), 0);
    assert_ok(pp_release(&page));
    assert_fails(pp_release(&stale), EINVAL, "already released");
    assert_fails(pp_lock(&page, PP_SHARED), EINVAL, "not held");
}
END_TEST

START_TEST(with_every_buffer_pinned_a_miss_fails_until_one_is_released)
{
    pp_page pages[SMALL_POOL_PAGES];
    pp_page page;
    pp_view view;
    char byte;

    for (int i = 0; i < SMALL_POOL_PAGES; i++)
        pages[i] = reader_pin(i % 2 ? me : other, i, 0);
    assert_fails(pp_pin(me.file, 40, 0, &page), ENOBUFS, "table, block 40: no buffer can be freed: all 16");
    assert_fails(pp_peek(me.file, 40, &view), ENOBUFS, "pinned");
    assert_fails(pp_pread(me.file, &byte, 1, 40 * SMALL_PAGE), ENOBUFS, "pinned");
    assert_ok(pp_prefetch(me.file, 40, 4));
    reader_read(me, 0, SMALL_POOL_PAGES);

    assert_ok(pp_release(&pages[6]));
    reader_read(me, 40, 10);
    for (int i = 0; i < SMALL_POOL_PAGES; i++)
        assert_ok(pp_release(&pages[i]));
}
END_TEST

START_TEST(a_block_past_the_end_is_out_of_range)
{
    /* The second would look like block 0 if its upper bits were lost. */
    const pp_block blocks[] = {BLOCKS, (pp_block) 1 << BLOCK_BITS, (pp_block) 1 << 52, PP_END};
    pp_page page;
    pp_view view;

    reader_read(me, 0, 1);
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) {
        assert_fails(pp_pin(me.file, blocks[i], 0, &page), ERANGE, "which has 64 blocks");
        assert_fails(pp_peek(me.file, blocks[i], &view), ERANGE, "past the end");
        assert_fails(pp_prefetch(me.file, blocks[i], 1), ERANGE, "past the end");
    }
}
END_TEST

START_TEST(flags_that_make_no_sense_are_refused)
{
    const unsigned bad[] = {PP_SHARED | PP_EXCLUSIVE, PP_SHARED | PP_CLEANUP, PP_RDONLY, 1U << 30};
    pp_page held = reader_pin(me, 0, 0);
    pp_stream *stream;
    pp_page page;

    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        assert_fails(pp_pin(me.file, 0, bad[i], &page), EINVAL, "flags");
        assert_fails(pp_lock(&held, bad[i]), EINVAL, "flags");
        assert_fails(pp_stream_range(me.file, 0, 1, bad[i], &stream), EINVAL, "flags");
    }
    assert_fails(pp_pin(me.file, 0, PP_BULK, &page), EINVAL, "flags");
    assert_fails(pp_lock(&held, 0), EINVAL, "flags");
    assert_fails(pp_stream_range(me.file, 0, 1, PP_CLEANUP, &stream), EINVAL, "flags");
    assert_ok(pp_release(&held));
}
END_TEST

#define assert_zeroes(output, call)                                                                          \
    do {                                                                                                     \
        static const char zeros[sizeof(pp_page)];                                                            \
        char *end_ = (char *) (&(output) + 1);                                                               \
        size_t size_ = (size_t) (end_ - (char *) &(output));                                                 \
                                                                                                             \
        memset(&(output), 0xff, size_);                                                                      \
        ck_assert_msg((call) < 0 && memcmp(&(output), zeros, size_) == 0, "%s", #call);                      \
    } while (0)

START_TEST(a_call_that_fails_zeroes_its_outputs)
{
    pp_backend *backend;
    pp_stream *stream;
    pp_file *file;
    uint64_t number;
    pp_page page;
    pp_view view;
    void *extra;

    assert_zeroes(backend, pp_attach("nowhere", &backend));
    assert_zeroes(file, pp_open(me.backend, "missing", 0, &file));
    assert_zeroes(number, pp_stat(me.backend, "no_such_figure", &number));
    assert_zeroes(number, pp_stat(me.backend, "own_backends", &number));
    assert_zeroes(number, pp_size(NULL, &number));
    assert_zeroes(page, pp_pin(me.file, BLOCKS, 0, &page));
    assert_zeroes(page, pp_pin(NULL, 0, 0, &page));
    assert_zeroes(page, pp_retain(&(pp_page){0}, &page));
    assert_zeroes(view, pp_peek(me.file, BLOCKS, &view));
    assert_zeroes(stream, pp_stream_open(me.file, NULL, NULL, 0, 0, &stream));
    assert_zeroes(stream, pp_stream_range(me.file, 0, 1, PP_ZERO, &stream));
    assert_zeroes(page, pp_stream_next(NULL, &page, NULL));
    assert_zeroes(extra, pp_stream_next(NULL, &page, &extra));
}
END_TEST

START_TEST(pread_gives_any_range_and_stops_at_the_end)
{
    static uint64_t whole[BLOCKS][SMALL_PAGE / sizeof(uint64_t)];
    static char copy[sizeof whole + 1];
    uint64_t seed = test_seed(1);

    for (int block = 0; block < BLOCKS; block++)
        pattern_fill(whole[block], SMALL_PAGE, block);
    for (int i = 0; i < 500; i++) {
        size_t offset = test_random(&seed) % sizeof whole;
        size_t length = test_random(&seed) % (i % 4 ? 3 * SMALL_PAGE : sizeof whole);
        size_t expected = min_u64(length, sizeof whole - offset);

        copy[expected] = '!';
        require(pp_pread(me.file, copy, length, offset) == (ssize_t) expected);
        require(memcmp(copy, (char *) whole + offset, expected) == 0 && copy[expected] == '!');
    }
    ck_assert_int_eq(pp_pread(me.file, copy, 1, sizeof whole), 0);
    ck_assert_int_eq(pp_pread(me.file, copy, 100, UINT64_MAX - 10), 0);
    ck_assert_int_eq(pp_pread(me.file, NULL, 0, 0), 0);
    assert_fails(pp_pread(me.file, copy, SIZE_MAX, 0), EINVAL, "length");
}
END_TEST

START_TEST(a_file_with_pages_or_streams_out_cannot_be_closed)
{
    pp_page page = reader_pin(me, 0, 0);
    pp_stream *stream;

    assert_fails(pp_close(me.file), EBUSY, "1 pages");
    assert_ok(pp_release(&page));
    assert_ok(pp_stream_range(me.file, 0, 1, 0, &stream));
    assert_fails(pp_close(me.file), EBUSY, "1 streams");
    assert_ok(pp_stream_close(stream));
    assert_ok(pp_close(me.file));
}
END_TEST

START_TEST(detaching_gives_up_pins_locks_and_streams)
{
    struct reader leaver = reader_attach();
    pp_stream *stream;

    reader_pin(leaver, 0, PP_EXCLUSIVE);
    reader_pin(leaver, 1, PP_SHARED);
    reader_pin(leaver, 1, PP_SHARED);
    assert_ok(pp_stream_range(leaver.file, 2, PP_END, 0, &stream));
    reader_expect(leaver, stream, 2, 4);
    assert_ok(pp_detach(leaver.backend));
    ck_assert_uint_eq(reader_stat(me, "pinned_buffers"), 0);
    for (pp_block block = 0; block < 2; block++) {
        pp_page page = reader_pin(me, block, PP_CLEANUP | PP_NOWAIT);

        assert_ok(pp_release(&page));
    }
}
END_TEST

static bool
hit_in_every_way(struct reader reader, pp_stream *stream)
{
    pp_page page, copy;
    pp_view view;
    uint64_t size;

    return pp_pin(reader.file, 0, PP_SHARED, &page) == 0 && pp_retain(&page, &copy) == 0 &&
           pp_release(&page) == 0 && pp_lock(&copy, PP_EXCLUSIVE) == 0 && pp_unlock(&copy) == 0 &&
           pp_release(&copy) == 0 && pp_pin(reader.file, 1, PP_CLEANUP, &page) == 0 &&
           pp_release(&page) == 0 && pp_peek(reader.file, 2, &view) == 0 && pp_view_valid(&view) &&
           pp_size(reader.file, &size) == 0 &&
           pp_pread(reader.file, &size, sizeof size, SMALL_PAGE - 4) == sizeof size &&
           pp_prefetch(reader.file, 0, 4) == 0 && pp_stream_next(stream, &page, NULL) == 1 &&
           pp_release(&page) == 0;
}

static int
hit_under_seccomp(void *arg)
{
    struct reader reader = reader_attach();
    pp_stream *stream;
    bool worked = true;

    (void) arg;
    assert_ok(pp_stream_range(reader.file, 0, 8, PP_SHARED, &stream));
    if (!confine_to_call(SYS_exit_group))
        return 0;
    for (int i = 0; i < 8; i++)
        worked &= hit_in_every_way(reader, stream);
    return (int) syscall(SYS_exit_group, !worked); /* a sanitizer's _exit makes calls of its own */
}

START_TEST(a_hit_makes_no_system_call)
{
    reader_read(me, 0, 8);
    child_join(child_start(hit_under_seccomp, NULL));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("pins");
    TCase *tcase = test_case(suite, "pins");

    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_test(tcase, a_page_is_read_once_and_then_shared);
    tcase_add_test(tcase, a_pin_keeps_its_page_in_place_while_the_pool_turns_over);
    tcase_add_test(tcase, a_retained_pin_outlives_the_first_and_has_no_lock);
    tcase_add_test(tcase, retaining_writes_no_shared_memory);
    tcase_add_test(tcase, repeated_pins_are_released_in_any_order);
    tcase_add_test(tcase, release_zeroes_the_page_and_a_stale_copy_is_refused);
    tcase_add_test(tcase, with_every_buffer_pinned_a_miss_fails_until_one_is_released);
    tcase_add_test(tcase, a_block_past_the_end_is_out_of_range);
    tcase_add_test(tcase, flags_that_make_no_sense_are_refused);
    tcase_add_test(tcase, a_call_that_fails_zeroes_its_outputs);
    tcase_add_test(tcase, pread_gives_any_range_and_stops_at_the_end);
    tcase_add_test(tcase, a_file_with_pages_or_streams_out_cannot_be_closed);
    tcase_add_test(tcase, detaching_gives_up_pins_locks_and_streams);
    tcase_add_test(tcase, a_hit_makes_no_system_call);
    return suite;
}
