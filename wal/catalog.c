/* catalog.c - which files are logged. An entry holds a checksum, and then a wal_file. */
#include "wal/catalog.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/group.h"
#include "wal/disk.h"
#include "wal/records.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    NAME_BYTES = sizeof CATALOG_DIRECTORY + 33
};

struct stored_entry {
    uint64_t checksum;
    struct wal_file file;
};

static const char *
name_of(char name[NAME_BYTES], const char *path)
{
    XXH128_hash_t hash = XXH3_128bits(path, strlen(path));

    (void) snprintf(name, NAME_BYTES, CATALOG_DIRECTORY "/%016" PRIx64 "%016" PRIx64, (uint64_t) hash.high64,
                    (uint64_t) hash.low64);
    return name;
}

bool
catalog_exists(int dir_fd)
{
    return faccessat(dir_fd, CATALOG_DIRECTORY, F_OK, 0) == 0;
}

bool
catalog_has(int dir_fd, const char *path)
{
    char name[NAME_BYTES];

    return faccessat(dir_fd, name_of(name, path), F_OK, 0) == 0;
}

/* 1 if it is there and whole. One that is not was never finished, so nobody was told that its file is logged.
 */
static int
read_entry(int dir_fd, const char *name, struct stored_entry *entry)
{
    int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT ? 0 : fail_errno("cannot open %s", name);

    ssize_t got = disk_read(fd, entry, sizeof *entry, 0, name);
    size_t length = (size_t) got - sizeof entry->checksum;

    close(fd);
    if (got < 0)
        return (int) got;
    return (size_t) got > sizeof entry->checksum && wal_file_is_sound(&entry->file, length) &&
           entry->checksum == XXH3_64bits(&entry->file, length);
}

int
catalog_find(int dir_fd, const char *path, struct wal_file *file)
{
    struct stored_entry entry = {0};
    char name[NAME_BYTES];
    int status = read_entry(dir_fd, name_of(name, path), &entry);

    *file = entry.file;
    return status;
}

/* Written in place: the path, and so the length, is always the same. */
int
catalog_make(int dir_fd)
{
    if (mkdirat(dir_fd, WAL_DIRECTORY, 0700) != 0 && errno != EEXIST)
        return fail_errno("cannot make " WAL_DIRECTORY);
    if (mkdirat(dir_fd, CATALOG_DIRECTORY, 0700) != 0 && errno != EEXIST)
        return errno == ENOENT ? fail(ENOENT, WAL_DIRECTORY " is a link to a directory that does not exist")
                               : fail_errno("cannot make " CATALOG_DIRECTORY);
    group_share_directory(dir_fd, WAL_DIRECTORY);
    group_share_directory(dir_fd, CATALOG_DIRECTORY);
    return 0;
}

int
catalog_add(int dir_fd, const struct wal_file *file)
{
    struct stored_entry entry = {.file = {.segment_bytes = file->segment_bytes,
                                          .has_checksums = file->has_checksums,
                                          .page_bytes = file->page_bytes}};
    uint32_t length = wal_file_length(file);
    char name[NAME_BYTES];

    path_of_segment(entry.file.path, file->path, 0);
    entry.checksum = XXH3_64bits(&entry.file, length);

    int fd = openat(dir_fd, name_of(name, file->path), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int status = fd < 0 ? fail_errno("cannot make %s", name)
                        : disk_write(fd, &entry, sizeof entry.checksum + length, 0, name);

    group_share(fd);
    if (status == 0)
        status = disk_sync(fd, name);
    descriptor_close(&fd);
    return status < 0 ? status : disk_sync_directory(dir_fd, CATALOG_DIRECTORY);
}

int
catalog_remove(int dir_fd, const char *path)
{
    char name[NAME_BYTES];

    if (unlinkat(dir_fd, name_of(name, path), 0) != 0 && errno != ENOENT)
        return fail_errno("cannot remove %s", name);
    return disk_sync_directory(dir_fd, CATALOG_DIRECTORY);
}

/* The new name's entry is durable before the old one goes. So if the old one is gone, all is done. */
int
catalog_follow(int dir_fd, const struct wal_names *names, bool is_rename)
{
    const char *to = is_rename ? wal_second_path(names) : names->paths;
    struct stored_entry entry;
    char name[NAME_BYTES];

    if (names->subject.part == WAL_NO_PART)
        return catalog_remove(dir_fd, to);

    int status = read_entry(dir_fd, name_of(name, names->paths), &entry);

    if (status > 0) {
        path_of_segment(entry.file.path, to, 0);
        status = catalog_add(dir_fd, &entry.file);
    }
    return status < 0 ? status : catalog_remove(dir_fd, names->paths);
}

struct visitor {
    int (*visit)(void *arg, const struct wal_file *file);
    void *arg;
};

static int
visit_entry(void *arg, int fd, const char *name)
{
    const struct visitor *visitor = arg;
    struct stored_entry entry;
    int status = read_entry(fd, name, &entry);

    return status > 0 ? visitor->visit(visitor->arg, &entry.file) : status;
}

int
catalog_list(int dir_fd, int (*visit)(void *arg, const struct wal_file *file), void *arg)
{
    return disk_list(dir_fd, CATALOG_DIRECTORY, visit_entry, &(struct visitor){visit, arg});
}
