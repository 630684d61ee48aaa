/* workload.c - a random mix of every way to use a page. */
#include "tests/support/workload.h"

#include <inttypes.h>

enum {
    WORDS = SMALL_PAGE / sizeof(uint64_t),
    LONGEST_SCAN = 8
};

/* Asserts that the page is whole, and is that block. */
static uint64_t
edits_shown(const void *page, pp_block block)
{
    const uint64_t *words = page;
    uint64_t pattern[WORDS];

    pattern_fill(pattern, sizeof pattern, block);

    uint64_t edits = (words[0] - pattern[0]) >> 32;

    for (size_t i = 0; i < WORDS; i++)
        if (words[i] != pattern[i] + (edits << 32))
            ck_abort_msg("block %" PRIu64 " is wrong or torn: word %zu is %#" PRIx64, block, i, words[i]);
    return edits;
}

static void
read_locked(struct workload *workload, pp_block block)
{
    pp_page page, copy;

    require(pp_pin(workload->reader.file, block, PP_SHARED, &page) == 0);
    edits_shown(page.data, block);
    require(pp_retain(&page, &copy) == 0 && pp_release(&page) == 0 && pp_lock(&copy, PP_SHARED) == 0);
    edits_shown(copy.data, block);
    require(pp_release(&copy) == 0);
}

/* Releases the page. One edit in four is rolled back. */
static void
edit(struct workload *workload, pp_page *page)
{
    bool commit = test_random(&workload->seed) % 4;
    void *bytes;

    edits_shown(page->data, page->block);
    require(pp_edit(page, 0, SMALL_PAGE, &bytes) == 0);
    for (size_t i = 0; i < WORDS; i++)
        ((uint64_t *) bytes)[i] += (uint64_t) 1 << 32;
    require((commit ? pp_commit : pp_rollback)(workload->reader.backend) == 0 && pp_release(page) == 0);
    workload->edits += commit;
}

static void
edit_one(struct workload *workload, pp_block block)
{
    static const unsigned modes[] = {PP_EXCLUSIVE, PP_EXCLUSIVE, PP_EXCLUSIVE | PP_NOWAIT, PP_CLEANUP};
    unsigned mode = modes[test_random(&workload->seed) % 4];
    pp_page page;
    int status = pp_pin(workload->reader.file, block, mode, &page);

    if (((mode & PP_NOWAIT) && status == -EAGAIN) || (mode == PP_CLEANUP && status == -EDEADLK))
        return;
    require(status == 0);
    edit(workload, &page);
}

/* A view's bytes may change under the reader, by design. Volatile, so that this does not become a memcpy. */
__attribute__((no_sanitize("thread"), noinline)) static void
copy_racing(uint64_t *to, const volatile uint64_t *from)
{
    for (size_t i = 0; i < WORDS; i++)
        to[i] = from[i];
}

static void
peek(struct workload *workload, pp_block block)
{
    uint64_t copy[WORDS];
    pp_view view;

    require(pp_peek(workload->reader.file, block, &view) == 0);
    copy_racing(copy, view.data);
    if (pp_view_valid(&view))
        edits_shown(copy, block);
}

static void
copy_out(struct workload *workload, pp_block block)
{
    uint64_t copy[WORDS];

    require(pp_pread(workload->reader.file, copy, sizeof copy, block * SMALL_PAGE) == sizeof copy);
    edits_shown(copy, block);
}

/* May close the stream before its end. */
static void
scan(struct workload *workload, pp_block first)
{
    uint64_t choice = test_random(&workload->seed);
    unsigned flags = (choice % 4 ? PP_SHARED : PP_EXCLUSIVE) | (choice & 4 ? PP_BULK : 0);
    pp_block end = min_u64(workload->blocks, first + 1 + choice / 8 % LONGEST_SCAN);
    pp_stream *stream;

    require(pp_stream_range(workload->reader.file, first, workload->blocks - first, flags, &stream) == 0);
    for (pp_block block = first; block < end; block++) {
        pp_page page;

        require(pp_stream_next(stream, &page, NULL) == 1 && page.block == block);
        edits_shown(page.data, block);
        if (flags & PP_EXCLUSIVE)
            edit(workload, &page);
        require(pp_release(&page) == 0);
    }
    require(pp_stream_close(stream) == 0);
}

static void
prefetch(struct workload *workload, pp_block block)
{
    require(pp_prefetch(workload->reader.file, block, 1) == 0);
}

void
workload_run(struct workload *workload, int steps)
{
    static void (*const uses[])(struct workload *, pp_block) = {read_locked, read_locked, edit_one, peek,
                                                                copy_out,    scan,        prefetch};

    for (int step = 0; step < steps; step++) {
        uint64_t choice = test_random(&workload->seed);

        uses[choice % (sizeof uses / sizeof *uses)](workload, (choice >> 32) % workload->blocks);
    }
    require(reader_pins(workload->reader) == 0);
}

uint64_t
workload_count_edits(struct reader reader, pp_block blocks)
{
    uint64_t edits = 0;

    for (pp_block block = 0; block < blocks; block++) {
        pp_page page;

        require(pp_pin(reader.file, block, PP_SHARED, &page) == 0);
        edits += edits_shown(page.data, block);
        require(pp_release(&page) == 0);
    }
    return edits;
}
