/* protocol.h - what is said on the launcher's socket: one request, and one reply. */
#ifndef PROC_PROTOCOL_H
#define PROC_PROTOCOL_H

#include "base/error.h"
#include "base/message.h"

#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SOCKET_NAME "pinpool.sock"

enum {
    PROTOCOL_VERSION = 1,
    SOCKET_LOOK_MS = 1000 /* a launcher makes its socket anew when two looks in a row have missed it */
};

enum order {
    ORDER_ATTACH,  /* with the process's pidfd; the reply brings the segment and a lease */
    ORDER_INSPECT, /* the reply brings the segment, read-only */
    ORDER_CHECKPOINT,
    ORDER_STOP,
    ORDER_STOP_IMMEDIATE,
};

/*
 * These two only ever grow at their end, so that any release can stop any other's pool, or say that it cannot
 * attach. The socket cuts off what a reader does not know.
 */
struct order_message {
    uint32_t version;
    uint32_t order;
    /* The directory that the sender means: `cp -al` puts one socket in two. Release 1.0 sends neither. */
    uint64_t device, inode;
};

struct reply_message {
    int32_t status;
    uint32_t slot;
    char message[ERROR_MESSAGE_BYTES];
};

struct conversation {
    int dir_fd; /* O_PATH */
    int socket;
    int fds[MESSAGE_FDS];
    uint32_t slot;
    struct ucred launcher; /* as our own namespaces see it: its pid is 0 if ours cannot */
};

/* The pool's directory: `dir`, or PINPOOL_DIR. */
int protocol_directory(const char **dir);
/* The socket's address in the directory `dir_fd`, which was opened as `dir`. */
int protocol_address(int dir_fd, const char *dir, struct sockaddr_un *address);

/* Gives the order and waits for the reply. Call protocol_hang_up() whatever it returns. */
int protocol_order(struct conversation *conversation, const char *dir, enum order order);
void protocol_hang_up(struct conversation *conversation);

#endif
