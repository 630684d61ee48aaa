/* write_lock.c - keeps two pools from writing one file. */
#include "storage/write_lock.h"

#include "shmem/error.h"
#include "shmem/segment.h"
#include "storage/descriptors.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

static int
lock_and_keep(struct storage *self, file_id file, int fd, bool first)
{
    const char *name = storage_name(self, file);

    if ((first && flock(fd, LOCK_EX | LOCK_NB) != 0) || flock(fd, LOCK_SH | LOCK_NB) != 0)
        return fail(ENOLCK, "%s is being written by another pool, or is locked by another program", name);

    void *mapping = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);

    if (mapping == MAP_FAILED)
        return fail_errno("cannot keep the lock on %s", name);
    self->write_locks[file] = mapping;
    return 0;
}

static int
take(struct storage *self, file_id file, bool first)
{
    char path[PATH_BYTES];
    int probe = descriptors_probe(self, file, path);

    if (probe < 0)
        return probe;

    int fd = descriptor_reopen(probe, O_RDWR);
    int status =
        fd < 0 ? fail_errno("cannot open %s for writing", path) : lock_and_keep(self, file, fd, first);

    if (fd >= 0)
        close(fd);
    close(probe);
    return status;
}

int
write_locks_init(struct storage *self)
{
    self->write_locks = calloc(self->member->settings.max_files, sizeof *self->write_locks);
    if (!self->write_locks)
        return fail_os(ENOMEM, "cannot start the file worker");
    for (file_id file = 0; file < storage_entries_used(self); file++)
        if (storage_in_use(self, file) && word_load(&self->files[file].writable) &&
            take(self, file, false) < 0)
            member_log(self->member, "cannot lock a file again: %s", error_message());
    return 0;
}

int
write_lock_take(struct storage *self, file_id file)
{
    struct file_entry *entry = &self->files[file];

    if (word_load(&entry->writable))
        return 0;
    descriptors_close_stale(self);

    int status = take(self, file, true);

    if (status == 0) {
        word_store(&entry->never_synced, true);
        word_store(&entry->writable, true);
    }
    return status;
}

void
write_lock_drop(struct storage *self, file_id file)
{
    if (self->write_locks && self->write_locks[file]) {
        munmap(self->write_locks[file], 1);
        self->write_locks[file] = NULL;
    }
}

bool
write_lock_file_is_deleted(const struct storage *self, file_id file)
{
    static const char mark[] = " (deleted)";
    uintptr_t start = self->write_locks ? (uintptr_t) self->write_locks[file] : 0;
    char link[64];
    char target[PATH_MAX];

    (void) snprintf(link, sizeof link, "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, start,
                    start + (uintptr_t) getpagesize());

    ssize_t length = start ? readlink(link, target, sizeof target) : 0;

    return length >= (ssize_t) strlen(mark) &&
           memcmp(target + length - strlen(mark), mark, strlen(mark)) == 0;
}
