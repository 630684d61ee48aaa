/* message.c - one message on a Unix socket, with descriptors. */
#include "base/message.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char space[CMSG_SPACE(MESSAGE_FDS * sizeof(int))];
};

ssize_t
message_send(int socket, const void *data, size_t bytes, const int *fds, size_t fd_count)
{
    union control control = {.space = {0}};
    struct iovec part = {.iov_base = (void *) data, .iov_len = bytes};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};

    if (fd_count > 0) {
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof *fds);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof *fds);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t
message_receive(int socket, void *data, size_t bytes, int fds[MESSAGE_FDS], int flags)
{
    union control control;
    struct iovec part = {.iov_base = data, .iov_len = bytes};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC));

    for (int i = 0; i < MESSAGE_FDS; i++)
        fds[i] = -1;
    if (received < 0)
        return -1;
    if (CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));

    bool whole = !(message.msg_flags & MSG_CTRUNC);

    for (int i = 0; i < MESSAGE_FDS; i++)
        if (fds[i] >= 0 && (fds[i] = descriptor_lift(fds[i])) < 0)
            whole = false;
    if (whole)
        return received;
    for (int i = 0; i < MESSAGE_FDS; i++)
        descriptor_close(&fds[i]);
    errno = EMFILE;
    return -1;
}
