/* protocol.h - what is said on the launcher's socket: one request, and one reply. */
#ifndef PROC_PROTOCOL_H
#define PROC_PROTOCOL_H

#include "base/error.h"
#include "base/message.h"

#include <stdint.h>
#include <sys/un.h>

#define SOCKET_NAME "pinpool.sock"

enum {
    PROTOCOL_VERSION = 1
};

enum order {
    ORDER_ATTACH,  /* with the process's pidfd; the reply brings the segment and a lease */
    ORDER_INSPECT, /* the reply brings the segment, read-only */
    ORDER_CHECKPOINT,
    ORDER_STOP,
    ORDER_STOP_IMMEDIATE,
};

/* These two stay as they are, so that any release can stop any other's pool, or say that it cannot attach. */
struct order_message {
    uint32_t version;
    uint32_t order;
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
};

/* The pool's directory: `dir`, or PINPOOL_DIR. */
int protocol_directory(const char **dir);
/* Goes through the directory's descriptor, so that its path may be of any length. */
struct sockaddr_un protocol_address(int dir_fd);
/* Returns a socket, or -errno with no message. */
int protocol_connect(int dir_fd);

/* Gives the order and waits for the reply. Call protocol_hang_up() whatever it returns. */
int protocol_order(struct conversation *conversation, const char *dir, enum order order);
void protocol_hang_up(struct conversation *conversation);

#endif
