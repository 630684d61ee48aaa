/* measure.c - measures a file on disk. */
#include "storage/measure.h"

#include "base/error.h"
#include "storage/descriptors.h"

#include <dirent.h>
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
measure_segment(const struct storage *self, const char *path, uint64_t segment_bytes,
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
measure_path(const struct storage *self, const char *path, unsigned format, struct file_survey *survey)
{
    uint64_t segment_bytes = storage_segment_pages_for(self, format) * self->page_bytes;
    char name[PATH_BYTES];
    uint64_t highest;
    int status;

    *survey = (struct file_survey){0};
    do
        status = measure_segment(self, path, segment_bytes, survey);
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
measure_entry(const struct storage *self, file_id file, struct file_survey *survey)
{
    const struct file_entry *entry = &self->files[file];
    char path[PATH_BYTES];
    int status;

    do {
        status = descriptors_find_name(self, file, path);
        if (status < 0)
            return status;
        status = measure_path(self, path, (unsigned) word_load(&entry->format), survey);
    } while (status == -ENOENT ||
             (status == 0 && !identity_equal(&survey->facts.identity, &entry->identity)));
    return status;
}
