/*
 * backend.c - one backend's part of a scan.
 * Backends claim the list's blocks a chunk at a time, so each block is read once and all end together.
 */
#include "cli/scan/scan.h"
#include "storage/postgres_page.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    CHUNK_BLOCKS = 256,
    EXPLAINED_BAD_PAGES = 20
};

struct scanner {
    struct scan *scan;
    struct scan_share share; /* copied out at the end, since neighbours' shares have cache lines in common */
    bool draws_progress;
    struct progress progress;

    size_t page_bytes;
    uint64_t file_bytes;
    uint64_t total_blocks;
    uint64_t next, chunk_end; /* places in the list */
    struct block_cursor cursor;
};

static pp_block
next_block(void *arg, void *extra)
{
    struct scanner *scanner = arg;
    struct scan *scan = scanner->scan;

    (void) extra;
    if (scanner->next == scanner->chunk_end) {
        if (AO_load(&scan->failure.count))
            return PP_END;
        scanner->next = AO_fetch_and_add(&scan->blocks_claimed, CHUNK_BLOCKS);
        scanner->chunk_end = scanner->next + CHUNK_BLOCKS;
    }
    if (scanner->next >= scanner->total_blocks)
        return PP_END;
    return block_list_at(&scan->blocks, &scanner->cursor, scanner->next++);
}

static void
note_chunk_done(struct scanner *scanner)
{
    uint64_t done = AO_fetch_and_add(&scanner->scan->pages_done, CHUNK_BLOCKS) + CHUNK_BLOCKS;

    if (scanner->draws_progress)
        progress_draw(&scanner->progress, done);
}

static void
count_page(struct scanner *scanner, pp_block block)
{
    uint64_t *figures = scanner->share.figures;
    uint64_t bytes_left = scanner->file_bytes - block * scanner->page_bytes;

    figures[SCAN_BYTES] += bytes_left < scanner->page_bytes ? bytes_left : scanner->page_bytes;
    if (++figures[SCAN_PAGES] % CHUNK_BLOCKS == 0)
        note_chunk_done(scanner);
}

static int
fail_page(const struct scanner *scanner, pp_block block, const char *problem)
{
    return fail(EBADMSG, "%s: block %" PRIu64 ": %s", scanner->scan->target.path, block, problem);
}

static int
count_rows(struct scanner *scanner, pp_block block, const void *bytes)
{
    uint64_t *figures = scanner->share.figures;
    struct heap_page page;
    const char *problem = heap_page_read(bytes, &page);
    unsigned live = 0;
    unsigned dead = 0;

    if (scanner->scan->relation.checksums == CHECKSUMS_ON && !page.is_unused && !page.has_checksum) {
        figures[SCAN_PAGES_WITHOUT_CHECKSUM]++;
        problem = "wrong checksum: it is 0, though checksums are in use";
    }
    if (problem)
        return fail_page(scanner, block, problem);
    for (unsigned i = 0; i < page.item_count; i++) {
        live += page.items[i].state == HEAP_LIVE;
        dead += page.items[i].state == HEAP_DEAD;
    }
    figures[SCAN_LIVE_ROWS] += live;
    figures[SCAN_DEAD_ROWS] += dead;
    figures[SCAN_UNDECIDED_ROWS] += page.item_count - live - dead;
    figures[SCAN_INDEX_PAGES] += page.is_index;
    if (!page.is_unused)
        figures[page.has_checksum ? SCAN_PAGES_WITH_CHECKSUM : SCAN_PAGES_WITHOUT_CHECKSUM]++;
    return 0;
}

/* The pool has refused the page, perhaps only for a checksum from before they were turned off. */
static int
count_rows_despite_checksum(struct scanner *scanner, pp_block block)
{
    _Alignas(64) unsigned char page[HEAP_PAGE_BYTES];
    int status = relation_read_page(&scanner->scan->relation, block, page);

    if (status < 0)
        return status;

    const char *problem = postgres_page_check_header(page);

    return problem ? fail_page(scanner, block, problem) : count_rows(scanner, block, page);
}

static int
record_bad_page(struct scan *scan, pp_block block)
{
    size_t nth = AO_fetch_and_add1(&scan->bad_pages);

    if (nth <= EXPLAINED_BAD_PAGES) {
        if (scan->shows_progress)
            progress_hide();
        print_note("%s",
                   nth < EXPLAINED_BAD_PAGES ? pp_errmsg() : "more pages are bad: the report lists all");
    }
    if (pwrite(scan->bad_blocks_fd, &block, sizeof block, (off_t) (nth * sizeof block)) < 0)
        return fail_errno("cannot keep the list of bad pages");
    return 0;
}

static int
read_stream(struct scanner *scanner, pp_stream *stream)
{
    for (;;) {
        pp_page page;
        int status = pp_stream_next(stream, &page, NULL);
        pp_block block = page.block;

        if (status == 0)
            return 0;
        if (status == 1) {
            status = scanner->scan->format & PP_POSTGRES ? count_rows(scanner, block, page.data) : 0;
            (void) pp_release(&page);
        } else if (status == -EBADMSG && scanner->scan->relation.checksums == CHECKSUMS_OFF) {
            status = count_rows_despite_checksum(scanner, block);
        }
        if (status == -EBADMSG || status == -EIO)
            status = record_bad_page(scanner->scan, block);
        if (status < 0)
            return status;
        count_page(scanner, block);
    }
}

/* The file may be growing, so all go by the size that the first one saw. */
static int
measure_file(struct scanner *scanner, pp_file *file)
{
    struct scan *scan = scanner->scan;
    uint64_t bytes;
    int status = pp_size(file, &bytes);

    if (status < 0)
        return status;
    (void) AO_compare_and_swap_full(&scan->file_bytes_plus_one, 0, bytes + 1);
    scanner->file_bytes = AO_load(&scan->file_bytes_plus_one) - 1;
    return block_list_count(&scan->blocks,
                            (scanner->file_bytes + scanner->page_bytes - 1) / scanner->page_bytes,
                            &scanner->total_blocks);
}

/* A scan leaves its pages in a shared pool if that pushes out little. Nobody comes back to a private one. */
static unsigned
stream_flags(const struct scanner *scanner, pp_backend *backend)
{
    uint64_t buffers;
    uint64_t used;

    if (scanner->scan->target.is_private || pp_stat(backend, "buffers", &buffers) < 0 ||
        pp_stat(backend, "used_buffers", &used) < 0)
        return PP_BULK;
    return scanner->total_blocks <= buffers / 4 || scanner->total_blocks + used <= buffers ? 0 : PP_BULK;
}

static int
read_pool_figures(pp_backend *backend, uint64_t figures[SCAN_POOL_FIGURES])
{
    static const char *const names[SCAN_POOL_FIGURES] = {
        [SCAN_HITS] = "own_hits", [SCAN_READS] = "own_reads", [SCAN_BLOCKS_READ] = "own_blocks_read"};
    int status = 0;

    for (int i = 0; i < SCAN_POOL_FIGURES && status == 0; i++)
        status = pp_stat(backend, names[i], &figures[i]);
    return status;
}

/* After a failure, the file and the stream go with the backend. */
static int
scan_file(struct scanner *scanner, pp_backend *backend)
{
    struct scan_share *share = &scanner->share;
    uint64_t before[SCAN_POOL_FIGURES];
    pp_file *file;
    pp_stream *stream;
    int status = pp_open(backend, scanner->scan->target.path, PP_RDONLY | scanner->scan->format, &file);

    if (status == 0)
        status = measure_file(scanner, file);
    if (status == 0)
        status = read_pool_figures(backend, before);
    if (status == 0)
        status = pp_stream_open(file, next_block, scanner, 0, stream_flags(scanner, backend), &stream);
    if (status != 0)
        return status;

    share->started_ns = monotonic_ns();
    scanner->progress = (struct progress){.total_pages = scanner->total_blocks,
                                          .page_bytes = scanner->page_bytes,
                                          .started_ns = share->started_ns};
    status = read_stream(scanner, stream);
    share->ended_ns = monotonic_ns();

    if (status == 0)
        status = read_pool_figures(backend, share->figures);
    for (int i = 0; i < SCAN_POOL_FIGURES; i++)
        share->figures[i] -= before[i];
    return status;
}

int
scan_backend_run(pp_backend *backend, int index, void *arg)
{
    struct scan *scan = arg;
    struct scanner scanner = {.scan = scan,
                              .draws_progress = scan->shows_progress && index == 0,
                              .page_bytes = pp_page_size(backend)};
    int status = scan_file(&scanner, backend);

    if (status < 0)
        scan_abandon(&scan->failure, pp_errmsg());
    if (index == 0)
        scan->page_bytes = scanner.page_bytes;
    scan->shares[index] = scanner.share;
    return status < 0;
}
