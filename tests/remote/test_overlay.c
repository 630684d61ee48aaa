/* test_overlay.c - the two things that a follower keeps beside the pool: the log by page, and pages on disk.
 */
#include "remote/overlay.h"
#include "remote/page_cache.h"
#include "tests/support/harness.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    BLOCKS = 4,
    BYTES = BLOCKS * PAGE,
    RECORDS = 12,
    FILE_ID = 7
};

static char log_bytes[RECORDS * (PAGE + sizeof(struct bucket_record))] __attribute__((aligned(8)));

/* Makes a record, and does to `plain` what it says. */
static char *
put_random_record(char *at, uint64_t *random, char plain[BYTES])
{
    uint64_t place = test_random(random) % BYTES;
    uint64_t choice = test_random(random) % 8;
    char payload[PAGE];

    if (choice < 2) {
        memset(plain + place, 0, BYTES - place);
        return bucket_put_record(at, (struct bucket_record){BUCKET_TRUNCATE, 0, FILE_ID, place}, NULL);
    }
    place -= choice == 2 ? place % PAGE : 0;

    uint32_t length = choice == 2 ? PAGE : (uint32_t) (test_random(random) % (PAGE - place % PAGE) + 1);

    memset(payload, (int) (test_random(random) % 255 + 1), length);
    memcpy(plain + place, payload, length);
    return bucket_put_record(at, (struct bucket_record){BUCKET_WRITE, length, FILE_ID, place}, payload);
}

static void
add_all(struct overlay *overlay, const char *end)
{
    struct bucket_records records = {log_bytes, end};
    struct bucket_entry entry;

    while (bucket_next_record(&records, &entry) > 0)
        if (overlay_add(overlay, &entry) < 0)
            ck_abort_msg("%s", pp_errmsg());
    ck_assert(records.at == end);
}

START_TEST(pages_come_out_as_if_each_record_were_applied_in_turn)
{
    uint64_t random = test_seed(1);

    for (int round = 0; round < 500; round++) {
        struct overlay overlay = {.page_bytes = PAGE};
        char plain[BYTES];
        char page[PAGE];
        char *at = log_bytes;

        memset(plain, 'i', BYTES);
        for (int i = round % RECORDS; i >= 0; i--)
            at = put_random_record(at, &random, plain);
        add_all(&overlay, at);
        for (uint64_t block = 0; block < BLOCKS; block++) {
            struct overlay_key key = {FILE_ID, block};

            memset(page, overlay_covers(&overlay, key) ? '?' : 'i', PAGE);
            overlay_apply(&overlay, key, overlay_least_bytes(&overlay, FILE_ID), false, page);
            if (memcmp(page, plain + block * PAGE, PAGE) != 0)
                ck_abort_msg("round %d, block %d", round, (int) block);
        }
        ck_assert(overlay_changes(&overlay, FILE_ID) && !overlay_changes(&overlay, FILE_ID + 1));
        overlay_clear(&overlay);
    }
}
END_TEST

START_TEST(new_contents_owe_nothing_to_earlier_writes)
{
    struct overlay overlay = {.page_bytes = PAGE};
    struct overlay_key key = {FILE_ID, 0};
    char page[PAGE] = {0};
    char *at = bucket_put_record(log_bytes, (struct bucket_record){BUCKET_WRITE, PAGE, FILE_ID, 0}, page);

    at = bucket_put_record(at,
                           (struct bucket_record){BUCKET_FILE, sizeof(struct bucket_format), FILE_ID, BYTES},
                           &(struct bucket_format){.page_bytes = PAGE});
    add_all(&overlay, bucket_put_record(at, (struct bucket_record){BUCKET_WRITE, 1, FILE_ID, 1}, "w"));
    ck_assert(overlay_replaces(&overlay, FILE_ID) && !overlay_covers(&overlay, key));
    memset(page, 'i', PAGE);
    overlay_apply(&overlay, key, BYTES, false, page);
    ck_assert_mem_eq(page, "iwi", 3);
    overlay_clear(&overlay);
}
END_TEST

START_TEST(the_disk_keeps_the_newest_pages_and_never_gives_a_damaged_one)
{
    enum {
        SLOTS = 5,
        RUN = 3,
        HISTORY = 9
    };
    static struct page_cache cache;
    static uint64_t pages[4 * RUN][PAGE / sizeof(uint64_t)];
    uint64_t checksums[4 * RUN];
    char page[PAGE];
    struct stat status;

    assert_ok(page_cache_open(&cache, AT_FDCWD, PAGE, SLOTS));
    for (int i = 0; i < 4 * RUN; i++) {
        pattern_fill(pages[i], PAGE, (pp_block) i);
        checksums[i] = bucket_checksum(HISTORY, pages[i], PAGE);
    }
    for (int first = 0; first < 4 * RUN; first += RUN)
        page_cache_add(&cache, (char *) pages[first], checksums + first, RUN);
    for (int i = 0; i < 4 * RUN; i++)
        ck_assert_int_eq(page_cache_read(&cache, HISTORY, checksums[i], page) &&
                             pattern_matches(page, PAGE, (pp_block) i),
                         i >= 4 * RUN - SLOTS);
    assert_ok(fstat(cache.fd, &status));
    ck_assert(status.st_size == (off_t) SLOTS * PAGE && status.st_nlink == 0);

    ck_assert_int_eq(pwrite(cache.fd, "damage", 6, PAGE), 6); /* the slot of the last */
    ck_assert(!page_cache_read(&cache, HISTORY, checksums[4 * RUN - 1], page));
    ck_assert(!page_cache_has(&cache, checksums[4 * RUN - 1]));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("overlay");
    TCase *all = test_case(suite, "all");

    tcase_add_test(all, pages_come_out_as_if_each_record_were_applied_in_turn);
    tcase_add_test(all, new_contents_owe_nothing_to_earlier_writes);
    tcase_add_test(all, the_disk_keeps_the_newest_pages_and_never_gives_a_damaged_one);
    return suite;
}
