/* test_file_formats.c - writing PP_CHECKSUM files, and opening a file in a second format. */
#include "tests/support/writing.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    USABLE = PAGE - 8
};

static pp_backend *backend;

static void
start(void)
{
    backend = small_pool_start(NULL);
}

static void
end(void)
{
    small_pool_end(backend);
}

static void
commit_page(pp_file *file, pp_block block, char letter)
{
    pp_page page = must_pin(file, block, PP_EXCLUSIVE);

    must_edit(&page, 0, USABLE, letter);
    assert_ok(pp_commit(backend));
    assert_ok(pp_release(&page));
}

/* "f", of six zeroed pages. */
static pp_file *
make_with_checksums(unsigned flags)
{
    pp_file *file = must_open(backend, "f", PP_CREATE | PP_CHECKSUM | flags);
    pp_block first;

    assert_ok(pp_extend(file, 6, &first));
    return file;
}

static void
assert_sealed(const char *path, off_t offset, pp_block block, const char *runs)
{
    uint64_t words[PAGE / sizeof(uint64_t)];
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    ck_assert_int_eq(pread(fd, words, PAGE, offset), PAGE);
    close(fd);
    ck_assert_str_eq(runs_of(words, USABLE), runs);
    ck_assert_uint_eq(le64toh(words[USABLE / sizeof *words]), XXH3_64bits_withSeed(words, USABLE, block));
}

START_TEST(a_page_is_sealed_with_its_block_number_in_the_whole_file)
{
    pp_file *file = make_with_checksums(_i ? PP_SEGMENTED : 0);

    commit_page(file, 4, 'x');
    commit_page(file, 5, 'y');
    assert_ok(pp_evict(file));
    assert_sealed(_i ? "f.1" : "f", _i ? 0 : 4 * PAGE, 4, "x4088");
    assert_sealed(_i ? "f.1" : "f", _i ? PAGE : 5 * PAGE, 5, "y4088");
    ck_assert_str_eq(runs_of(must_pin(file, 5, PP_SHARED).data, USABLE), "y4088");
    assert_page(must_pin(file, 3, PP_SHARED), "_4096");
}
END_TEST

START_TEST(the_seal_is_of_the_committed_bytes_and_does_not_touch_the_cached_page)
{
    pp_file *file = make_with_checksums(0);

    commit_page(file, 1, 'x');

    pp_page page = must_pin(file, 1, PP_EXCLUSIVE);

    must_edit(&page, 0, 10, 'y');
    assert_ok(pp_flush(file));
    assert_sealed("f", PAGE, 1, "x4088");
    assert_page(page, "y10 x4078 _8");
}
END_TEST

START_TEST(a_damaged_page_is_refused_until_it_is_zeroed)
{
    pp_file *file = make_with_checksums(0);
    pp_page page;
    char byte;

    commit_page(file, 1, 'x');
    commit_page(file, 2, 'y');
    assert_ok(pp_evict(file));

    int fd = open("f", O_WRONLY | O_CLOEXEC);

    ck_assert_int_eq(pwrite(fd, "z", 1, PAGE + 100), 1);
    close(fd);
    assert_fails(pp_pin(file, 1, PP_EXCLUSIVE, &page), EBADMSG, "f, block 1: wrong checksum");
    assert_fails(pp_pread(file, &byte, 1, PAGE), EBADMSG, "f, block 1");
    ck_assert_int_eq(pp_pread(file, &byte, 1, 2 * PAGE), 1);

    page = must_pin(file, 1, PP_ZERO);
    must_edit(&page, 0, 1, 'n');
    assert_ok(pp_commit(backend));
    assert_ok(pp_release(&page));
    assert_ok(pp_flush(file));
    assert_sealed("f", PAGE, 1, "n1 _4087");
}
END_TEST

START_TEST(a_file_with_checksums_has_whole_pages_whose_last_8_bytes_are_the_pools)
{
    pp_file *file = make_with_checksums(0);
    pp_page page = must_pin(file, 0, PP_EXCLUSIVE);
    pp_file *refused;
    void *bytes;

    assert_fails(pp_edit(&page, USABLE - 1, 2, &bytes), EINVAL, "checksum");
    assert_fails(try_write(file, PAGE, PAGE, 'x'), EINVAL, "pp_pwrite");
    assert_fails(pp_truncate(file, PAGE + 1), EINVAL, "whole number of pages");
    assert_ok(pp_truncate(file, PAGE));
    assert_on_disk("f", "_4096");
    put_on_disk("partial", "_5000");
    assert_fails(pp_open(backend, "partial", PP_CHECKSUM, &refused), EINVAL, "not a whole number");
}
END_TEST

START_TEST(other_format_flags_are_refused_while_a_file_is_open_or_cached)
{
    static const unsigned formats[] = {0, PP_CHECKSUM, PP_SEGMENTED, PP_SEGMENTED | PP_CHECKSUM};
    unsigned first = formats[_i];
    unsigned second = formats[(_i + 1) % 4];
    pp_file *refused;

    put_on_disk("f", "_8192");

    pp_file *file = must_open(backend, "f", first);

    assert_fails(pp_open(backend, "f", second, &refused), EINVAL, "other format flags");
    commit_page(file, 0, 'x');
    assert_ok(pp_close(file));
    assert_fails(pp_open(backend, "f", second | PP_RDONLY, &refused), EINVAL, "other format flags");

    file = must_open(backend, "f", first | PP_RDONLY | PP_NO_FD);
    assert_ok(pp_evict(file));
    assert_ok(pp_close(file));
    assert_page(must_pin(must_open(backend, "f", second), 1, PP_SHARED), "_4096");
    ck_assert_int_eq(strncmp(runs_on_disk("f"), "x408", 4), 0);
}
END_TEST

START_TEST(a_segment_is_never_also_cached_as_a_file_of_its_own)
{
    pp_file *refused;

    put_on_disk("f", "a16384");
    put_on_disk("f.1", "b10");
    put_on_disk("g", "g10");
    ck_assert_int_eq(symlink("f.1", "link"), 0);
    if (_i) {
        must_open(backend, "f.1", 0);
        assert_fails(pp_open(backend, "f", PP_SEGMENTED, &refused), EINVAL, "f.1");
        assert_fails(pp_unlink(backend, "f", PP_SEGMENTED), EINVAL, "f.1");
    } else {
        must_open(backend, "f", PP_SEGMENTED);
        assert_fails(pp_open(backend, "f.1", 0, &refused), EINVAL, "PP_SEGMENTED");
        assert_fails(pp_open(backend, "link", 0, &refused), EINVAL, "PP_SEGMENTED");
        assert_fails(pp_unlink(backend, "f.1", 0), EINVAL, "PP_SEGMENTED");
        assert_fails(pp_rename(backend, "f.1", "h"), EINVAL, "PP_SEGMENTED");
        assert_fails(pp_rename(backend, "g", "f.1"), EINVAL, "PP_SEGMENTED");
    }
    assert_on_disk("f.1", "b10");
}
END_TEST

START_TEST(the_segments_of_a_file_opened_through_a_link_lie_beside_the_link)
{
    pp_file *refused;

    put_on_disk("v", "a16384");
    put_on_disk("v.1", "b10");
    ck_assert(symlink("v", "current") == 0 && symlink("v.1", _i ? "current.1" : "previous") == 0);
    must_open(backend, "current", PP_SEGMENTED);
    if (_i)
        assert_fails(pp_open(backend, "v.1", 0, &refused), EINVAL, "PP_SEGMENTED");
    else
        assert_page(must_pin(must_open(backend, "previous", 0), 0, PP_SHARED), "b10 _4086");
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("file_formats");
    TCase *tcase = test_case(suite, "file_formats");

    tcase_add_checked_fixture(tcase, start, end);
    tcase_add_loop_test(tcase, a_page_is_sealed_with_its_block_number_in_the_whole_file, 0, 2);
    tcase_add_test(tcase, the_seal_is_of_the_committed_bytes_and_does_not_touch_the_cached_page);
    tcase_add_test(tcase, a_damaged_page_is_refused_until_it_is_zeroed);
    tcase_add_test(tcase, a_file_with_checksums_has_whole_pages_whose_last_8_bytes_are_the_pools);
    tcase_add_loop_test(tcase, other_format_flags_are_refused_while_a_file_is_open_or_cached, 0, 4);
    tcase_add_loop_test(tcase, a_segment_is_never_also_cached_as_a_file_of_its_own, 0, 2);
    tcase_add_loop_test(tcase, the_segments_of_a_file_opened_through_a_link_lie_beside_the_link, 0, 2);
    return suite;
}
