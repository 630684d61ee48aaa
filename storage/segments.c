/* segments.c - a file's shape on disk. */
#include "storage/segments.h"

#include "base/error.h"
#include "storage/descriptors.h"
#include "storage/sync.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* Finds the highest number of a segment of `path` that is not empty. */
static int
highest_segment(const struct storage *self, const char *path, uint64_t *highest)
{
    const char *leaf;
    int fd = path_open_parent(self->dir_fd, path, &leaf);

    *highest = 0;
    if (fd < 0)
        return fd;

    DIR *directory = fdopendir(fd);

    if (!directory) {
        close(fd);
        return fail_os(ENOMEM, "cannot list the directory of %s", path);
    }
    for (const struct dirent *entry; (entry = readdir(directory));) {
        uint64_t segment = path_segment_number(entry->d_name, leaf);
        struct stat status;

        if (segment > *highest && fstatat(fd, entry->d_name, &status, 0) == 0 && status.st_size > 0)
            *highest = segment;
    }
    closedir(directory);
    return 0;
}

/* Adds the next segment to the survey. */
static int
survey_segment(const struct storage *self, const char *path, uint64_t segment_bytes,
               struct file_survey *survey)
{
    char name[PATH_BYTES];
    struct file_facts facts;
    uint64_t before = survey->facts.bytes;
    int status = path_facts(self->dir_fd, path_of_segment(name, path, survey->segments), &facts);

    if (status < 0)
        return status;
    if (facts.bytes > segment_bytes)
        return fail(EINVAL, "%s has the wrong size: %" PRIu64 " bytes, but a segment has at most %" PRIu64,
                    name, facts.bytes, segment_bytes);
    if (facts.bytes > 0 && before != survey->segments * segment_bytes)
        return fail(
            EINVAL, "%s has the wrong size: %" PRIu64 " bytes, but a segment before the last has %" PRIu64,
            path_of_segment(name, path, before / segment_bytes), before % segment_bytes, segment_bytes);
    if (survey->segments++ == 0)
        survey->facts = facts;
    survey->facts.bytes = before + facts.bytes;
    survey->facts.changed_ns = max_u64(survey->facts.changed_ns, facts.changed_ns);
    return 0;
}

int
segments_survey(const struct storage *self, const char *path, unsigned format, struct file_survey *survey)
{
    uint64_t segment_bytes = storage_segment_pages_for(self, format) * self->page_bytes;
    char name[PATH_BYTES];
    uint64_t highest;
    int status;

    *survey = (struct file_survey){0};
    do
        status = survey_segment(self, path, segment_bytes, survey);
    while (status == 0 && (format & PP_SEGMENTED));

    if (status == -ENOENT && (format & PP_SEGMENTED)) {
        status = highest_segment(self, path, &highest);
        if (status == 0 && highest > survey->segments)
            return fail(EINVAL, "segment %s is missing, but segment %" PRIu64 " exists",
                        path_of_segment(name, path, survey->segments), highest);
        if (status == 0 && survey->segments == 0)
            return fail_os(ENOENT, "cannot open %s", path);
    }
    if (status == 0 && (format & (PP_CHECKSUM | PP_POSTGRES)) && survey->facts.bytes % self->page_bytes)
        return fail(EINVAL, "%s has the wrong size: %" PRIu64 " bytes is not a whole number of %u-byte pages",
                    path, survey->facts.bytes, self->page_bytes);
    return status;
}

/* The file may be renamed between finding its name and measuring what is there. */
int
segments_survey_entry(const struct storage *self, file_id file, struct file_survey *survey)
{
    const struct file_entry *entry = &self->files[file];
    char path[PATH_BYTES];
    int status;

    do {
        status = descriptors_find_name(self, file, path);
        if (status < 0)
            return status;
        status = segments_survey(self, path, (unsigned) word_load(&entry->format), survey);
    } while (status == -ENOENT ||
             (status == 0 && !identity_equal(&survey->facts.identity, &entry->identity)));
    return status;
}

bool
segments_changed_outside(const struct storage *self, file_id file, const struct file_survey *survey)
{
    const struct file_entry *entry = &self->files[file];

    return word_load(&entry->changed_outside) || survey->facts.bytes != word_load(&entry->disk_bytes) ||
           survey->facts.changed_ns != word_load(&entry->changed_ns);
}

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

static int
create_segment(struct storage *self, file_id file, uint64_t segment)
{
    char name[PATH_BYTES];
    int fd = path_open(self->dir_fd, path_of_segment(name, storage_name(self, file), segment),
                       O_WRONLY | O_CREAT | O_NONBLOCK);

    if (fd < 0)
        return fd;
    close(fd);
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
    struct stat status;
    int error = 0;

    if (fd < 0)
        return fd;
    if (how == RESIZE_RESERVE)
        error = posix_fallocate(fd, (off_t) from, (off_t) (to - from));
    else if (fstat(fd, &status) != 0)
        error = errno;
    else if (how == RESIZE_CUT ? (uint64_t) status.st_size > to : (uint64_t) status.st_size < to)
        error = ftruncate(fd, (off_t) to) == 0 ? 0 : errno;
    sync_note_change(self, file, segment, fd);
    return error ? fail_os(error, "cannot %s %s", how == RESIZE_CUT ? "truncate" : "extend",
                           storage_name(self, file))
                 : 0;
}

/* Cuts the disk back to `bytes`, from wherever it ends. */
static int
cut_back(struct storage *self, file_id file, uint64_t bytes)
{
    struct file_entry *entry = &self->files[file];
    uint64_t segment_bytes = storage_segment_bytes(self, file);
    int status = 0;

    for (uint64_t segment = word_load(&entry->segments); status == 0 && segment-- > bytes / segment_bytes;) {
        uint64_t start = segment * segment_bytes;
        uint64_t end = max_u64(start, bytes);

        status = resize_segment(self, file, segment, RESIZE_CUT, 0, end - start);
        if (status == 0 && end < word_load(&entry->disk_bytes))
            word_store(&entry->disk_bytes, end);
        if (status == 0 && start > bytes)
            status = sync_between_segments(self, file);
    }
    return status;
}

int
segments_cut(struct storage *self, file_id file, uint64_t bytes)
{
    return cut_back(self, file, min_u64(bytes, word_load(&self->files[file].disk_bytes)));
}

int
segments_grow(struct storage *self, file_id file, uint64_t bytes, bool reserve)
{
    struct file_entry *entry = &self->files[file];
    uint64_t segment_bytes = storage_segment_bytes(self, file);
    uint64_t before = word_load(&entry->disk_bytes);
    int status = 0;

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
    cut_back(self, file, before);
    return first_error_raise(&error);
}

int
segments_remove(const struct storage *self, const char *path, bool segmented, uint64_t *remaining)
{
    char name[PATH_BYTES];
    const char *leaf;
    int parent = path_open_parent(self->dir_fd, path, &leaf);
    int status = 0;

    *remaining = UINT64_MAX;
    if (parent < 0)
        return parent;
    *remaining = 1;
    while (segmented && faccessat(parent, path_of_segment(name, leaf, *remaining), F_OK, 0) == 0)
        ++*remaining;
    while (status == 0 && *remaining > 0) {
        if (unlinkat(parent, path_of_segment(name, leaf, *remaining - 1), 0) == 0 || errno == ENOENT)
            --*remaining;
        else
            status = fail_errno("cannot unlink %s", path_of_segment(name, path, *remaining - 1));
    }
    close(parent);
    return status;
}
