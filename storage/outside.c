/* outside.c - notices what other programs do to a file that the pool knows. */
#include "storage/outside.h"

#include "base/clock.h"
#include "base/error.h"
#include "storage/descriptors.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Measuring every segment at each growth would be quadratic. A longer file's are measured in turns. */
enum {
    EARLIER_SEGMENTS_MEASURED = 32
};

static struct outside_state *
state_of(const struct storage *self, file_id file)
{
    return &self->files[file].outside;
}

void
outside_trust(struct storage *self, file_id file, const struct file_survey *survey)
{
    struct outside_state *state = state_of(self, file);

    word_store(&state->own_ctime_ns, survey->facts.changed_ns);
    word_store(&state->unnoted_ns, 0);
    word_store(&state->growing_to, 0);
    word_store(&state->changed, false);
}

bool
outside_has_changed(const struct storage *self, file_id file, const struct file_survey *survey)
{
    const struct outside_state *state = state_of(self, file);

    return word_load(&state->changed) || survey->facts.bytes != word_load(&self->files[file].disk_bytes) ||
           outside_is_newer(self, file, survey->facts.changed_ns) ||
           (!word_load(&state->unnoted_ns) && survey->facts.changed_ns < word_load(&state->own_ctime_ns));
}

void
outside_remember_change(struct storage *self, file_id file)
{
    word_store(&state_of(self, file)->changed, true);
}

/* A note raises the second word before it clears the first. */
bool
outside_is_newer(const struct storage *self, file_id file, uint64_t changed_ns)
{
    const struct outside_state *state = state_of(self, file);

    return changed_ns > word_load(&state->unnoted_ns) && changed_ns > word_load(&state->own_ctime_ns);
}

void
outside_note_own_ctime(struct storage *self, file_id file, uint64_t changed_ns)
{
    word_raise(&state_of(self, file)->own_ctime_ns, changed_ns);
}

void
outside_note_own_change(struct storage *self, file_id file, int fd)
{
    AO_t *unnoted = &state_of(self, file)->unnoted_ns;
    AO_t covered = word_load(unnoted);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return;
    outside_note_own_ctime(self, file, path_ctime_ns(&status));
    if (covered)
        word_swap_if(unnoted, covered, 0);
}

/* These are the file systems on which asking has that price. */
bool
outside_may_put_off_notes(struct storage *self, file_id file)
{
    bool is_whole = storage_in_use(self, file) && !(word_load(&self->files[file].format) & PP_SEGMENTED);
    int fd = is_whole ? descriptors_get(self, file, 0, ACCESS_READ) : -1;
    struct statfs found;

    return fd >= 0 && fstatfs(fd, &found) == 0 &&
           (found.f_type == EXT4_SUPER_MAGIC || found.f_type == XFS_SUPER_MAGIC ||
            found.f_type == BTRFS_SUPER_MAGIC || found.f_type == TMPFS_MAGIC);
}

void
outside_put_off_note(struct storage *self, file_id file)
{
    word_raise(&state_of(self, file)->unnoted_ns, clock_since_1970());
}

/* The pages are clean by now, so the file may have been closed, and a later ctime be another program's. */
void
outside_catch_up(struct storage *self, file_id file)
{
    AO_t *unnoted = &state_of(self, file)->unnoted_ns;
    AO_t covered = word_load(unnoted);
    int fd = covered && storage_in_use(self, file) ? descriptors_get(self, file, 0, ACCESS_READ) : -1;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0 || path_ctime_ns(&status) > covered ||
        word_load(unnoted) != covered)
        return;
    outside_note_own_ctime(self, file, path_ctime_ns(&status));
    word_swap_if(unnoted, covered, 0);
}

void
outside_note_lock(struct storage *self, file_id file, bool unmeasured)
{
    word_store(&state_of(self, file)->unmeasured, unmeasured);
}

bool
outside_is_unmeasured(const struct storage *self, file_id file)
{
    return word_load(&state_of(self, file)->unmeasured);
}

uint64_t
outside_longest_own_length(const struct storage *self, file_id file)
{
    return max_u64(word_load(&self->files[file].disk_bytes), word_load(&state_of(self, file)->growing_to));
}

static int
check_length(const struct storage *self, file_id file, uint64_t segment, uint64_t found)
{
    uint64_t least = storage_part_in_segment(self, file, segment, word_load(&self->files[file].disk_bytes));
    uint64_t most = storage_part_in_segment(self, file, segment, outside_longest_own_length(self, file));
    char name[PATH_BYTES];

    if (found >= least && found <= most)
        return 0;
    return fail(ESTALE, "%s was %s from outside the pool: it has %" PRIu64 " bytes, and had %" PRIu64,
                path_of_segment(name, storage_name(self, file), segment),
                found < least ? "cut" : "appended to", found, least);
}

/* A segment that is missing counts as empty. Returns whether it exists, or an error. */
static int
check_by_name(const struct storage *self, file_id file, const char *path, uint64_t segment)
{
    char name[PATH_BYTES];
    struct stat status = {0};
    bool exists = fstatat(self->dir_fd, path_of_segment(name, path, segment), &status, 0) == 0;

    if (!exists && errno != ENOENT)
        return fail_errno("cannot examine %s", name);

    int verdict = check_length(self, file, segment, S_ISREG(status.st_mode) ? (uint64_t) status.st_size : 0);

    return verdict < 0 ? verdict : exists;
}

/* Some of those before `last`, and all after it that the growth would touch, or would make part of the file.
 */
static int
check_other_segments(struct storage *self, file_id file, uint64_t last, uint64_t bytes)
{
    AO_t *turn = &state_of(self, file)->next_to_measure;
    uint64_t end = bytes / storage_segment_bytes(self, file) + 2;
    char path[PATH_BYTES];
    int status = descriptors_find_name(self, file, path);

    for (uint64_t i = 0; status >= 0 && i < min_u64(last, EARLIER_SEGMENTS_MEASURED); i++)
        status = check_by_name(self, file, path, word_add(turn, 1) % last);
    for (uint64_t segment = last + 1; status >= 0 && segment < end; segment++)
        if ((status = check_by_name(self, file, path, segment)) == 0)
            break;
    return status < 0 ? status : 0;
}

int
outside_begin_growth(struct storage *self, file_id file, uint64_t bytes)
{
    const struct file_entry *entry = &self->files[file];
    uint64_t last = (max_u64(word_load(&entry->disk_bytes), 1) - 1) / storage_segment_bytes(self, file);
    int fd = descriptors_get(self, file, last, ACCESS_BUFFERED);

    if (fd < 0)
        return fd;

    off_t found = lseek(fd, 0, SEEK_END);

    if (found < 0)
        return fail_errno("cannot examine %s", storage_name(self, file));

    int status = check_length(self, file, last, (uint64_t) found);

    if (status == 0 && (word_load(&entry->format) & PP_SEGMENTED))
        status = check_other_segments(self, file, last, bytes);
    if (status == 0)
        word_raise(&state_of(self, file)->growing_to, bytes);
    return status;
}

void
outside_end_growth(struct storage *self, file_id file)
{
    word_store(&state_of(self, file)->growing_to, 0);
}

/* lseek() costs a quarter of what fstat() does, and a worker's descriptors carry no tag for it to disturb. */
int
outside_check_write(const struct storage *self, file_id file, int fd, uint64_t end)
{
    off_t length = lseek(fd, 0, SEEK_END);

    if (length < 0 || (uint64_t) length >= end)
        return 0;
    return fail(ESTALE, "%s was cut from outside the pool", storage_name(self, file));
}
