/* limits.c - how long a file may become. */
#include "storage/limits.h"

#include "base/error.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Each new segment is a file to make and two syncs, and the pool cannot stop until all are there. */
enum {
    MOST_NEW_SEGMENTS = 100000
};

static bool
can_seek(int fd, uint64_t offset)
{
    return lseek(fd, (off_t) offset, SEEK_SET) >= 0 || errno != EINVAL;
}

/* No call tells the limit, but lseek() refuses to go past it. The last file's is usually this one's too. */
void
limits_ask_file_system(struct storage *self, file_id file, int fd)
{
    uint64_t low = self->last_file_system_limit;
    uint64_t high = LARGEST_FILE_BYTES;

    if (low < high && !can_seek(fd, low + 1))
        high = low;
    if (!can_seek(fd, low))
        low = 0;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;

        if (can_seek(fd, middle))
            low = middle;
        else
            high = middle - 1;
    }
    self->last_file_system_limit = low;
    word_store(&self->files[file].file_system_limit, low);
}

/* A segment's number has to fit in its name. */
static uint64_t
most_segments(const char *path)
{
    const char *slash = strrchr(path, '/');
    uint64_t most = 1;

    for (size_t length = strlen(slash ? slash + 1 : path) + 1; length < NAME_MAX && most < MOST_SEGMENTS;
         length++)
        most *= 10;
    return min_u64(most, MOST_SEGMENTS);
}

void
limits_update(struct storage *self, file_id file)
{
    struct file_entry *entry = &self->files[file];
    uint64_t segment_bytes = storage_segment_bytes(self, file);
    struct rlimit size = {.rlim_cur = RLIM_INFINITY};

    getrlimit(RLIMIT_FSIZE, &size);

    uint64_t limit = min_u64(word_load(&entry->file_system_limit), size.rlim_cur);

    /* A second segment is possible only if the first can be full. */
    if ((word_load(&entry->format) & PP_SEGMENTED) && segment_bytes <= limit)
        limit = segment_bytes *
                min_u64(most_segments(storage_name(self, file)), LARGEST_FILE_BYTES / segment_bytes);
    word_store(&entry->limit, limit);
}

int
limits_check(const struct storage *self, file_id file, uint64_t bytes)
{
    const struct file_entry *entry = &self->files[file];
    uint64_t size = word_load(&entry->bytes);

    if (bytes > word_load(&entry->limit))
        return fail_os(EFBIG,
                       "%s cannot be written past byte %" PRIu64
                       ", the limit of its file system or of `ulimit -f`",
                       storage_name(self, file), word_load(&entry->limit));
    if (bytes <= size || !(word_load(&entry->format) & PP_SEGMENTED))
        return 0;

    uint64_t segment_bytes = storage_segment_bytes(self, file);
    uint64_t step = min_u64(word_load(&entry->file_system_limit) / segment_bytes, MOST_NEW_SEGMENTS);

    /* From the length on disk, or many writes that each go a little further would add up without limit. */
    if ((bytes - min_u64(bytes, word_load(&entry->disk_bytes))) / segment_bytes > step)
        return fail_os(EFBIG, "%s cannot grow by more than %" PRIu64 " segments at once",
                       storage_name(self, file), step);
    return 0;
}
