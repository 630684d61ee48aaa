/* warming.c - see warming.h. */
#include "tests/worker/warming.h"

#include "storage/warm_list.h"

pp_backend *backend;

void
start(const char *const settings[])
{
    pool_start(settings);
    backend = pool_attach();
}

void
start_and_warm(const char *const settings[])
{
    start(settings);
    pool_await_stat("warming", 0);
}

void
stop(void)
{
    pool_assert_idle();
    assert_ok(pp_detach(backend));
    pool_stop();
}

pp_file *
open_file(const char *path, unsigned flags)
{
    pp_file *file;

    assert_ok(pp_open(backend, path, flags, &file));
    return file;
}

uint64_t
read_blocks(const char *path, unsigned flags, pp_block first, pp_block count, pp_block shift)
{
    uint64_t misses = backend_figure(backend, "misses");
    pp_file *file = open_file(path, flags);
    pp_page page;

    for (pp_block block = first; block < first + count; block++) {
        assert_ok(pp_pin(file, block, PP_SHARED, &page));
        ck_assert(pattern_matches(page.data, SMALL_PAGE - (flags & PP_CHECKSUM ? 8 : 0), block + shift));
        assert_ok(pp_release(&page));
    }
    assert_ok(pp_close(file));
    return backend_figure(backend, "misses") - misses;
}

void
fill_through_pool(const char *path, unsigned flags, pp_block shift)
{
    pp_file *file = open_file(path, flags | PP_CREATE);
    size_t payload = SMALL_PAGE - (flags & PP_CHECKSUM ? 8 : 0);
    uint64_t size;
    pp_block first;
    pp_page page;
    void *bytes;

    assert_ok(pp_size(file, &size));
    if (size == 0)
        assert_ok(pp_extend(file, BLOCKS, &first));
    for (pp_block block = 0; block < BLOCKS; block++) {
        assert_ok(pp_pin(file, block, PP_EXCLUSIVE, &page));
        assert_ok(pp_edit(&page, 0, payload, &bytes));
        pattern_fill(bytes, payload, block + shift);
        assert_ok(pp_commit(backend));
        assert_ok(pp_release(&page));
    }
    assert_ok(pp_close(file));
}

void
write_list_of(const struct listed *files)
{
    struct warm_list list;

    assert_ok(warm_list_begin(&list, SMALL_PAGE, 16, (size_t) 16 * BLOCKS));
    for (; files->path; files++) {
        warm_list_add_file(&list, files->path, files->format);
        for (pp_block block = 0; block < BLOCKS; block++)
            warm_list_add_block(&list, block, files->rank);
    }
    warm_list_finish(&list);
    assert_ok(warm_list_save(&list, AT_FDCWD));
    warm_list_free(&list);
}

uint64_t
blocks_listed(void)
{
    struct warm_list list = {0};
    uint64_t blocks = 0;

    if (warm_list_load(&list, AT_FDCWD) == 0)
        for (int rank = 0; rank < WARM_RANKS; rank++)
            blocks += list.blocks[rank];
    warm_list_free(&list);
    return blocks;
}

void
make_file(const char *path)
{
    pattern_file(path, SMALL_PAGE, 0, BLOCKS);
}

uint32_t
warmer_slot(void)
{
    return member_warmer_slot(&backend->pool.member);
}
