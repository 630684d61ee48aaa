/* protocol.c - the client's side of the launcher's socket. */
#include "proc/protocol.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int
protocol_directory(const char **dir)
{
    if (!*dir)
        *dir = getenv("PINPOOL_DIR");
    return *dir && **dir ? 0 : fail(EINVAL, "no directory is given for the pool, and PINPOOL_DIR is not set");
}

struct sockaddr_un
protocol_address(int dir_fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    (void) snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" SOCKET_NAME, dir_fd);
    return address;
}

int
protocol_connect(int dir_fd)
{
    struct sockaddr_un address = protocol_address(dir_fd);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (fd >= 0 && TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *) &address, sizeof address)) == 0)
        return fd;

    int status = error_from_errno();

    descriptor_close(&fd);
    return status;
}

static int
fail_unreachable(int status, const char *dir)
{
    if (status == -ENOENT || status == -ENOTDIR || status == -ECONNREFUSED || status == -ECONNRESET ||
        status == -EPIPE)
        return fail(ECONNREFUSED, "no pool is running in %s", dir);
    return fail_os(-status, "cannot reach the pool in %s", dir);
}

int
protocol_order(struct conversation *conversation, const char *dir, enum order order)
{
    *conversation = (struct conversation){.dir_fd = -1, .socket = -1, .fds = {-1, -1}};

    int status = protocol_directory(&dir);

    if (status < 0)
        return status;
    conversation->dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    status = conversation->dir_fd < 0 ? error_from_errno() : protocol_connect(conversation->dir_fd);
    if (status < 0)
        return fail_unreachable(status, dir);
    conversation->socket = status;

    /* Our own pidfd means the same in any pid namespace. Without one, the lease alone shows our end. */
    int pidfd = order == ORDER_ATTACH ? (int) syscall(SYS_pidfd_open, getpid(), 0) : -1;
    struct order_message request = {PROTOCOL_VERSION, order};
    struct reply_message reply;
    ssize_t length = message_send(conversation->socket, &request, sizeof request, &pidfd, pidfd >= 0);

    if (length >= 0)
        length = message_receive(conversation->socket, &reply, sizeof reply, conversation->fds, 0);
    status = length < 0 ? error_from_errno() : -ECONNRESET;
    descriptor_close(&pidfd);
    if (length == 0 && order >= ORDER_CHECKPOINT)
        return fail(ESHUTDOWN, "the launcher in %s ended before it answered; see pinpool.log", dir);
    if (length != sizeof reply)
        return fail_unreachable(status, dir);
    reply.message[sizeof reply.message - 1] = '\0';
    conversation->slot = reply.slot;
    return reply.status < 0 ? fail(-reply.status, "%s", reply.message) : 0;
}

void
protocol_hang_up(struct conversation *conversation)
{
    descriptor_close(&conversation->dir_fd);
    descriptor_close(&conversation->socket);
    for (int i = 0; i < MESSAGE_FDS; i++)
        descriptor_close(&conversation->fds[i]);
}
