/* sync.c - fsync, and never forgetting that one failed. */
#include "storage/sync.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "base/message.h"
#include "storage/descriptors.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Bits of `unsynced`. Segments share theirs, which at worst syncs one that is clean. */
enum {
    SEGMENT_BITS = 63,
    ERRNO_BITS = 16
};
#define UNSYNCED_NAME ((AO_t) 1 << SEGMENT_BITS)

/* What is being synced: a file as of one generation, or the directories if `file` is NO_FILE. */
struct subject {
    uint64_t generation;
    uint64_t file;
};

static uint32_t
worker_count(const struct storage *self)
{
    return member_launcher_slot(self->member) - self->member->max_backends;
}

int
sync_open_sockets(struct storage *self)
{
    self->witness_sockets = malloc(worker_count(self) * sizeof *self->witness_sockets);
    if (!self->witness_sockets)
        return fail_os(ENOMEM, "cannot start the pool");
    memset(self->witness_sockets, -1, worker_count(self) * sizeof *self->witness_sockets);
    for (uint32_t i = 0; i < worker_count(self); i++)
        if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, self->witness_sockets[i]) != 0)
            return fail_errno("cannot make the workers' sockets");
    return 0;
}

void
sync_close_sockets(struct storage *self)
{
    for (uint32_t i = 0; self->witness_sockets && i < worker_count(self); i++) {
        descriptor_close(&self->witness_sockets[i][0]);
        descriptor_close(&self->witness_sockets[i][1]);
    }
    free(self->witness_sockets);
    self->witness_sockets = NULL;
}

static AO_t
segment_bit(uint64_t segment)
{
    return (AO_t) 1 << segment % SEGMENT_BITS;
}

void
sync_note_change(struct storage *self, file_id file, uint64_t segment, int fd)
{
    struct file_entry *entry = &self->files[file];
    struct stat status;

    word_set(&entry->sync.unsynced, segment_bit(segment));
    if (fd >= 0 && fstat(fd, &status) == 0)
        word_raise(&entry->changed_ns,
                   (uint64_t) status.st_ctim.tv_sec * NS_PER_S + (uint64_t) status.st_ctim.tv_nsec);
}

void
sync_note_name(struct storage *self, file_id file)
{
    word_set(&self->files[file].sync.unsynced, UNSYNCED_NAME);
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

static struct sync_state *
state_of(const struct storage *self, struct subject subject)
{
    return subject.file == NO_FILE ? &self->table->directories : &self->files[subject.file].sync;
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
    AO_t failure = word_load(&state_of(self, subject)->failure);

    return failure >> ERRNO_BITS == subject.generation ? (int) (failure & ((1 << ERRNO_BITS) - 1)) : 0;
}

static void
record_failure(struct storage *self, struct subject subject, int error)
{
    word_swap_if(&self->table->sync_failure, 0, (AO_t) error);
    word_publish(&state_of(self, subject)->failure, subject.generation << ERRNO_BITS | (AO_t) error);
    member_log(self->member, "fsync of %s failed: %s; it cannot be synced until the pool restarts",
               subject_name(self, subject), strerror(error));
}

bool
sync_has_failed(const struct storage *self, file_id file)
{
    return earlier_failure(self, subject_of(self, file)) != 0;
}

/* A bit moves to `syncing` before it leaves `unsynced`, so this order of loads cannot miss it. */
bool
sync_is_owed(const struct storage *self, file_id file)
{
    const struct sync_state *state = &self->files[file].sync;

    return word_load(&state->unsynced) || word_load(&state->syncing) || sync_has_failed(self, file);
}

int
sync_check_pool(const struct storage *self)
{
    int error = (int) word_load(&self->table->sync_failure);

    return error ? fail_os(error,
                           "an earlier fsync failed, so data may be lost (see the log); restart the pool")
                 : 0;
}

static const int *
sockets_of(const struct storage *self, uint32_t slot)
{
    return self->witness_sockets[slot - self->member->max_backends];
}

static void
dismiss_witness(const struct storage *self, uint32_t slot)
{
    char ignored;

    recv(sockets_of(self, slot)[1], &ignored, sizeof ignored, 0);
}

/* Under the subject's lock. */
static int
sync_before_witness(struct storage *self, struct subject subject, int fd)
{
    const char *name = subject_name(self, subject);
    int witness = descriptor_reopen(fd, O_RDONLY);
    int status = 0;

    if (witness < 0 ||
        message_send(sockets_of(self, self->member->slot)[0], &subject, sizeof subject, &witness, 1) < 0)
        status = fail_errno("cannot prepare to sync %s", name);
    descriptor_close(&witness);
    if (status < 0)
        return status;

    uint64_t start = clock_now();

    /* Some file systems cannot sync a directory, and have no need to. */
    if (subject.file == NO_FILE ? fsync(fd) != 0 && errno != EINVAL : fdatasync(fd) != 0) {
        status = fail_errno("cannot sync %s", name);
        record_failure(self, subject, -status);
    }
    dismiss_witness(self, self->member->slot);
    member_count(self->member, COUNT_SYNCS, 1);
    member_count(self->member, COUNT_SYNC_NS, clock_now() - start);
    return status;
}

static wait_key
key_of(struct subject subject)
{
    return wait_key_of(WAIT_SYNC_LOCK, (uint32_t) subject.file);
}

static int
begin(struct storage *self, struct subject subject)
{
    struct lwlock *lock = &state_of(self, subject)->lock;
    int status = lwlock_own(self->member, lock, key_of(subject), NO_DEADLINE);
    int error = status == 0 ? earlier_failure(self, subject) : 0;

    if (!error)
        return status;
    lwlock_disown(self->member, lock, key_of(subject));
    return fail_os(error, "an earlier fsync of %s failed, so data may be lost; restart the pool",
                   subject_name(self, subject));
}

int
sync_directories(struct storage *self, const char *path)
{
    struct subject subject = subject_of(self, NO_FILE);
    char rest[PATH_BYTES];
    const char *leaf = NULL;
    int status = begin(self, subject);

    if (status < 0)
        return status;
    path_of_segment(rest, path, 0);
    while (status == 0 && leaf != rest) {
        int fd = path_open_parent(self->dir_fd, rest, &leaf);

        status = fd < 0 ? fd : sync_before_witness(self, subject, fd);
        descriptor_close(&fd);
        if (leaf != rest)
            rest[leaf - rest - 1] = '\0';
    }
    lwlock_disown(self->member, &state_of(self, subject)->lock, key_of(subject));
    return status;
}

static int
sync_parts(struct storage *self, struct subject subject, AO_t parts)
{
    file_id file = (file_id) subject.file;
    int status = 0;

    for (uint64_t segment = 0; status == 0 && segment < word_load(&self->files[file].segments); segment++) {
        if (parts & segment_bit(segment)) {
            int fd = descriptors_get(self, file, segment, ACCESS_BUFFERED);

            /* The entry may be another file's by now, whose failure would be put down to this one. */
            if (word_load(&self->files[file].generation) != subject.generation) {
                descriptors_close_file(self, file);
                return 0;
            }
            status = fd < 0 ? fd : sync_before_witness(self, subject, fd);
        }
    }
    if (status < 0 || !(parts & UNSYNCED_NAME))
        return status;
    status = sync_directories(self, storage_name(self, file));
    /* Its name can never be made safe, so it must not look as if another try might help. */
    if (status < 0 && sync_has_failed(self, NO_FILE))
        record_failure(self, subject, -status);
    return status;
}

int
sync_file(struct storage *self, file_id file, bool thorough)
{
    struct file_entry *entry = &self->files[file];
    struct sync_state *state = &entry->sync;
    struct subject subject = subject_of(self, file);

    if (!(subject.generation & 1))
        return 0;
    /* We may be here for long, and a descriptor that went stale meanwhile would keep its file locked. */
    descriptors_close_others(self, file);

    int status = begin(self, subject);

    if (status < 0)
        return status;

    AO_t parts = word_load(&state->unsynced);
    bool inherited = (thorough || parts) && word_load(&entry->never_synced);

    word_set(&state->syncing, inherited ? ~(AO_t) 0 : parts);
    word_clear(&state->unsynced, parts);
    status = sync_parts(self, subject, word_load(&state->syncing));
    if (word_load(&entry->generation) != subject.generation) {
        status = 0; /* unlinked meanwhile */
    } else if (status == 0) {
        word_store(&state->syncing, 0);
        if (inherited)
            word_store(&entry->never_synced, false);
    }
    lwlock_disown(self->member, &state->lock, key_of(subject));
    return status;
}

/*
 * Waiting on a range that holds no page returns at once, with any error that is due to this descriptor. But
 * overlayfs keeps that error in the file beneath, which only a real sync reaches.
 */
static int
ask(int witness)
{
    if (sync_file_range(witness, (off_t) LARGEST_FILE_BYTES, 1, SYNC_FILE_RANGE_WAIT_BEFORE) != 0)
        return errno;
    return path_is_on_overlay(witness) && fsync(witness) != 0 ? errno : 0;
}

void
sync_reclaim(struct storage *self, uint32_t slot)
{
    AO_t *asking = &self->table->asking_witness[slot - self->member->max_backends];
    struct subject subject = {.file = UINT64_MAX};
    int fds[MESSAGE_FDS];

    message_receive(sockets_of(self, slot)[1], &subject, sizeof subject, fds, MSG_PEEK);
    if (subject.file != UINT64_MAX) {
        /* A witness speaks once. If it cannot be asked, or its last asker died too, assume the worst. */
        bool mute = fds[0] < 0 || word_load(asking);

        word_publish(asking, true);

        int error = mute ? EIO : ask(fds[0]);

        if (error)
            record_failure(self, subject, error);
        descriptor_close(&fds[0]);
        dismiss_witness(self, slot);
    }
    word_publish(asking, false);
    lwlock_reclaim(&self->table->directories.lock, slot);
    for (file_id file = 0; file < storage_entries_used(self); file++)
        lwlock_reclaim(&self->files[file].sync.lock, slot);
}
