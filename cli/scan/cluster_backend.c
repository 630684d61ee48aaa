/* cluster_backend.c - one backend's part of a cluster's scan: it claims tasks, and judges their pages. */
#include "cli/scan/cluster.h"
#include "storage/page_check.h"
#include "storage/postgres_page.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    SMALL_FILE_BYTES = 64 * POSTGRES_PAGE_BYTES
};

struct checker {
    struct cluster *cluster;
    pp_backend *backend;
    unsigned char *small_file; /* room for one */
    const struct cluster_file *opened;
    pp_file *handle; /* of that */
};

/* ---- Pages ---- */

/* With no checksum to vouch for a page, all that can be checked of its structure is. */
static const char *
check_structure(const void *page)
{
    struct heap_page rows;
    const char *fault = postgres_page_check_header(page);

    return fault ? fault : heap_page_read(page, &rows);
}

/* pg_checksums passes over a page that calls itself unused, so such a page's other bytes are only a problem.
 */
static int
judge_page(struct cluster *cluster, const struct cluster_file *file, uint32_t block, const void *page)
{
    struct finding finding = {.path = file->path, .block = block};

    if (postgres_page_is_unused(page)) {
        finding.what = page_is_all_zeros(page, POSTGRES_PAGE_BYTES) ? NULL : postgres_page_check_header(page);
        finding.is_bad_block = !cluster->control.has_checksums;
    } else if (!cluster->control.has_checksums) {
        finding.what = check_structure(page);
        finding.is_bad_block = true;
    } else {
        uint16_t computed =
            postgres_page_checksum(page, file->segment * cluster->control.segment_pages + block);

        finding.stored = postgres_page_stored_checksum(page);
        finding.is_bad_block = finding.stored != computed;
        finding.computed = finding.is_bad_block ? computed : 0;
        finding.what = finding.is_bad_block ? "wrong checksum" : postgres_page_check_header(page);
    }
    return finding.what ? findings_add(&cluster->findings, finding) : 0;
}

/* ---- Through the pool ---- */

/* The pool's paths stay beneath its directory and follow no absolute link, so it is given the real path. */
static int
open_in_pool(struct checker *checker, const struct cluster_file *file)
{
    const struct cluster *cluster = checker->cluster;
    char joined[2 * PATH_MAX];
    char real[PATH_MAX];

    if (checker->opened == file)
        return 0;
    (void) pp_close(checker->handle);
    checker->handle = NULL;
    checker->opened = NULL;
    (void) snprintf(joined, sizeof joined, "%s/%s", cluster->dir, file->path);
    if (cluster->has_links && !realpath(joined, real))
        return fail_errno("cannot open %s", joined);

    int status =
        pp_open(checker->backend, cluster->has_links ? real + 1 : file->path, PP_RDONLY, &checker->handle);

    if (status == 0)
        checker->opened = file;
    return status;
}

/* These are no fault of the file, and would come again with the next one. */
static bool
ends_the_scan(int status)
{
    return status == -ESHUTDOWN || status == -ENOMEM || status == -ENOBUFS || status == -EMFILE;
}

static int
note_failed_read(struct cluster *cluster, const struct cluster_file *file, uint32_t block, int status)
{
    if (ends_the_scan(status))
        return status;
    if (status == -ERANGE || status == -ESTALE) /* it has shrunk or gone since it was listed */
        return cluster_note_unreadable(cluster, file->path, ESTALE);
    if (block == NO_BLOCK || status == -EACCES || status == -EINVAL)
        return cluster_note_unreadable(cluster, file->path, -status);
    return findings_add(&cluster->findings, (struct finding){.path = file->path,
                                                             .what = "cannot be read",
                                                             .block = block,
                                                             .error = -status,
                                                             .is_bad_block = true});
}

static int
stream_task(struct checker *checker, const struct cluster_task *task)
{
    pp_stream *stream;
    pp_page page;
    int status = open_in_pool(checker, task->file);

    if (status == 0)
        status = pp_stream_range(checker->handle, task->first, task->count, PP_BULK, &stream);
    if (status != 0)
        return note_failed_read(checker->cluster, task->file, NO_BLOCK, status);
    for (int got; status == 0 && (got = pp_stream_next(stream, &page, NULL)) != 0;) {
        if (got < 0) {
            status = note_failed_read(checker->cluster, task->file, (uint32_t) page.block, got);
            continue;
        }
        status = judge_page(checker->cluster, task->file, (uint32_t) page.block, page.data);
        (void) pp_release(&page);
    }
    (void) pp_stream_close(stream);
    return status;
}

/* ---- Tasks ---- */

/*
 * Most of a cluster's files have a few pages, and entering one in the pool's table takes a round trip to the
 * one file worker, which costs many times what checking it does. So such a file is taken in with a single
 * read. If that fails in any way, the pool tries it, and says why. A user who gives settings, such as
 * io_direct=on to test the disk rather than the kernel's cache, means them for every file.
 */
static bool
read_small_file(const struct checker *checker, const struct cluster_task *task)
{
    size_t bytes = (size_t) task->count * POSTGRES_PAGE_BYTES;

    if (task->file->bytes > SMALL_FILE_BYTES || checker->cluster->arguments->settings[0])
        return false;

    int fd = openat(checker->cluster->dir_fd, task->file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return false;

    bool whole = read(fd, checker->small_file, bytes) == (ssize_t) bytes;

    close(fd);
    return whole;
}

static int
run_task(struct checker *checker, const struct cluster_task *task)
{
    int status = 0;

    if (!read_small_file(checker, task))
        return stream_task(checker, task);
    for (uint32_t block = 0; block < task->count && status == 0; block++)
        status = judge_page(checker->cluster, task->file, block,
                            checker->small_file + (size_t) block * POSTGRES_PAGE_BYTES);
    return status;
}

static int
run_tasks(struct checker *checker, bool draws_progress)
{
    struct cluster *cluster = checker->cluster;
    struct progress progress = {.total_pages = cluster->total_pages,
                                .page_bytes = POSTGRES_PAGE_BYTES,
                                .started_ns = cluster->started_ns};

    while (!AO_load(&cluster->failure.count)) {
        size_t claimed = AO_fetch_and_add1(&cluster->tasks_claimed);

        if (claimed >= cluster->task_count)
            break;

        const struct cluster_task *task = &cluster->tasks[claimed];
        int status = run_task(checker, task);
        uint64_t pages_done = AO_fetch_and_add(&cluster->pages_done, task->count) + task->count;

        if (status < 0)
            return status;
        if (draws_progress)
            progress_draw(&progress, pages_done);
    }
    return 0;
}

int
cluster_backend_run(pp_backend *backend, int index, void *arg)
{
    struct checker checker = {
        .cluster = arg, .backend = backend, .small_file = aligned_alloc(64, SMALL_FILE_BYTES)};
    int status;

    if (!checker.small_file)
        status = fail(ENOMEM, "no memory for the scan");
    else if (pp_page_size(backend) != POSTGRES_PAGE_BYTES)
        status = fail(EINVAL, "a PostgreSQL cluster needs a pool with page_size=8kB");
    else
        status = run_tasks(&checker, checker.cluster->shows_progress && index == 0);
    if (status < 0)
        scan_abandon(&checker.cluster->failure, pp_errmsg());
    free(checker.small_file);
    return status < 0;
}
