/*
 * bdb.c - Berkeley DB's memory pool, in System V shared memory, which is its fastest kind.
 * It has no read stream, so it gets a stream's pages one by one.
 */
#include "bench/contestants/bdb.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/ipc.h>
#include <unistd.h>

DB_ENV *
environment_new(const struct trial *trial)
{
    uint64_t bytes = (uint64_t) trial->job.pool_pages * PAGE_BYTES;
    DB_ENV *environment;

    require(db_env_create(&environment, 0), "make a handle");
    require(environment->set_cachesize(environment, (uint32_t) (bytes >> 30), bytes & ((1 << 30) - 1), 1),
            "size its cache");
    require(environment->set_shm_key(environment, ftok(trial->data_dir, 'B')), "name its memory");
    return environment;
}

void
environment_open(DB_ENV *environment, const struct trial *trial, uint32_t flags)
{
    require(environment->open(environment, trial->data_dir, flags | DB_INIT_MPOOL | DB_SYSTEM_MEM, 0600),
            "open its environment");
}

static DB_ENV *
open_environment(const struct trial *trial, uint32_t flags)
{
    DB_ENV *environment = environment_new(trial);

    require(environment->set_mp_pagesize(environment, PAGE_BYTES), "size its hash table");
    environment_open(environment, trial, flags);
    return environment;
}

static void
remove_environment(const struct trial *trial)
{
    DB_ENV *environment;

    require(db_env_create(&environment, 0), "make a handle");
    require(environment->remove(environment, trial->data_dir, DB_FORCE), "remove its environment");
}

static void
step_read(void *self, uint32_t block)
{
    DB_MPOOLFILE *file = self;
    db_pgno_t number = block;
    void *page;

    require(file->get(file, &number, NULL, 0, &page), "get a page");
    page_read(page, block);
    require(file->put(file, page, DB_PRIORITY_UNCHANGED, 0), "release a page");
}

static void
step_edit(void *self, uint32_t block)
{
    DB_MPOOLFILE *file = self;
    db_pgno_t number = block;
    void *page;

    require(file->get(file, &number, NULL, DB_MPOOL_DIRTY, &page), "get a page");
    page_read(page, block);
    ++*page_edit_word(page);
    require(file->put(file, page, DB_PRIORITY_UNCHANGED, 0), "release a page");
}

static void
load(void *self, uint32_t first, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        step_read(self, first + i);
}

static void
checkpoint(void *self)
{
    DB_MPOOLFILE *file = self;

    require(file->sync(file), "sync the file");
}

static DB_MPOOLFILE *
open_file(DB_ENV *environment, const struct trial *trial)
{
    DB_MPOOLFILE *file;

    require(environment->memp_fcreate(environment, &file, 0), "make a file handle");
    require(file->open(file, trial->file, DB_NOMMAP, 0, PAGE_BYTES), "open the file");
    return file;
}

/* Some builds drop DB_MPOOL_DIRTY: they would take no exclusive lock, and write nothing. */
static bool
edits_work(DB_ENV *environment, const struct trial *trial)
{
    DB_MPOOLFILE *file = open_file(environment, trial);
    DB_MPOOL_STAT *statistics;

    step_edit(file, 0);
    require(environment->memp_stat(environment, &statistics, NULL, 0), "count dirty pages");

    bool is_dirty = statistics->st_page_dirty > 0;

    free(statistics);
    require(file->close(file, 0), "close the file");
    return is_dirty;
}

static void
take_part(struct trial *trial, unsigned index)
{
    DB_ENV *environment = open_environment(trial, 0);
    DB_MPOOLFILE *file = open_file(environment, trial);

    work_load(trial, index, load, file);
    if (trial->job.work == WORK_CHECKPOINT)
        trial_record(trial, "ns", work_checkpoint(trial, step_edit, checkpoint, file));
    else if (trial->job.work == WORK_EDIT)
        work_repeat(trial, index, step_edit, file);
    else
        work_repeat(trial, index, step_read, file);
    require(file->close(file, 0), "close the file");
    require(environment->close(environment, 0), "close its environment");
}

static void
run(struct trial *trial)
{
    bool writes = trial->job.work == WORK_EDIT || trial->job.work == WORK_CHECKPOINT;
    DB_ENV *environment = open_environment(trial, DB_CREATE);

    if (writes && !edits_work(environment, trial))
        trial_missing("this build ignores DB_MPOOL_DIRTY");
    require(environment->close(environment, 0), "close its environment");
    trial_fork(trial, take_part);
}

/* The memory outlives its users, so this process stays to remove it, whatever becomes of the trial. */
int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);

    FORMAT(trial->version, "Berkeley DB %d.%d.%d", DB_VERSION_MAJOR, DB_VERSION_MINOR, DB_VERSION_PATCH);
    remove_environment(trial);

    pid_t child = process_fork();

    if (child == 0) {
        (trial->job.work == WORK_TRANSFER ? bdb_run_transfers : run)(trial);
        _exit(0);
    }
    (void) signal(SIGINT, SIG_IGN);

    bool succeeded = process_wait(child);

    remove_environment(trial);
    return succeeded ? 0 : 1;
}
