/* test_ranges.c - when fetched pages leave a follower's memory, and which reach its disk. Ages are set, not
 * waited for. */
#include "remote/ranges.h"
#include "tests/remote/mock.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    HISTORY = 9,
    SEGMENT = 1,
    RANGE_PAGES = 100,
    PAGES = 3 * RANGE_PAGES,
    NODE_AFTER = 40,
    NODE_BYTES = 5 * sizeof(struct bucket_ref)
};

static struct ranges ranges;
static uint64_t shown_history = HISTORY;
static struct bucket_ref refs[PAGES];

static void
make_segment(void)
{
    char key[BUCKET_KEY_BYTES], page[PAGE];

    mock_start();
    bucket_key(key, BUCKET_SEGMENT_FOLDER, SEGMENT);
    ck_assert(mkdir("mock", 0700) == 0 && mkdir("mock/" BUCKET_SEGMENT_FOLDER, 0700) == 0);

    int folder = open("mock", O_RDONLY | O_CLOEXEC);
    int fd = openat(folder, key, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    for (uint32_t i = 0; i < PAGES; i++) {
        pattern_fill(page, PAGE, i);
        refs[i] = (struct bucket_ref){.segment = SEGMENT,
                                      .offset = i * PAGE + (i > NODE_AFTER ? NODE_BYTES : 0),
                                      .bytes = PAGE,
                                      .checksum = bucket_checksum(HISTORY, page, PAGE)};
        ck_assert_int_eq(pwrite(fd, page, PAGE, refs[i].offset), PAGE);
    }
    ck_assert(close(fd) == 0 && close(folder) == 0);
    ranges = (struct ranges){
        .bucket.patience_ms = 60000, .history = &shown_history, .page_bytes = PAGE, .room = UINT64_MAX};
    assert_ok(store_open(MOCK_URL, NULL, NULL, &ranges.bucket.store));
    assert_ok(page_cache_open(&ranges.disk, AT_FDCWD, PAGE, PAGES));
}

static struct range *
fetch(int first, bool is_ahead)
{
    struct range *range =
        ranges_ask(&ranges, &refs[first], refs[first + RANGE_PAGES - 1].offset + PAGE - refs[first].offset);

    range->unread_bytes = (size_t) RANGE_PAGES * PAGE;
    range->run = is_ahead;
    ck_assert(ranges_take(&ranges, store_next(ranges.bucket.store, NO_DEADLINE)) == range);
    return range;
}

static void
read_pages(struct range *range, int first, int count)
{
    char page[PAGE];

    for (int i = first; i < first + count; i++) {
        assert_ok(ranges_read(&ranges, range, &refs[i], page));
        ck_assert(pattern_matches(page, PAGE, (pp_block) i));
    }
}

/* However slow this test is, no lull passes. */
static struct range *
just_scanned(int first)
{
    struct range *range = fetch(first, true);

    read_pages(range, first, RANGE_PAGES);
    range->asked_at = range->used_at = clock_now() + 3600 * NS_PER_S;
    return range;
}

static int
count_on_disk(void)
{
    char page[PAGE];
    int count = 0;

    for (int i = 0; i < PAGES; i++)
        count += page_cache_read(&ranges.disk, HISTORY, refs[i].checksum, page) &&
                 pattern_matches(page, PAGE, (pp_block) i);
    return count;
}

static bool
is_in_memory(int page)
{
    return ranges_find(&ranges, &refs[page], false);
}

START_TEST(a_miss_has_its_pages_before_the_disk_does)
{
    make_segment();
    read_pages(fetch(0, false), 0, RANGE_PAGES);
    ck_assert_int_eq(count_on_disk(), 0);
    ck_assert(!ranges_tidy(&ranges));
    ck_assert_int_eq(count_on_disk(), RANGE_PAGES);
    ck_assert(!ranges.all && ranges.bytes == 0 && ranges_expect(&ranges, &refs[0]));
}
END_TEST

START_TEST(a_scan_is_written_in_a_lull_and_a_little_at_a_time)
{
    make_segment();

    struct range *range = just_scanned(0);

    ck_assert(!ranges_tidy(&ranges));
    ck_assert(count_on_disk() == 0 && ranges.spent_bytes == ranges.bytes && is_in_memory(0));
    range->used_at = 0;
    ck_assert(ranges_tidy(&ranges));
    ck_assert(count_on_disk() > 0 && count_on_disk() < RANGE_PAGES / 2);
    while (ranges_tidy(&ranges))
        ck_assert(is_in_memory(RANGE_PAGES - 1));
    ck_assert_int_eq(count_on_disk(), RANGE_PAGES);
    ck_assert(!ranges.all && ranges.bytes == 0 && ranges.spent_bytes == 0);
}
END_TEST

START_TEST(only_pages_that_were_read_are_written)
{
    make_segment();

    struct range *range = fetch(0, true);

    for (int again = 0; again < RANGE_PAGES; again++)
        read_pages(range, NODE_AFTER, 3);
    ck_assert_uint_eq(range->unread_bytes, (size_t) (RANGE_PAGES - 3) * PAGE);
    range->used_at = 0;
    while (ranges_tidy(&ranges))
        continue;
    ck_assert(count_on_disk() == 3 && !ranges.all);
}
END_TEST

START_TEST(spent_ranges_give_way_and_only_a_slow_scan_pays_for_the_disk)
{
    make_segment();

    struct range *unread = fetch(2 * RANGE_PAGES, true);
    struct range *first = just_scanned(0);
    struct range *second = just_scanned(RANGE_PAGES);

    unread->used_at = first->used_at - 1;
    second->used_at = first->used_at + 1;
    ranges.room = ranges.bytes - 1;
    ranges_tidy(&ranges);
    ck_assert(!is_in_memory(0) && is_in_memory(RANGE_PAGES) && count_on_disk() == 0);

    second->asked_at = ranges.disk_paid_until = 0;
    ranges.room = 0;
    ranges_tidy(&ranges);
    ck_assert_int_eq(count_on_disk(), RANGE_PAGES);
    ck_assert(ranges.all == unread && !unread->next && ranges.spent_bytes == 0);
    ck_assert_uint_gt(ranges.disk_paid_until, 0);
}
END_TEST

START_TEST(a_range_with_a_damaged_page_goes_at_once)
{
    char page[PAGE];

    make_segment();

    struct range *range = fetch(0, true);

    range->bytes[PAGE] ^= 1;
    ck_assert_int_eq(ranges_read(&ranges, range, &refs[1], page), -EBADMSG);
    read_pages(range, 2, 1);
    ranges_tidy(&ranges);
    ck_assert(!ranges_expect(&ranges, &refs[1]));
}
END_TEST

START_TEST(a_new_history_gets_nothing_from_the_segments_of_the_last)
{
    make_segment();
    fetch(0, true);
    ck_assert(is_in_memory(0));
    shown_history++;
    ck_assert(!is_in_memory(0));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("ranges");
    TCase *all = test_case(suite, "all");

    tcase_add_test(all, a_miss_has_its_pages_before_the_disk_does);
    tcase_add_test(all, a_scan_is_written_in_a_lull_and_a_little_at_a_time);
    tcase_add_test(all, only_pages_that_were_read_are_written);
    tcase_add_test(all, spent_ranges_give_way_and_only_a_slow_scan_pays_for_the_disk);
    tcase_add_test(all, a_range_with_a_damaged_page_goes_at_once);
    tcase_add_test(all, a_new_history_gets_nothing_from_the_segments_of_the_last);
    return suite;
}
