/* scratch.h - a pool's directory, for the targets whose readers want files. It is removed at exit. */
#ifndef TESTS_FUZZ_SCRATCH_H
#define TESTS_FUZZ_SCRATCH_H

#include "wal/catalog.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char scratch_path[] = P_tmpdir "/pinpool-fuzz-XXXXXX";

static inline void
require(bool condition)
{
    if (!condition)
        abort();
}

static inline int
scratch_remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void) status, (void) type, (void) place;
    return remove(path);
}

static inline void
scratch_remove(void)
{
    nftw(scratch_path, scratch_remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static inline int
scratch_directory(void)
{
    static int fd = -1;

    if (fd < 0) {
        require(mkdtemp(scratch_path) && atexit(scratch_remove) == 0);
        fd = open(scratch_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        require(mkdirat(fd, WAL_DIRECTORY, 0700) == 0 && mkdirat(fd, CATALOG_DIRECTORY, 0700) == 0);
    }
    return fd;
}

static inline void
scratch_write(const char *name, const void *bytes, size_t length)
{
    int fd = openat(scratch_directory(), name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    require(write(fd, bytes, length) == (ssize_t) length && ftruncate(fd, (off_t) length) == 0);
    close(fd);
}

#endif
