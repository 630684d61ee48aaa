/* sync.c - fsync, and never forgetting that one failed. */
#include "storage/sync.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "storage/descriptors.h"
#include "storage/witness.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    NAME_STRIPE = SYNC_STRIPES,
    ERRNO_BITS = 16,
    FIRST_DIRECTORY_LOCK = 1 << 30 /* a lock's id is this plus its index, or else a file's number */
};

/*
 * A stripe's word is the range in which its changed segments lie: the first above the end, or 0 for none.
 * That is exact for a file that grows, and for a few segments anywhere. At worst it syncs some that are
 * clean.
 */
#define WHOLE_RANGE ((AO_t) MOST_SEGMENTS)

static AO_t
range_union(AO_t a, AO_t b)
{
    return !a || !b ? a | b : min_u64(a >> 32, b >> 32) << 32 | max_u64((uint32_t) a, (uint32_t) b);
}

/* Always a swap, even if it changes nothing: a syncer that empties the word has then seen our write end. */
static void
range_widen(AO_t *word, AO_t range)
{
    AO_t before;

    do
        before = word_load(word);
    while (!word_swap_if(word, before, range_union(before, range)));
}

void
sync_note_change(struct storage *self, file_id file, uint64_t segment)
{
    range_widen(&self->files[file].sync.unsynced[segment % SYNC_STRIPES], segment << 32 | (segment + 1));
}

void
sync_note_name(struct storage *self, file_id file)
{
    range_widen(&self->files[file].sync.unsynced[NAME_STRIPE], WHOLE_RANGE);
}

static void
empty(AO_t stripes[SYNC_STRIPES + 1])
{
    for (int stripe = 0; stripe <= NAME_STRIPE; stripe++)
        word_store(&stripes[stripe], 0);
}

static bool
is_empty(const AO_t stripes[SYNC_STRIPES + 1])
{
    for (int stripe = 0; stripe <= NAME_STRIPE; stripe++)
        if (word_load(&stripes[stripe]))
            return false;
    return true;
}

void
sync_forget(struct storage *self, file_id file)
{
    empty(self->files[file].sync.unsynced);
    empty(self->files[file].sync.syncing);
}

/* Without the flags that wait, this takes no error away from the fsync. */
void
sync_begin_early(struct storage *self, file_id file, pp_block first, pp_block last)
{
    uint64_t blocks = min_u64(last - first + 1, storage_blocks_in_segment(self, file, first));
    struct place place;

    if (descriptors_locate(self, file, first, ACCESS_READ, &place) == 0)
        sync_file_range(place.fd, (off_t) place.offset, (off_t) (blocks * self->page_bytes),
                        SYNC_FILE_RANGE_WRITE);
}

static AO_t *
failure_of(const struct storage *self, struct subject subject)
{
    return subject.file == NO_FILE ? &self->table->directory_failure
                                   : &self->files[subject.file].sync.failure;
}

static struct subject
subject_of(const struct storage *self, file_id file)
{
    return (struct subject){file == NO_FILE ? 0 : word_load(&self->files[file].generation), file};
}

static const char *
subject_name(const struct storage *self, struct subject subject)
{
    return subject.file == NO_FILE ? "a directory" : storage_name(self, (file_id) subject.file);
}

static int
earlier_failure(const struct storage *self, struct subject subject)
{
    AO_t failure = word_load(failure_of(self, subject));

    return failure >> ERRNO_BITS == subject.generation ? (int) (failure & ((1 << ERRNO_BITS) - 1)) : 0;
}

static void
record_failure(struct storage *self, struct subject subject, int error)
{
    word_swap_if(&self->table->sync_failure, 0, (AO_t) error);
    word_publish(failure_of(self, subject), subject.generation << ERRNO_BITS | (AO_t) error);
    member_log(self->member, "fsync of %s failed: %s; it cannot be synced until the pool restarts",
               subject_name(self, subject), strerror(error));
}

bool
sync_has_failed(const struct storage *self, file_id file)
{
    return earlier_failure(self, subject_of(self, file)) != 0;
}

/* A range moves to `syncing` before it leaves `unsynced`, so this order of loads cannot miss it. */
bool
sync_is_owed(const struct storage *self, file_id file)
{
    const struct sync_state *state = &self->files[file].sync;

    return !is_empty(state->unsynced) || !is_empty(state->syncing) || sync_has_failed(self, file);
}

int
sync_check_pool(const struct storage *self)
{
    int error = (int) word_load(&self->table->sync_failure);

    return error ? fail_os(error,
                           "an earlier fsync failed, so data may be lost (see the log); restart the pool")
                 : 0;
}

/* Under the subject's lock. Closes `witness`, which may be a negative errno. */
static int
sync_before_witness(struct storage *self, struct subject subject, int fd, int witness)
{
    int status = witness < 0 ? witness : witness_post(self, subject, witness);

    descriptor_close(&witness);
    if (status < 0)
        return fail_os(-status, "cannot prepare to sync %s", subject_name(self, subject));

    uint64_t start = clock_now();
    int error = witness_sync_descriptor(fd, subject.file == NO_FILE);

    if (error && !witness_is_refusal(error))
        record_failure(self, subject, error);
    witness_dismiss(self, self->member->slot);
    member_count(self->member, COUNT_SYNCS, 1);
    member_count(self->member, COUNT_SYNC_NS, clock_now() - start);
    return error ? fail_os(error, "cannot sync %s", subject_name(self, subject)) : 0;
}

struct lwlock *
sync_lock_of(const struct storage *self, uint32_t id)
{
    return id >= FIRST_DIRECTORY_LOCK ? &self->table->directory_locks[id - FIRST_DIRECTORY_LOCK]
                                      : &self->files[id].sync.lock;
}

static void
unlock(struct storage *self, uint32_t id)
{
    lwlock_disown(self->member, sync_lock_of(self, id), wait_key_of(WAIT_SYNC_LOCK, id));
}

static int
lock(struct storage *self, struct subject subject, uint32_t id)
{
    int status =
        lwlock_own(self->member, sync_lock_of(self, id), wait_key_of(WAIT_SYNC_LOCK, id), NO_DEADLINE);
    int error = status == 0 ? earlier_failure(self, subject) : 0;

    if (!error)
        return status;
    unlock(self, id);
    return fail_os(error, "an earlier fsync of %s failed, so data may be lost; restart the pool",
                   subject_name(self, subject));
}

/* Directories have many locks, chosen by inode, so that one whose sync hangs does not hold up the rest. */
static int
sync_directory(struct storage *self, int fd)
{
    struct subject subject = subject_of(self, NO_FILE);
    struct stat found;

    if (fstat(fd, &found) != 0)
        return fail_errno("cannot prepare to sync a directory");

    uint64_t hash = identity_hash(&(struct file_identity){found.st_dev, found.st_ino, 0});
    uint32_t id = FIRST_DIRECTORY_LOCK + (uint32_t) (hash % DIRECTORY_LOCKS);
    int status = lock(self, subject, id);

    if (status < 0)
        return status;
    status = sync_before_witness(self, subject, fd, path_open(fd, ".", O_RDONLY | O_DIRECTORY));
    unlock(self, id);
    return status;
}

int
sync_directories(struct storage *self, const char *path)
{
    char rest[PATH_BYTES];
    const char *leaf = NULL;
    int status = 0;

    path_of_segment(rest, path, 0);
    while (status == 0 && leaf != rest) {
        int fd = path_open_parent(self->dir_fd, rest, &leaf);

        status = fd < 0 ? fd : sync_directory(self, fd);
        descriptor_close(&fd);
        if (leaf != rest)
            rest[leaf - rest - 1] = '\0';
    }
    return status;
}

static bool
is_current(const struct storage *self, struct subject subject)
{
    return word_load(&self->files[subject.file].generation) == subject.generation;
}

static int
sync_segment(struct storage *self, struct subject subject, uint64_t segment)
{
    file_id file = (file_id) subject.file;
    int fd = descriptors_get(self, file, segment, ACCESS_BUFFERED);

    /* The entry may be another file's by now, whose failure would be put down to this one. */
    if (!is_current(self, subject)) {
        descriptors_close_file(self, file);
        return -ESTALE;
    }
    if (fd < 0)
        return fd;

    /* By name only without /proc: the file may have been moved since we opened it. */
    int witness = descriptor_reopen(fd, O_RDONLY);

    if (witness < 0)
        witness = errno == ENOENT ? descriptors_open(self, file, segment, O_RDONLY) : error_from_errno();
    return sync_before_witness(self, subject, fd, witness);
}

static int
sync_stripes(struct storage *self, struct subject subject, const AO_t *stripes)
{
    file_id file = (file_id) subject.file;
    int status = 0;

    for (uint64_t stripe = 0; status == 0 && stripe < SYNC_STRIPES; stripe++) {
        AO_t range = word_load(&stripes[stripe]);
        uint64_t end = min_u64((uint32_t) range, word_load(&self->files[file].segments));

        for (uint64_t segment = max_u64(range >> 32, stripe); status == 0 && segment < end;
             segment += SYNC_STRIPES)
            status = sync_segment(self, subject, segment);
    }
    if (status < 0 || !word_load(&stripes[NAME_STRIPE]))
        return status;
    status = sync_directories(self, storage_name(self, file));
    /* Its name can never be made safe, so it must not look as if another try might help. */
    if (status < 0 && sync_has_failed(self, NO_FILE))
        record_failure(self, subject, -status);
    return status;
}

static void
take_unsynced(struct sync_state *state, bool everything)
{
    for (int stripe = 0; stripe <= NAME_STRIPE; stripe++) {
        if (everything)
            word_store(&state->syncing[stripe], WHOLE_RANGE);
        for (AO_t range; (range = word_load(&state->unsynced[stripe]));) {
            range_widen(&state->syncing[stripe], range);
            if (word_swap_if(&state->unsynced[stripe], range, 0))
                break;
        }
    }
}

int
sync_file(struct storage *self, file_id file, bool thorough)
{
    struct file_entry *entry = &self->files[file];
    struct subject subject = subject_of(self, file);

    if (!(subject.generation & 1))
        return 0;
    /* We may be here for long, and a descriptor that went stale meanwhile would keep its file locked. */
    descriptors_close_others(self, file);

    int status = lock(self, subject, file);

    if (status < 0)
        return status;

    bool inherited = (thorough || !is_empty(entry->sync.unsynced)) && word_load(&entry->never_synced);

    take_unsynced(&entry->sync, inherited);
    status = sync_stripes(self, subject, entry->sync.syncing);
    if (!is_current(self, subject)) {
        status = 0; /* unlinked meanwhile */
    } else if (status == 0) {
        empty(entry->sync.syncing);
        if (inherited)
            word_store(&entry->never_synced, false);
    }
    unlock(self, file);
    return status;
}

/* With no witness to be had, a lock that the dead worker held is all that we know: assume the worst. */
static void
reclaim_lock(struct storage *self, uint32_t slot, uint32_t id, bool unwitnessed)
{
    if (unwitnessed && lwlock_owner(sync_lock_of(self, id)) == slot + 1)
        record_failure(self, subject_of(self, id >= FIRST_DIRECTORY_LOCK ? NO_FILE : id), EIO);
    lwlock_reclaim(sync_lock_of(self, id), slot);
}

void
sync_reclaim(struct storage *self, uint32_t slot)
{
    struct subject subject;
    int error = witness_ask(self, slot, &subject);
    bool unwitnessed = !witness_can_be_asked(self, slot);

    if (error)
        record_failure(self, subject, error);
    witness_close_case(self, slot);
    for (uint32_t i = 0; i < DIRECTORY_LOCKS; i++)
        reclaim_lock(self, slot, FIRST_DIRECTORY_LOCK + i, unwitnessed);
    for (file_id file = 0; file < storage_entries_used(self); file++)
        reclaim_lock(self, slot, file, unwitnessed);
}
