/* segments.c - changes a file's length on disk. */
#include "storage/segments.h"

#include "base/error.h"
#include "storage/descriptors.h"
#include "storage/outside.h"
#include "storage/sync.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

bool
segments_lacks_last(const struct storage *self, file_id file)
{
    uint64_t segment_bytes = storage_segment_bytes(self, file);
    uint64_t on_disk = max_u64(word_load(&self->files[file].disk_bytes), 1);

    return word_load(&self->files[file].bytes) > round_up(on_disk, segment_bytes);
}

/* A failed fsync is on record, and the next pp_sync reports it. It need not also stop the file's use. */
static int
sync_between_segments(struct storage *self, file_id file)
{
    int status = sync_file(self, file, false);

    return sync_has_failed(self, file) ? 0 : status;
}

/* It gets the first segment's permissions, and so the umask of whoever made the file. */
static int
create_segment(struct storage *self, file_id file, uint64_t segment)
{
    char path[PATH_BYTES];
    char name[PATH_BYTES];
    struct stat first;
    int probe = descriptors_probe(self, file, path);

    if (probe < 0)
        return probe;

    int status = fstat(probe, &first) == 0
                     ? path_create(self->dir_fd, path_of_segment(name, path, segment), ~first.st_mode)
                     : fail_errno("cannot examine %s", path);

    close(probe);
    if (status < 0)
        return status;
    sync_note_name(self, file);
    word_raise(&self->files[file].segments, segment + 1);
    return 0;
}

enum resize {
    RESIZE_GROW,
    RESIZE_RESERVE,
    RESIZE_CUT
};

/* Makes one segment `to` bytes long. Only RESIZE_RESERVE uses `from`. */
static int
resize_segment(struct storage *self, file_id file, uint64_t segment, enum resize how, uint64_t from,
               uint64_t to)
{
    int fd = descriptors_get(self, file, segment, ACCESS_BUFFERED);
    off_t length;
    int error = 0;

    if (fd < 0)
        return fd;
    if (how == RESIZE_RESERVE)
        error = posix_fallocate(fd, (off_t) from, (off_t) (to - from));
    else if ((length = lseek(fd, 0, SEEK_END)) < 0)
        error = errno;
    else if (how == RESIZE_CUT ? (uint64_t) length > to : (uint64_t) length < to)
        error = ftruncate(fd, (off_t) to) == 0 ? 0 : errno;
    sync_note_change(self, file, segment);
    outside_note_own_change(self, file, fd);
    return error ? fail_os(error, "cannot %s %s", how == RESIZE_CUT ? "truncate" : "extend",
                           storage_name(self, file))
                 : 0;
}

/* Starts at the last segment that can hold bytes: the emptied ones after it may be many. */
int
segments_cut(struct storage *self, file_id file, uint64_t bytes)
{
    struct file_entry *entry = &self->files[file];
    uint64_t segment_bytes = storage_segment_bytes(self, file);
    uint64_t segment = min_u64(divide_up(outside_longest_own_length(self, file), segment_bytes),
                               word_load(&entry->segments));
    int status = 0;

    bytes = min_u64(bytes, word_load(&entry->disk_bytes));
    while (status == 0 && segment-- > bytes / segment_bytes) {
        uint64_t start = segment * segment_bytes;
        uint64_t end = max_u64(start, bytes);

        status = resize_segment(self, file, segment, RESIZE_CUT, 0, end - start);
        if (status == 0 && end < word_load(&entry->disk_bytes))
            word_store(&entry->disk_bytes, end);
        if (status == 0 && start > bytes)
            status = sync_between_segments(self, file);
    }
    if (status == 0)
        outside_end_growth(self, file);
    return status;
}

int
segments_grow(struct storage *self, file_id file, uint64_t bytes, bool reserve)
{
    struct file_entry *entry = &self->files[file];
    uint64_t segment_bytes = storage_segment_bytes(self, file);
    uint64_t before = word_load(&entry->disk_bytes);
    int status = bytes > before ? outside_begin_growth(self, file, bytes) : 0;

    if (status < 0 || bytes <= before)
        return status;
    for (uint64_t at = before; status == 0 && at < bytes;) {
        uint64_t segment = at / segment_bytes;
        uint64_t start = segment * segment_bytes;
        uint64_t end = min_u64(bytes, start + segment_bytes);

        if (segment > 0 && at == start)
            status = sync_between_segments(self, file);
        if (status == 0 && segment >= word_load(&entry->segments))
            status = create_segment(self, file, segment);
        if (status == 0)
            status = resize_segment(self, file, segment, reserve ? RESIZE_RESERVE : RESIZE_GROW, at - start,
                                    end - start);
        at = end;
    }
    if (status == 0) {
        word_raise(&entry->disk_bytes, bytes);
        return 0;
    }
    struct first_error error = {0};

    first_error_note(&error, status);
    /* A fallocate that runs out of space keeps what it got, and so keeps the disk full. */
    segments_cut(self, file, before);
    return first_error_raise(&error);
}

int
segments_remove(const struct removal *removal, uint64_t *remaining)
{
    const char *path = removal->path;
    char name[PATH_BYTES];
    const char *leaf;
    int parent = path_open_parent(removal->dir_fd, path, &leaf);
    int status = 0;

    *remaining = UINT64_MAX;
    if (parent < 0)
        return parent;
    *remaining = 1;
    while (removal->is_segmented && faccessat(parent, path_of_segment(name, leaf, *remaining), F_OK, 0) == 0)
        ++*remaining;
    while (status == 0 && *remaining > 0) {
        if (unlinkat(parent, path_of_segment(name, leaf, *remaining - 1), 0) == 0 || errno == ENOENT)
            --*remaining;
        else
            status = fail_errno("cannot unlink %s", path_of_segment(name, path, *remaining - 1));
        if (status == 0 && *remaining > 0)
            status = removal->sync_directory(removal->arg, path);
    }
    close(parent);
    return status;
}
