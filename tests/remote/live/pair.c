/* pair.c - see pair.h. */
#include "tests/remote/live/pair.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

pp_backend *writer, *follower;
pp_file *written, *followed;

void
start_both(pp_block blocks, const char *const follower_arguments[])
{
    ck_assert_int_eq(mkdir(WRITER, 0700), 0);
    pattern_file(WRITER "/data", PAGE, 0, blocks);
    start_writer(WRITER, NULL);
    writer = attach_to(WRITER);
    written = open_in(writer, "data", PP_LOGGED);
    publish(writer);
    start_follower(follower_arguments);
    follower = attach_to(FOLLOWER);
    followed = open_in(follower, "data", PP_RDONLY);
}

void
assert_streams_pattern(pp_block blocks, unsigned flags)
{
    pp_stream *stream;
    pp_page page;

    assert_ok(pp_stream_range(followed, 0, PP_END, flags, &stream));
    for (pp_block block = 0; block < blocks; block++) {
        if (pp_stream_next(stream, &page, NULL) != 1 || !pattern_matches(page.data, PAGE, block))
            ck_abort_msg("block %d: %s", (int) block, pp_errmsg());
        pp_release(&page);
    }
    ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 0);
    assert_ok(pp_stream_close(stream));
}

uint64_t
size_of(pp_file *file)
{
    uint64_t bytes;

    assert_ok(pp_size(file, &bytes));
    return bytes;
}

void
assert_same_as_writer(pp_file *original, pp_file *copy)
{
    size_t bytes = size_of(original);
    char *both = malloc(2 * bytes + 2);

    ck_assert_uint_eq(size_of(copy), bytes);
    ck_assert_int_eq(pp_pread(original, both, bytes + 1, 0), bytes);
    ck_assert_int_eq(pp_pread(copy, both + bytes, bytes + 1, 0), bytes);
    ck_assert(memcmp(both, both + bytes, bytes) == 0);
    free(both);
}
