/*
 * test_publish_model.c - everything that can happen to logged files, at random, while bases are made and old
 * objects deleted. At each pause the bucket must hold just what the disk does.
 */
#include "tests/remote/live/publishing.h"

#include "tests/support/deaths.h"

#include <stdio.h>
#include <unistd.h>

enum {
    NAMES = 4, /* of each format */
    LONGEST_WRITE = 5 * PAGE,
    STEPS_BETWEEN_CHECKS = 150
};

static const unsigned formats[] = {0, PP_CHECKSUM, PP_SEGMENTED};

static uint64_t seed;
static pp_backend *writer;
static char dir[32] = WRITER;

static uint64_t
below(uint64_t bound)
{
    return test_random(&seed) % bound;
}

static void
start(const char *option)
{
    char path[PATH_BYTES];

    start_writer(dir, ARGUMENTS("-c", "segment_size=256kB", "-c", "remote_retention=1s", "-c",
                                "remote_interval=10ms", "-c", "max_files=8", option));
    writer = attach_to(dir);
    (void) snprintf(path, sizeof path, "%s/folder", dir);
    ck_assert(mkdir(path, 0700) == 0 || errno == EEXIST);
}

static const char *
any_name(char name[32], unsigned format)
{
    uint64_t number = below(NAMES);

    (void) snprintf(name, 32, "%s%u-%c", number == 0 ? "folder/" : "", format, (char) ('a' + number));
    return name;
}

/* Now and then past the first of an image's lowest nodes. */
static uint64_t
any_offset(unsigned format)
{
    return below((format != PP_SEGMENTED && below(8) == 0 ? 1200 : 100) * PAGE);
}

static void
write_some(pp_file *file, unsigned format)
{
    char bytes[LONGEST_WRITE];
    size_t length = 1 + below(below(2) ? 100 : LONGEST_WRITE);
    uint64_t size;
    pp_block first;
    pp_page page;
    void *edited;

    memset(bytes, below(8) ? (int) below(256) : 0, length);
    if (format != PP_CHECKSUM) {
        ck_assert_int_eq(pp_pwrite(file, bytes, length, any_offset(format)), length);
        return;
    }
    assert_ok(pp_extend(file, 1 + (pp_block) below(5), &first));
    assert_ok(pp_size(file, &size));
    assert_ok(pp_pin(file, (pp_block) below(size / PAGE), PP_EXCLUSIVE, &page));
    assert_ok(pp_edit(&page, below(PAGE / 2), length % 100 + 1, &edited));
    memcpy(edited, bytes, 1);
    assert_ok(pp_commit(writer));
    assert_ok(pp_release(&page));
}

static void
change_contents(const char *name, unsigned format)
{
    pp_file *file = open_in(writer, name, PP_CREATE | PP_LOGGED | format);
    uint64_t size;

    for (uint64_t count = below(6); count > 0; count--) {
        assert_ok(pp_size(file, &size));
        if (below(8) > 0)
            write_some(file, format);
        else
            assert_ok(
                pp_truncate(file, format == PP_CHECKSUM ? below(size / PAGE + 1) * PAGE : below(size + 1)));
    }
    assert_ok(pp_close(file));
}

static void
change_something(void)
{
    unsigned format = formats[below(sizeof formats / sizeof *formats)];
    uint64_t choice = below(100);
    char name[32];
    char other[32];
    int status = 0;

    any_name(name, format);
    if (choice < 4) {
        status = pp_unlink(writer, name, format & PP_SEGMENTED);
    } else if (choice < 10 && format != PP_SEGMENTED) {
        status = pp_rename(writer, name, any_name(other, format));
    } else if (choice < 14) {
        pp_file *file = open_in(writer, name, PP_CREATE | format);

        write_some(file, format);
        assert_ok(pp_close(file));
        change_contents(name, format);
    } else if (choice < 17) {
        publish(writer);
    } else {
        change_contents(name, format);
    }
    ck_assert_msg(status == 0 || status == -ENOENT, "%s", pp_errmsg());
}

static void
upset(int round)
{
    switch (round % 5) {
    case 1:
        process_end(worker_in(dir, "publisher"));
        return;
    case 2:
        crash_pool(writer, dir);
        start(NULL);
        return;
    case 3:
        assert_ok(pp_detach(writer));
        pinpool_ok("stop", "-D", dir);
        start(NULL);
        return;
    case 4:
        crash_pool(writer, dir);
        (void) snprintf(dir, sizeof dir, "heir-%d", round);
        start("--take-over");
        return;
    default:
        return;
    }
}

START_TEST(the_bucket_keeps_up_with_the_disk)
{
    int rounds = deaths_are_exhaustive() ? 60 : 5;

    seed = test_seed(14);
    start(NULL);
    for (int round = 0; round < rounds; round++) {
        uint64_t upset_at = below(STEPS_BETWEEN_CHECKS);

        for (uint64_t step = 0; step < STEPS_BETWEEN_CHECKS; step++) {
            if (step == upset_at)
                upset(round);
            change_something();
        }
        publish(writer);
        assert_ok(pp_checkpoint(writer));
        assert_bucket_is_like(dir);
    }
    ck_assert_uint_ne(bucket_head_now().base, 0);
    ck_assert(!log_has(dir, "held up"));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("publish_model");

    tcase_add_test(test_case(suite, "model"), the_bucket_keeps_up_with_the_disk);
    return suite;
}
