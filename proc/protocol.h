/*
 * protocol.h - what is said on the launcher's socket: one request, and one reply. Other releases depend on
 * it, so it may only grow: docs/protocol.md is the specification.
 */
#ifndef PROC_PROTOCOL_H
#define PROC_PROTOCOL_H

#include "base/error.h"
#include "base/fields.h"
#include "base/message.h"

#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SOCKET_NAME "pinpool.sock"
#define FIRST_RELEASE "1.0.0" /* it sends no fields, so it does not name itself */

enum {
    FIRST_PROTOCOL_VERSION = 1,
    PROTOCOL_VERSION = 2,
    SOCKET_LOOK_MS = 1000 /* a launcher makes its socket anew when two looks in a row have missed it */
};

enum order {
    ORDER_ATTACH,  /* with the process's pidfd; the reply brings the segment and a lease */
    ORDER_INSPECT, /* the reply brings the segment, read-only */
    ORDER_CHECKPOINT,
    ORDER_STOP,
    ORDER_STOP_IMMEDIATE,
    ORDER_DESCRIBE,
    ORDER_RELOAD,
};

/* On the socket, each of these two ends after the last of its fields. */
struct order_message {
    uint32_t version;
    uint32_t order;
    /* The directory that the sender means: `cp -al` puts one socket in two. Release 1.0 sends neither. */
    uint64_t device, inode;
    char fields[FIELDS_BYTES];
};

struct reply_message {
    int32_t status; /* 0, a negative errno, or REPLY_NOTE */
    uint32_t slot;
    char message[1536];
    char fields[FIELDS_BYTES];
};

enum {
    REPLY_NOTE = 1 /* the message tells of progress, and another reply will follow */
};

struct question {
    enum order order;
    bool as_first_release;
    const struct fields *fields; /* or NULL */
    struct fields *answer;       /* or NULL */
    void (*on_note)(const char *note);
};

struct conversation {
    int dir_fd; /* O_PATH */
    int socket;
    int fds[MESSAGE_FDS];
    uint32_t slot;
    struct ucred launcher; /* as our own namespaces see it: its pid is 0 if ours cannot */
    char release[32];      /* the launcher's */
};

/* The pool's directory: `dir`, or PINPOOL_DIR. */
int protocol_directory(const char **dir);
/* The socket's address in the directory `dir_fd`, which was opened as `dir`. */
int protocol_address(int dir_fd, const char *dir, struct sockaddr_un *address);

/* Gives the order and waits for the reply. Call protocol_hang_up() whatever it returns. */
int protocol_order(struct conversation *conversation, const char *dir, enum order order);
int protocol_ask(struct conversation *conversation, const char *dir, const struct question *question);
void protocol_hang_up(struct conversation *conversation);

/* -EPROTO, with a message that names both releases and the cure. */
int protocol_fail_mismatch(const char *pool_release, const char *program_release);

#endif
