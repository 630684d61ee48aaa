/* witness.c - learns how a dead worker's fsync ended. */
#include "storage/witness.h"

#include "base/error.h"
#include "base/message.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    SENDING_END,
    RECEIVING_END
};

static int *
sockets_of(const struct storage *self, uint32_t slot)
{
    return self->witness_sockets[slot - self->member->max_backends];
}

bool
witness_can_be_asked(const struct storage *self, uint32_t slot)
{
    return sockets_of(self, slot)[RECEIVING_END] >= 0;
}

/*
 * The heir was forked before the sockets of a deputy or an added worker were made, and may have to ask its
 * witness. The launcher never syncs, so its own sockets serve as a shelf, where the receiving end of each
 * pair waits for that.
 */
static void
shelve(const struct storage *self, uint32_t slot)
{
    message_send(sockets_of(self, member_launcher_slot(self->member))[SENDING_END], &slot, sizeof slot,
                 &sockets_of(self, slot)[RECEIVING_END], 1);
}

/* Each goes back on the shelf, for the next heir. */
static void
copy_from_shelf(const struct storage *self)
{
    int shelf = sockets_of(self, member_launcher_slot(self->member))[RECEIVING_END];
    int fds[MESSAGE_FDS];
    uint32_t slot;

    for (int i = 0; i < MAX_OWN_SLOTS && message_receive(shelf, &slot, sizeof slot, fds, 0) == sizeof slot;
         i++) {
        if (witness_can_be_asked(self, slot))
            descriptor_close(&fds[0]);
        else
            sockets_of(self, slot)[RECEIVING_END] = fds[0];
        shelve(self, slot);
    }
}

int
witness_open_sockets_of(struct storage *self, uint32_t slot)
{
    if (witness_can_be_asked(self, slot))
        return 0;
    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, sockets_of(self, slot)) != 0)
        return fail_errno("cannot make the workers' sockets");
    if (slot > member_launcher_slot(self->member))
        shelve(self, slot);
    return 0;
}

int
witness_open_sockets(struct storage *self)
{
    const struct member *member = self->member;
    int status = 0;

    self->witness_sockets = malloc(MAX_OWN_SLOTS * sizeof *self->witness_sockets);
    if (!self->witness_sockets)
        return fail_os(ENOMEM, "cannot start the pool");
    memset(self->witness_sockets, -1, MAX_OWN_SLOTS * sizeof *self->witness_sockets);
    for (uint32_t slot = member->max_backends; status == 0 && slot <= member_launcher_slot(member); slot++)
        status = witness_open_sockets_of(self, slot);
    return status;
}

void
witness_close_sockets(struct storage *self)
{
    for (uint32_t i = 0; self->witness_sockets && i < MAX_OWN_SLOTS; i++) {
        descriptor_close(&self->witness_sockets[i][SENDING_END]);
        descriptor_close(&self->witness_sockets[i][RECEIVING_END]);
    }
    free(self->witness_sockets);
    self->witness_sockets = NULL;
}

int
witness_post(const struct storage *self, struct subject subject, int fd)
{
    int socket = sockets_of(self, self->member->slot)[SENDING_END];

    return message_send(socket, &subject, sizeof subject, &fd, 1) < 0 ? error_from_errno() : 0;
}

void
witness_dismiss(const struct storage *self, uint32_t slot)
{
    char ignored;

    recv(sockets_of(self, slot)[RECEIVING_END], &ignored, sizeof ignored, 0);
}

bool
witness_is_refusal(int error)
{
    return error == ENOSYS || error == EPERM;
}

/* Some file systems cannot sync a directory, and have no need to. */
int
witness_sync_descriptor(int fd, bool directory)
{
    int result = directory ? fsync(fd) : fdatasync(fd);

    if (result != 0 && witness_is_refusal(errno))
        result = directory ? fdatasync(fd) : fsync(fd);
    return result == 0 || (directory && errno == EINVAL) ? 0 : errno;
}

/*
 * Waiting on a range that holds no page returns at once, with any error that is due to this descriptor. Only
 * a real sync will do on overlayfs, which keeps that error in the file beneath, and where the call is
 * refused.
 */
static int
question(int witness, bool directory)
{
    int error =
        sync_file_range(witness, (off_t) LARGEST_FILE_BYTES, 1, SYNC_FILE_RANGE_WAIT_BEFORE) == 0 ? 0 : errno;

    if (error ? !witness_is_refusal(error) : !path_is_on_overlay(witness))
        return error;
    error = witness_sync_descriptor(witness, directory);
    return witness_is_refusal(error) ? 0 : error;
}

static AO_t *
asking_of(const struct storage *self, uint32_t slot)
{
    return &self->table->asking_witness[slot - self->member->max_backends];
}

int
witness_ask(const struct storage *self, uint32_t slot, struct subject *subject)
{
    int fds[MESSAGE_FDS];

    if (!witness_can_be_asked(self, slot))
        copy_from_shelf(self);
    subject->file = UINT64_MAX;
    message_receive(sockets_of(self, slot)[RECEIVING_END], subject, sizeof *subject, fds, MSG_PEEK);
    if (subject->file == UINT64_MAX)
        return 0;

    /* A witness speaks once. If it cannot be asked, or its last asker died too, assume the worst. */
    bool mute = fds[0] < 0 || word_load(asking_of(self, slot));

    word_publish(asking_of(self, slot), true);

    int error = mute ? EIO : question(fds[0], subject->file == NO_FILE);

    descriptor_close(&fds[0]);
    return error;
}

void
witness_close_case(const struct storage *self, uint32_t slot)
{
    witness_dismiss(self, slot);
    word_publish(asking_of(self, slot), false);
}
