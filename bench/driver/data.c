/* data.c - makes the file of pages and PostgreSQL's tables. A name appears only once its data is whole. */
#include "bench/driver/data.h"

#include "bench/trial/layout.h"
#include "bench/trial/work.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void
make_table(const struct arena *arena, const struct job *job)
{
    struct trial trial = arena->blank;

    trial.job = (struct job){.work = WORK_PREPARE,
                             .table = job->table,
                             .pool_pages = 128 * MB_PAGES,
                             .pages = arena->file_pages,
                             .rows = job->rows,
                             .processes = 1};
    FORMAT(trial.variant, "sync");
    arena_run(arena, "postgres", "", &trial);
    if (trial.outcome != OUTCOME_FINE)
        trial_fail("cannot make the table %s: %s", table_name(job->table), trial.message);
}

/* Segments lie beside the table's file, not beside the link, so the link is resolved here. */
static void
name_table_file(const char *link, struct trial *trial)
{
    char target[PATH_MAX] = "";

    if (readlink(link, target, sizeof target - 1) < 0)
        trial_fail("cannot read the link %s: %s", link, strerror(errno));
    FORMAT(trial->file, "postgres-%u/%s", trial->postgres_major, target);
}

static void
empty_store(const struct trial *trial)
{
    char path[PATH_MAX];
    char output[MESSAGE_BYTES];

    FORMAT(path, "%s/" STORE_DIR, trial->data_dir);
    if (!process_capture((const char *[]){"rm", "-rf", "--", path, NULL}, output, sizeof output) ||
        mkdir(path, 0700) != 0)
        trial_fail("cannot empty %s", path);
}

/* With a page for each process that overwrites one, so that no sync has a block to allocate. */
static void
make_records_file(struct trial *trial)
{
    static const char page[PAGE_BYTES];
    char path[PATH_MAX];

    empty_store(trial);
    FORMAT(trial->file, STORE_DIR "/records");

    int fd = file_open(FORMAT(path, "%s/%s", trial->data_dir, trial->file), O_WRONLY | O_CREAT);

    for (unsigned i = 0; trial->job.work == WORK_SYNC && i < trial->job.processes; i++)
        if (write(fd, page, sizeof page) != sizeof page)
            trial_fail("cannot write %s: is the disk full?", path);
    if (fsync(fd) != 0 || close(fd) != 0)
        trial_fail("cannot finish %s: %s", path, strerror(errno));
}

void
data_prepare(const struct arena *arena, bool for_postgres, struct trial *trial)
{
    const struct job *job = &trial->job;
    bool is_table = for_postgres || job->table != TABLE_PAGES;
    char path[PATH_MAX];

    if (work_is_calls(job->work) && job->work != WORK_READ_BESIDE_WRITER) {
        make_records_file(trial);
        return;
    }
    if (work_is_logged(job->work) || job->work == WORK_SQL || job->is_remote)
        empty_store(trial);
    if (job->work == WORK_TRANSFER || job->work == WORK_SQL || job->is_remote)
        return;
    FORMAT(path, "%s/%s", is_table ? trial->postgres_dir : trial->data_dir, table_name(job->table));

    bool is_new = access(path, F_OK) != 0;

    if (is_new) {
        (void) fprintf(stderr, "making %s\n", path);
        if (is_table)
            make_table(arena, job);
        else
            pages_file_make(path, arena->file_pages);
    }
    if (is_table)
        name_table_file(path, trial);
    else
        FORMAT(trial->file, "%s", table_name(job->table));

    /* Pages that were written into the OS cache sit in smaller folios than pages that were read into it. */
    bool is_uncached = job->direct || job->warmth == WARMTH_COLD;
    uint64_t bytes = job->table == TABLE_PAGES ? (uint64_t) job->pages * PAGE_BYTES : UINT64_MAX;

    FORMAT(path, "%s/%s", trial->data_dir, trial->file);
    if (is_new || is_uncached)
        os_cache_drop(path, UINT64_MAX);
    if (!is_uncached)
        os_cache_fill(path, bytes);
}
