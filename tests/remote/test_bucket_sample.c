/* test_bucket_sample.c - the sample bucket, which every release must read; and buckets that are not to be
 * trusted. */
#include "tests/remote/mock.h"

#include "remote/format.h"
#include "tests/support/writing.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define FIRST_MOMENT "2026-12-30T02:15:24.018381828Z"
#define AFTER_THE_BASE "2026-12-30T02:15:27.5Z"

static void
serve_sample(void)
{
    program_exits(0, "cp", "-r", source_path("tests/data/bucket-v1"), "mock");
    mock_start();
}

static void
assert_checked(const char *path, const char *runs)
{
    char page[PAGE];
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    ck_assert_int_eq(read(fd, page, PAGE), PAGE);
    ck_assert_int_eq(lseek(fd, 0, SEEK_END), 2L * PAGE);
    close(fd);
    ck_assert_str_eq(runs_of(page, PAGE - sizeof(uint64_t)), runs);
    pinpool_ok("scan", "--checksum", "-c", "page_size=4kB", "-c", "shared_buffers=1MB", path);
}

START_TEST(the_sample_is_restored)
{
    serve_sample();
    ck_assert_int_eq(member_integer(outcome_json(pinpool_ok("restore", MOCK_URL, "last", "--json")), "files"),
                     6);
    ck_assert_str_eq(program_exits(0, "ls", "-A", "last"),
                     "adopted\nchecked\nempty\nfolder\nrenamed\nsparse\n");
    assert_on_disk("last/renamed", "f10 g10 a4480 _100 h5");
    assert_on_disk("last/adopted", "j3 k2");
    assert_on_disk("last/empty", "");
    assert_on_disk("last/folder/parts", "_16000 c384");
    assert_on_disk("last/folder/parts.1", "c616");
    ck_assert_str_eq(program_exits(0, "sh", "-c", "wc -c <last/sparse; tr -d '\\0' <last/sparse"),
                     "2457604\neeee");
    assert_checked("last/checked", "i10 b90 _3988");

    pinpool_ok("restore", MOCK_URL, "middle", "--at", AFTER_THE_BASE);
    assert_on_disk("middle/plain", "f10 g10 a4980");
    assert_on_disk("middle/gone", "d10");
    assert_checked("middle/checked", "b100 _3988");

    assert_contains(pinpool_ok("restore", MOCK_URL, "first", "--at", FIRST_MOMENT).out, FIRST_MOMENT);
    assert_on_disk("first/plain", "a5000");
    assert_contains(pinpool_exits(1, "restore", MOCK_URL, "first").err, "not empty");
    assert_contains(pinpool_exits(1, "restore", MOCK_URL, "early", "--at", "2026-12-30T02:00Z").err,
                    "does not go back");
}
END_TEST

START_TEST(the_sample_is_followed)
{
    serve_sample();
    ck_assert_int_eq(mkdir("follower", 0700), 0);
    pinpool_ok("start", "-D", "follower", "-c", ("remote=" MOCK_URL), "-c", "follow=on", "-c",
               "page_size=4kB", "-c", "segment_size=16kB", "-c", "shared_buffers=1MB");

    pp_backend *backend;

    assert_ok(pp_attach("follower", &backend));
    assert_in_pool(must_open(backend, "renamed", PP_RDONLY), "f10 g10 a4480 _100 h5");
    assert_in_pool(must_open(backend, "folder/parts", PP_RDONLY | PP_SEGMENTED), "_16000 c1000");
    assert_ok(pp_detach(backend));
    pinpool_ok("stop", "-D", "follower");
}
END_TEST

/* ---- Damage ---- */

static void
assert_refused(const char *cause)
{
    assert_contains(pinpool_exits(1, "restore", MOCK_URL, "inner/copy").err, cause);
    ck_assert_str_eq(program_exits(0, "find", ".", "-path", "./mock", "-prune", "-o", "-type", "f", "-print"),
                     "");
}

static const char *const needed[] = {"mock/HEAD", "mock/base/0000000200000006",
                                     "mock/log/0000000000000007-00000005", "mock/segment/0000000200000007"};

START_TEST(a_damaged_cut_or_missing_object_leaves_no_files)
{
    const char *key = needed[_i] + strlen("mock/");

    serve_sample();

    int fd = open(needed[_i], O_RDWR | O_CLOEXEC);
    off_t middle = lseek(fd, 0, SEEK_END) / 2;
    char byte;

    ck_assert_int_eq(pread(fd, &byte, 1, middle), 1);
    byte ^= 1;
    ck_assert_int_eq(pwrite(fd, &byte, 1, middle), 1);
    assert_refused(key);
    ck_assert_int_eq(ftruncate(fd, middle), 0);
    close(fd);
    assert_refused(key);
    ck_assert_int_eq(unlink(needed[_i]), 0);
    assert_refused(_i == 0 ? "nothing has been published" : key);
}
END_TEST

/* ---- Buckets that no writer made ---- */

static struct {
    struct bucket_seal seal;
    char records[4096];
} forged;
static char *forged_end = forged.records;

static void
forge_name(uint64_t id, const char *path)
{
    forged_end = bucket_put_record(
        forged_end, (struct bucket_record){BUCKET_NAME, (uint32_t) strlen(path) + 1, id, 0}, path);
}

static void
forge_file(uint64_t id, const char *path, uint64_t bytes, uint64_t segment_bytes)
{
    struct bucket_format format = {segment_bytes, PAGE, 0};

    forged_end =
        bucket_put_record(forged_end, (struct bucket_record){BUCKET_FILE, sizeof format, id, 0}, &format);
    forged_end = bucket_put_record(forged_end, (struct bucket_record){BUCKET_GROW, 0, id, bytes}, NULL);
    forge_name(id, path);
}

static void
put_object(const char *path, struct bucket_seal *object, size_t bytes, const char *magic)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    bucket_seal(object, bytes, magic);
    ck_assert_int_eq(write(fd, object, bytes), bytes);
    close(fd);
}

static void
serve_forged(void)
{
    struct bucket_head head = {{.history = 1, .term = 1}, .first_log = 1,  .last_log = 1,    .time_ns = 1,
                               .page_bytes = PAGE,        .span_count = 1, .spans = {{1, 1}}};

    forged.seal = (struct bucket_seal){.history = 1, .number = 1, .term = 1};
    forged_end = bucket_put_record(forged_end, (struct bucket_record){BUCKET_MOMENT, 0, 1, 1}, NULL);
    program_exits(0, "mkdir", "-p", "mock/log");
    put_object("mock/log/0000000000000001-00000001", &forged.seal, (size_t) (forged_end - (char *) &forged),
               BUCKET_LOG_MAGIC);
    put_object("mock/HEAD", &head.seal, bucket_head_bytes(&head), BUCKET_HEAD_MAGIC);
    mock_start();
}

START_TEST(two_names_of_a_file_are_links)
{
    forge_file(1, ".hidden", PAGE + 1, PAGE);
    forge_file(2, "pinpool.wallet", 1, 0);
    forge_name(1, "a/b/other");
    serve_forged();
    pinpool_ok("restore", MOCK_URL, "copy");
    program_exits(0, "test", "copy/.hidden.1", "-ef", "copy/a/b/other.1");
}
END_TEST

static const char *const bad_names[] = {"../../out",    "a/../../../out", "/out",        "",
                                        "pinpool.conf", "pinpool.wal/x",  "pinpool.warm"};

START_TEST(no_name_leaves_the_directory_or_is_the_pool_s_own)
{
    forge_file(1, bad_names[_i], 1, 0);
    serve_forged();
    assert_refused("a name that this version cannot have written");
}
END_TEST

START_TEST(a_file_may_not_be_another_s_segment)
{
    forge_file(1, "parts", 2L * PAGE, PAGE);
    forge_file(2, "parts.1", 1, 0);
    serve_forged();
    assert_refused("also a segment");
}
END_TEST

START_TEST(a_size_cannot_make_endless_segments)
{
    forge_file(1, "parts", UINT64_C(1) << 50, PAGE);
    serve_forged();
    assert_refused("segments");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("bucket_sample");
    TCase *tests = test_case(suite, "buckets");

    tcase_add_test(tests, the_sample_is_restored);
    tcase_add_test(tests, the_sample_is_followed);
    tcase_add_loop_test(tests, a_damaged_cut_or_missing_object_leaves_no_files, 0,
                        sizeof needed / sizeof *needed);
    tcase_add_test(tests, two_names_of_a_file_are_links);
    tcase_add_loop_test(tests, no_name_leaves_the_directory_or_is_the_pool_s_own, 0,
                        sizeof bad_names / sizeof *bad_names);
    tcase_add_test(tests, a_file_may_not_be_another_s_segment);
    tcase_add_test(tests, a_size_cannot_make_endless_segments);
    return suite;
}
