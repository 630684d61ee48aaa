/* test_shared_copying.c - a long stream over the kernel's cache leaves some reads to a worker, but needs
 * none. */
#include "bufmgr/stream.h"
#include "tests/support/deaths.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    BLOCKS = 400
};

static pp_block
every_other_block(void *next, void *extra)
{
    pp_block *block = next;

    (void) extra;
    return *block < BLOCKS - 2 ? *block += 2 : PP_END;
}

static bool
kernel_tells_what_is_cached(const char *path)
{
    char byte;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool tells = preadv2(fd, &(struct iovec){&byte, 1}, 1, 0, RWF_NOWAIT) == 1;

    close(fd);
    return tells;
}

/* Returns how many times a read was left to the workers. */
static unsigned
scan(pp_file *file)
{
    pp_block block = 0;
    pp_stream *stream;
    pp_page page;
    unsigned shared = 0;

    assert_ok(pp_stream_open(file, every_other_block, &block, 0, PP_SHARED, &stream));
    for (pp_block expected = 2; expected < BLOCKS; expected += 2) {
        ck_assert_int_eq(pp_stream_next(stream, &page, NULL), 1);
        ck_assert(pattern_matches(page.data, SMALL_PAGE, expected));
        assert_ok(pp_release(&page));
        shared += stream->read.how == AIO_START_BY_WORKER;
    }
    assert_ok(pp_stream_close(stream));
    return shared;
}

/* Loops over the number of processors. Only the second case has one to spare. */
START_TEST(a_stream_shares_its_copying_only_with_a_processor_to_spare)
{
    pp_file *file;

    pattern_file("data", SMALL_PAGE, 0, BLOCKS);
    pool_start(SMALL_POOL("io_method=worker"));

    pp_backend *backend = pool_attach();

    assert_ok(pp_open(backend, "data", PP_RDONLY, &file));
    word_store(&backend->pool.member.roster->processors, (AO_t) _i);
    process_freeze(worker_await_idle(backend, IO_WORKER_SLOT));
    process_freeze(worker_await_idle(backend, WRITER_SLOT));

    unsigned shared = scan(file);

    /* Some file systems cannot say what is cached, and then every read counts as slow. */
    if (kernel_tells_what_is_cached("data"))
        ck_assert_int_eq(shared > 0, _i > 1);

    /* A worker that is killed while it is expected to come must not keep others from being woken. */
    worker_replace(backend, IO_WORKER_SLOT);
    worker_replace(backend, WRITER_SLOT);
    assert_ok(pp_prefetch(file, 1, 1));
    pool_assert_idle();
    pp_detach(backend);
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("shared copying");

    tcase_add_loop_test(test_case(suite, "streams"),
                        a_stream_shares_its_copying_only_with_a_processor_to_spare, 1, 3);
    return suite;
}
