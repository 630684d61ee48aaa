/* message.h - one message on a Unix socket, with descriptors. Both return -1 and errno, as the calls do. */
#ifndef BASE_MESSAGE_H
#define BASE_MESSAGE_H

#include "base/descriptor.h"

#include <stddef.h>
#include <sys/types.h>

enum {
    MESSAGE_FDS = 2
};

/* Sends the first `fd_count` of `fds`. Never waits, nor raises SIGPIPE. */
ssize_t message_send(int socket, const void *data, size_t bytes, const int *fds, size_t fd_count);
/* Fills the rest of `fds` with -1; none is 0, 1 or 2. Fails with EMFILE if descriptors came that did not fit.
 */
ssize_t message_receive(int socket, void *data, size_t bytes, int fds[MESSAGE_FDS], int flags);

#endif
