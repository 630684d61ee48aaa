/*
 * server.c - one thread serves a file's pages over a Unix socket, with hundreds of misses in flight.
 * Usage: server DIR FILE SOCKET
 *
 * A request is a packet with a block number. Its reply is a packet with a struct reply, and the page if there
 * is one. Replies come in whatever order the pages do, so a hit never waits behind a miss or a lock.
 */
#include <errno.h>
#include <pinpool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    MOST_CLIENTS = 64,
    MOST_REQUESTS = 512, /* of one client; its further ones stay in the socket */
    LISTENER = MOST_CLIENTS,
    POOL
};

struct reply {
    pp_block block;
    int64_t status; /* 0, or a negative errno */
};

static struct client {
    int fd;
    bool is_connected;
    unsigned count;
    pp_block requests[MOST_REQUESTS]; /* oldest first */
} clients[MOST_CLIENTS];

static pp_backend *backend;
static pp_file *file;
static int poller;

static int
check_os(int result, const char *what)
{
    if (result < 0) {
        perror(what);
        exit(1);
    }
    return result;
}

static void
watch(int operation, int fd, uint32_t events, uint32_t name)
{
    check_os(epoll_ctl(poller, operation, fd, &(struct epoll_event){events, {.u32 = name}}), "epoll_ctl");
}

static void
admit(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    for (uint32_t i = 0; fd >= 0 && i < MOST_CLIENTS; i++) {
        if (!clients[i].is_connected) {
            clients[i] = (struct client){.fd = fd, .is_connected = true};
            watch(EPOLL_CTL_ADD, fd, EPOLLIN, i);
            return;
        }
    }
    if (fd >= 0)
        close(fd);
}

/* The pool need not be told: a call that is no longer repeated has been given up. */
static void
dismiss(struct client *client)
{
    close(client->fd);
    client->is_connected = false;
}

static void
take_requests(struct client *client)
{
    for (; client->count < MOST_REQUESTS; client->count++) {
        ssize_t length = recv(client->fd, &client->requests[client->count], sizeof(pp_block), MSG_TRUNC);

        if (length < 0 && errno == EAGAIN)
            return;
        if (length != sizeof(pp_block)) {
            dismiss(client);
            return;
        }
    }
}

/* 0 once it is sent. -EINPROGRESS if the page is not to be had yet, and -EAGAIN if the socket is full. */
static int
answer(const struct client *client, pp_block block)
{
    pp_page page;
    struct reply reply = {block, pp_pin(file, block, PP_SHARED | PP_ASYNC, &page)};

    if (reply.status == -EINPROGRESS)
        return -EINPROGRESS;

    struct iovec parts[] = {{&reply, sizeof reply}, {(void *) page.data, pp_page_size(backend)}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = reply.status == 0 ? 2 : 1};
    int status = sendmsg(client->fd, &packet, MSG_NOSIGNAL) < 0 ? -errno : 0;

    pp_release(&page);
    return status;
}

/* Tries each request again, and keeps those that still have to wait. */
static void
serve(struct client *client)
{
    unsigned left = 0;
    int status = 0;

    for (unsigned i = 0; i < client->count; i++) {
        if (status == 0 || status == -EINPROGRESS)
            status = answer(client, client->requests[i]);
        if (status != 0)
            client->requests[left++] = client->requests[i];
    }
    client->count = left;
    if (status == 0 || status == -EINPROGRESS || status == -EAGAIN)
        watch(EPOLL_CTL_MOD, client->fd,
              (left < MOST_REQUESTS ? EPOLLIN : 0) | (status == -EAGAIN ? EPOLLOUT : 0),
              (uint32_t) (client - clients));
    else
        dismiss(client);
}

static int
listen_at(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = check_os(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "socket");

    if (strlen(path) >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        check_os(-1, path);
    }
    memcpy(address.sun_path, path, strlen(path));
    check_os(bind(fd, (struct sockaddr *) &address, sizeof address), path);
    check_os(listen(fd, MOST_CLIENTS), path);
    return fd;
}

/* Until the pool stops. Clients take turns at going first, since only so many reads can be in flight. */
static int
run(int listener)
{
    struct epoll_event events[MOST_CLIENTS + 2];

    for (unsigned turn = 0;; turn++) {
        int count = epoll_wait(poller, events, MOST_CLIENTS + 2, -1);

        for (int i = 0, status; i < count; i++) {
            uint32_t name = events[i].data.u32;

            if (name == POOL && (status = pp_event_clear(backend)) < 0)
                return status;
            if (name == LISTENER)
                admit(listener);
            else if (name < MOST_CLIENTS && (events[i].events & EPOLLHUP))
                dismiss(&clients[name]);
            else if (name < MOST_CLIENTS)
                take_requests(&clients[name]);
        }
        for (unsigned i = turn; i != turn + MOST_CLIENTS; i++)
            if (clients[i % MOST_CLIENTS].is_connected)
                serve(&clients[i % MOST_CLIENTS]);
    }
}

int
main(int argc, char **argv)
{
    const char *settings[] = {"io_max_concurrency=512", NULL};
    int events = -1;

    if (argc != 4) {
        (void) fprintf(stderr, "usage: server DIR FILE SOCKET\n");
        return 2;
    }

    int status = pp_attach_or_start(argv[1], settings, &backend);

    if (status == 0 && (status = pp_open(backend, argv[2], PP_RDONLY, &file)) == 0 &&
        (status = pp_event_fd(backend, &events)) == 0) {
        int listener = listen_at(argv[3]);

        poller = check_os(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
        watch(EPOLL_CTL_ADD, listener, EPOLLIN, LISTENER);
        watch(EPOLL_CTL_ADD, events, EPOLLIN, POOL);
        status = run(listener);
        unlink(argv[3]);
    }
    if (status != -ESHUTDOWN)
        (void) fprintf(stderr, "%s\n", pp_errmsg());
    pp_detach(backend);
    return status != -ESHUTDOWN;
}
