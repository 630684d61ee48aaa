/* disk.c - the disk alone: the least that a durable commit costs, and the time that recovery and a warm
 * restart are allowed. */
#include "bench/contestants/transfers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdalign.h>
#include <string.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 4096,
    CHUNK_BYTES = 1 << 20, /* also each process's part of the log */
    LOG_READINGS = 3,
    /* The tree's leaves are half full, and have a key for each record. */
    TREE_BYTES_PER_ACCOUNT = 2 * (sizeof(struct account) + sizeof(uint64_t))
};

static alignas(BLOCK_BYTES) char chunk[CHUNK_BYTES];
static int fd;
static off_t part, place;
static unsigned processes;

static int
mode_of(const struct trial *trial)
{
    return strcmp(trial->variant, "direct") == 0 ? O_DIRECT : 0;
}

static void
write_at(size_t bytes, off_t offset)
{
    if (pwrite(fd, chunk, bytes, offset) != (ssize_t) bytes)
        trial_fail("cannot write: is the disk full?");
}

static void
sync_file(void)
{
    if (fdatasync(fd) != 0)
        trial_fail("cannot sync: %s", strerror(errno));
}

static void
fill_file(uint64_t bytes, size_t step)
{
    for (uint64_t offset = 0; offset < bytes; offset += step)
        write_at(step, (off_t) offset);
    sync_file();
}

static void
open_file(const struct trial *trial, unsigned index)
{
    fd = file_open(store_path(trial, "file"), O_WRONLY | O_CREAT | mode_of(trial));
    part = (off_t) index * CHUNK_BYTES;
    processes = trial->job.processes;
}

static void
close_file(void)
{
    close(fd);
}

/* Beforehand, so that a sync has no metadata to write. By blocks, or the OS cache would use larger folios. */
static void
fill_log(uint32_t accounts)
{
    (void) accounts;
    fill_file((uint64_t) processes * CHUNK_BYTES, BLOCK_BYTES);
}

static void
write_and_sync(struct transfer transfer)
{
    memcpy(chunk, &transfer, sizeof transfer);
    write_at(BLOCK_BYTES, part + place);
    sync_file();
    place = (place + BLOCK_BYTES) % CHUNK_BYTES;
}

/* For recovery, the file of pages stands in for the log. */
static uint64_t
time_reading(const struct trial *trial)
{
    uint64_t bytes = (uint64_t) trial->job.pages * PAGE_BYTES;
    char path[PATH_MAX];

    os_cache_drop(FORMAT(path, "%s/%s", trial->data_dir, trial->file), bytes);

    int log = file_open(path, O_RDONLY | mode_of(trial));
    uint64_t start_ns = clock_ns();

    for (uint64_t offset = 0; offset < bytes; offset += CHUNK_BYTES)
        if (read(log, chunk, CHUNK_BYTES) <= 0)
            trial_fail("cannot read %s", path);
    close(log);
    return clock_ns() - start_ns;
}

/* Over a file that has its blocks already. */
static uint64_t
time_writing(const struct trial *trial)
{
    uint64_t bytes = (uint64_t) trial->job.rows * TREE_BYTES_PER_ACCOUNT;

    open_file(trial, 0);
    fill_file(bytes, CHUNK_BYTES);

    uint64_t start_ns = clock_ns();

    fill_file(bytes, CHUNK_BYTES);
    return clock_ns() - start_ns;
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);

    if (trial->job.work == WORK_TRANSFER) {
        transfers_run(trial, &(struct store){open_file, close_file, fill_log, write_and_sync, NULL});
        return 0;
    }

    double read_ns = (double) time_reading(trial);

    if (trial->job.work == WORK_WARM) {
        trial_record(trial, "ns", read_ns);
        return 0;
    }

    double write_ns = (double) time_writing(trial);

    trial_record(trial, "ns", LOG_READINGS * read_ns + write_ns);
    trial_record(trial, "read_ns", read_ns);
    trial_record(trial, "write_ns", write_ns);
    return 0;
}
