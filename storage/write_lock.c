/* write_lock.c - keeps two pools from writing one file. */
#include "storage/write_lock.h"

#include "base/error.h"
#include "base/message.h"
#include "storage/descriptors.h"
#include "storage/keeper.h"
#include "storage/limits.h"
#include "storage/outside.h"
#include "storage/stall.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    LAUNCHER_END,
    WORKER_END
};
enum {
    LAUNCHER_PATIENCE_MS = 1000
};

/* To the launcher. With a descriptor it means "keep this". Without, "let go", which is answered. */
struct lock_message {
    uint64_t generation;
    file_id file;
    uint16_t sender;
    uint16_t on_overlay;
};

int
write_locks_init(struct storage *self)
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, self->lock_sockets) != 0)
        return fail_errno("cannot make the workers' sockets");
    self->keeper = keeper_create(self->member->settings.max_files);
    return self->keeper ? 0 : fail_os(ENOMEM, "cannot start the pool");
}

int
write_locks_socket(const struct storage *self)
{
    return self->lock_sockets[LAUNCHER_END];
}

/* A worker that kept the launcher's end would keep every lock that is on its way there, should that die. */
void
write_locks_join(struct storage *self)
{
    descriptor_close(&self->lock_sockets[LAUNCHER_END]);
    if (self->member->slot == member_file_worker_slot(self->member))
        return;
    keeper_destroy(self->keeper);
    self->keeper = NULL;
}

void
write_locks_free(struct storage *self)
{
    keeper_destroy(self->keeper);
    self->keeper = NULL;
    descriptor_close(&self->lock_sockets[LAUNCHER_END]);
    descriptor_close(&self->lock_sockets[WORKER_END]);
}

static uint64_t
generation_of(const struct storage *self, file_id file)
{
    return word_load(&self->files[file].generation);
}

static AO_t *
answers_to(const struct storage *self, uint32_t slot)
{
    return &self->table->lock_answers[slot - self->member->max_backends];
}

/* A lock that the file worker took again while a deputy was retiring the entry comes too late to be kept. */
static void
serve_message(struct storage *self, const struct lock_message *message, int fd)
{
    if (fd < 0) {
        keeper_let_go(self->keeper, message->file);
        word_add(answers_to(self, message->sender), 1);
        wake_slot(self->member, message->sender, wait_key_of(WAIT_LAUNCHER, 0));
    } else if (message->generation == generation_of(self, message->file) &&
               !keeper_keep(self->keeper, message->file, message->generation, fd, message->on_overlay)) {
        member_log(self->member, "the launcher has no room to keep the lock on %s",
                   storage_name(self, message->file));
    }
}

void
write_locks_serve(struct storage *self)
{
    struct lock_message message;
    int fds[MESSAGE_FDS];

    while (message_receive(self->lock_sockets[LAUNCHER_END], &message, sizeof message, fds, 0) ==
           sizeof message) {
        serve_message(self, &message, fds[0]);
        descriptor_close(&fds[0]);
    }
}

void
write_locks_reclaim(struct storage *self)
{
    for (file_id file = 0; self->keeper && file < storage_entries_used(self); file++)
        if (keeper_generation(self->keeper, file) != generation_of(self, file))
            keeper_let_go(self->keeper, file);
    word_add(&self->table->lock_changes, 1);
}

static int
tell_launcher(const struct storage *self, file_id file, uint64_t generation, int fd, bool on_overlay)
{
    struct lock_message message = {generation, file, (uint16_t) self->member->slot, on_overlay};

    if (member_launcher_lives(self->member))
        poll(&(struct pollfd){.fd = self->lock_sockets[WORKER_END], .events = POLLOUT}, 1,
             LAUNCHER_PATIENCE_MS);
    if (message_send(self->lock_sockets[WORKER_END], &message, sizeof message, &fd, fd >= 0) < 0)
        return fail(ENOLCK, "cannot pass the lock on %s to the launcher", storage_name(self, file));
    return 0;
}

static void
have_launcher_let_go(const struct storage *self, file_id file)
{
    const struct member *member = self->member;
    AO_t answers = word_load(answers_to(self, member->slot));
    struct waiter waiter =
        wait_begin(member, wait_key_of(WAIT_LAUNCHER, 0), clock_after_ms(LAUNCHER_PATIENCE_MS));
    int status = tell_launcher(self, file, 0, -1, false);

    while (status == 0 && member_launcher_lives(member) &&
           word_load(answers_to(self, member->slot)) == answers)
        status = wait_step(&waiter, NULL, 0);
    wait_end(&waiter);
}

static void
tell_file_worker(struct storage *self)
{
    if (self->member->slot == member_file_worker_slot(self->member))
        return;
    word_add(&self->table->lock_changes, 1);
    wake_slot(self->member, member_file_worker_slot(self->member), wait_key_of(WAIT_WORK, 0));
}

/* The launcher goes first. Whoever is last to let go of a deleted file waits while its blocks are freed. */
void
write_lock_drop(struct storage *self, file_id file)
{
    if (word_load(&self->files[file].write_lock) == WRITE_LOCK_NONE)
        return;
    have_launcher_let_go(self, file);
    if (self->keeper)
        keeper_let_go(self->keeper, file);
    word_store(&self->files[file].write_lock, WRITE_LOCK_NONE);
    tell_file_worker(self);
}

static int
lock(struct storage *self, file_id file, int fd, bool first)
{
    if ((!first || flock(fd, LOCK_EX | LOCK_NB) == 0) && flock(fd, LOCK_SH | LOCK_NB) == 0)
        return 0;
    descriptors_recall_stale(self); /* it may be one of our own, from when the file had another entry */
    return fail(ENOLCK, "%s is being written by another pool, or is locked by another program",
                storage_name(self, file));
}

static int
hand_to_keepers(struct storage *self, file_id file, uint64_t generation, int fd)
{
    bool on_overlay = path_is_on_overlay(fd);

    if (self->keeper && !keeper_keep(self->keeper, file, generation, fd, on_overlay))
        return fail(EMFILE,
                    "cannot open %s for writing: the pool has no mapping or descriptor left to hold its lock "
                    "with; raise vm.max_map_count or `ulimit -Hn`, and restart it",
                    storage_name(self, file));
    return tell_launcher(self, file, generation, fd, on_overlay);
}

int
write_lock_take(struct storage *self, file_id file)
{
    struct file_entry *entry = &self->files[file];

    if (word_load(&entry->write_lock) == WRITE_LOCK_HELD)
        return 0;
    write_lock_drop(self, file); /* what a dead worker had offered would stand in our way */
    descriptors_close_stale(self);

    int fd = descriptors_open(self, file, 0, O_RDWR);
    int status = fd < 0 ? fd : lock(self, file, fd, true);

    if (status == 0) {
        limits_ask_file_system(self, file, fd);
        word_store(&entry->write_lock, WRITE_LOCK_OFFERED);
        status = hand_to_keepers(self, file, generation_of(self, file), fd);
    }
    descriptor_close(&fd);
    if (status < 0) {
        write_lock_drop(self, file);
        return status;
    }
    outside_note_lock(self, file, true);
    word_store(&entry->never_synced, true);
    word_store(&entry->write_lock, WRITE_LOCK_HELD);
    tell_file_worker(self);
    return 0;
}

static void
take_again(struct storage *self, file_id file, uint64_t generation)
{
    stall_turn_to(self, file);

    int fd = descriptors_open(self, file, 0, O_RDWR);
    int status = fd < 0 ? fd : lock(self, file, fd, false);

    /* Otherwise a deputy has given the entry to another file, and that is the one which we have opened. */
    if (generation_of(self, file) == generation &&
        (status < 0 || hand_to_keepers(self, file, generation, fd) < 0))
        member_log(self->member, "cannot lock a file again: %s", error_message());
    descriptor_close(&fd);
}

bool
write_locks_are_behind(const struct storage *self)
{
    return word_load(&self->table->lock_changes) != self->lock_changes_seen;
}

void
write_locks_catch_up(struct storage *self)
{
    self->lock_changes_seen = word_load(&self->table->lock_changes);
    for (file_id file = 0; file < storage_entries_used(self); file++) {
        uint64_t generation = generation_of(self, file);
        bool held = (generation & 1) && word_load(&self->files[file].write_lock) == WRITE_LOCK_HELD;

        if (!held || keeper_generation(self->keeper, file) != generation)
            keeper_let_go(self->keeper, file);
        if (held && !keeper_generation(self->keeper, file))
            take_again(self, file, generation);
    }
}

bool
write_lock_file_is_deleted(const struct storage *self, file_id file)
{
    return self->keeper && keeper_generation(self->keeper, file) == generation_of(self, file) &&
           keeper_file_is_deleted(self->keeper, file);
}
