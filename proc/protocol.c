/* protocol.c - the client's side of the launcher's socket. */
#include "proc/protocol.h"

#include "base/clock.h"
#include "pinpool.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SOCKET_PATIENCE_MS = 3 * SOCKET_LOOK_MS,
    SOCKET_PAUSE_MS = 10
};

int
protocol_directory(const char **dir)
{
    if (!*dir)
        *dir = getenv("PINPOOL_DIR");
    return *dir && **dir ? 0 : fail(EINVAL, "no directory is given for the pool, and PINPOOL_DIR is not set");
}

static bool
address_by_way_of(const char *path, int dir_fd, struct sockaddr_un *address)
{
    struct stat wanted;
    struct stat found;

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return snprintf(address->sun_path, sizeof address->sun_path, "%s/" SOCKET_NAME, path) <
               (int) sizeof address->sun_path &&
           fstat(dir_fd, &wanted) == 0 && stat(path, &found) == 0 && found.st_dev == wanted.st_dev &&
           found.st_ino == wanted.st_ino;
}

/* There is no connectat(). /proc stands in for it, whatever the path's length, and after a rename too. */
int
protocol_address(int dir_fd, const char *dir, struct sockaddr_un *address)
{
    char link[48];

    (void) snprintf(link, sizeof link, "/proc/thread-self/fd/%d", dir_fd);
    if (address_by_way_of(link, dir_fd, address) || address_by_way_of(dir, dir_fd, address))
        return 0;
    return fail(
        ENAMETOOLONG,
        "cannot use the socket in %s: /proc is missing or another pid namespace's, and without it the "
        "directory needs a path of at most %zu bytes",
        dir, sizeof address->sun_path - sizeof "/" SOCKET_NAME);
}

static int
fail_unreachable(int status, const char *dir)
{
    if (status == -ENOENT || status == -ENOTDIR || status == -ECONNREFUSED || status == -ECONNRESET ||
        status == -EPIPE)
        return fail(ECONNREFUSED, "no pool is running in %s", dir);
    return fail_os(-status, "cannot reach the pool in %s", dir);
}

static bool
is_locked(int dir_fd)
{
    int fd = descriptor_lift(openat(dir_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    bool locked = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;

    /* Closing would not unlock it if another thread had just forked, and no pool could start there. */
    if (fd >= 0 && !locked)
        flock(fd, LOCK_UN);
    descriptor_close(&fd);
    return locked;
}

/* In a directory that is locked and has no socket, a launcher is about to make one, or to make it again. */
static int
connect_patiently(const struct conversation *conversation, const struct sockaddr_un *address)
{
    uint64_t deadline = clock_after_ms(SOCKET_PATIENCE_MS);

    while (TEMP_FAILURE_RETRY(
               connect(conversation->socket, (const struct sockaddr *) address, sizeof *address)) != 0) {
        int status = error_from_errno();

        if (status != -ENOENT || clock_now() > deadline || !is_locked(conversation->dir_fd))
            return status;
        clock_sleep(SOCKET_PAUSE_MS * NS_PER_MS);
    }
    return 0;
}

static int
call_launcher(struct conversation *conversation, const char *dir)
{
    struct sockaddr_un address;

    conversation->dir_fd = descriptor_lift(open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (conversation->dir_fd < 0 && errno == ENOENT)
        return fail(ECONNREFUSED, "no pool is running in %s: the directory does not exist", dir);
    if (conversation->dir_fd < 0)
        return fail_unreachable(error_from_errno(), dir);

    int status = protocol_address(conversation->dir_fd, dir, &address);

    if (status < 0)
        return faccessat(conversation->dir_fd, SOCKET_NAME, F_OK, 0) == 0
                   ? status
                   : fail_unreachable(error_from_errno(), dir);
    conversation->socket = descriptor_lift(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    status = conversation->socket < 0 ? error_from_errno() : connect_patiently(conversation, &address);
    if (status < 0)
        return fail_unreachable(status, dir);
    getsockopt(conversation->socket, SOL_SOCKET, SO_PEERCRED, &conversation->launcher,
               &(socklen_t){sizeof conversation->launcher});
    return 0;
}

/* Returns 0 or -errno, with no message. */
static int
send_order(const struct conversation *conversation, const struct question *question)
{
    enum order order = question->order;
    struct fields fields = question->fields ? *question->fields : (struct fields){0};
    struct stat directory;

    if (fstat(conversation->dir_fd, &directory) != 0)
        return error_from_errno();

    /* Our own pidfd means the same in any pid namespace. Without one, the lease alone shows our end. */
    int pidfd = order == ORDER_ATTACH ? descriptor_lift((int) syscall(SYS_pidfd_open, getpid(), 0)) : -1;
    struct order_message message = {question->as_first_release ? FIRST_PROTOCOL_VERSION : PROTOCOL_VERSION,
                                    order, directory.st_dev, directory.st_ino, ""};

    fields_add(&fields, "release", PP_VERSION);
    memcpy(message.fields, fields.text, fields.bytes);

    int status = message_send(conversation->socket, &message,
                              offsetof(struct order_message, fields) + fields.bytes, &pidfd, pidfd >= 0) < 0
                     ? error_from_errno()
                     : 0;

    descriptor_close(&pidfd);
    return status;
}

int
protocol_fail_mismatch(const char *pool_release, const char *program_release)
{
    return fail(
        EPROTO,
        "the pool is run by %spinpool %s, and this program uses pinpool %s; run \"pinpool restart\" with "
        "the version that the pool's programs use",
        strcmp(pool_release, program_release) == 0 ? "another build of " : "", pool_release, program_release);
}

/* Returns the reply's status, which may be REPLY_NOTE. */
static int
hear_reply(struct conversation *conversation, const char *dir, const struct question *question)
{
    const ssize_t least = offsetof(struct reply_message, fields);
    struct reply_message reply;
    struct fields fields;
    ssize_t length = message_receive(conversation->socket, &reply, sizeof reply, conversation->fds, 0);

    if (length == 0 && question->order >= ORDER_CHECKPOINT && question->order != ORDER_DESCRIBE)
        return fail(ESHUTDOWN, "the launcher in %s ended before it answered; see pinpool.log", dir);
    if (length < least)
        return fail_unreachable(length < 0 ? error_from_errno() : -ECONNRESET, dir);
    memcpy(fields.text, reply.fields, (size_t) (length - least));
    fields_accept(&fields, (size_t) (length - least));
    if (question->answer)
        *question->answer = fields;
    (void) snprintf(conversation->release, sizeof conversation->release, "%s",
                    length == least ? FIRST_RELEASE : fields_text(&fields, "release"));
    conversation->slot = reply.slot;
    reply.message[sizeof reply.message - 1] = '\0';

    if (reply.status == -ECONNREFUSED)
        return fail(ECONNREFUSED, "no pool is running in %s: its socket is a link to another directory's",
                    dir);
    if (reply.status == -EPROTO)
        return protocol_fail_mismatch(conversation->release, PP_VERSION);
    if (reply.status > 0 && question->on_note)
        question->on_note(reply.message);
    return reply.status < 0 ? fail(-reply.status, "%s", reply.message) : reply.status;
}

int
protocol_ask(struct conversation *conversation, const char *dir, const struct question *question)
{
    *conversation = (struct conversation){.dir_fd = -1, .socket = -1, .fds = {-1, -1}};

    int status = protocol_directory(&dir);

    if (status < 0 || (status = call_launcher(conversation, dir)) < 0)
        return status;
    if ((status = send_order(conversation, question)) < 0)
        return fail_unreachable(status, dir);
    while ((status = hear_reply(conversation, dir, question)) > 0)
        continue;
    return status;
}

int
protocol_order(struct conversation *conversation, const char *dir, enum order order)
{
    return protocol_ask(conversation, dir, &(struct question){.order = order});
}

void
protocol_hang_up(struct conversation *conversation)
{
    descriptor_close(&conversation->dir_fd);
    descriptor_close(&conversation->socket);
    for (int i = 0; i < MESSAGE_FDS; i++)
        descriptor_close(&conversation->fds[i]);
}
