/* proxy.c - a process for each connection. It takes a request in whole, and only then draws its fate. */
#include "tests/remote/proxy.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define LOOPBACK "http://127.0.0.1:"
#define CONTINUE "HTTP/1.1 100 Continue\r\n\r\n"
#define END_OF_HEAD "\r\n\r\n"

enum {
    LARGEST_HEAD = 16 << 10,
    RELAY_BYTES = 1 << 20,
    LONGEST_WHILE_MS = 300
};

struct connection {
    struct proxy *proxy;
    int client, store, pipe[2];
    char *request;
    size_t request_bytes;
};

static struct sockaddr_in
loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static unsigned
draw(struct proxy *self, unsigned below)
{
    uint64_t value = atomic_fetch_add(&self->random, 1) * UINT64_C(0x9e3779b97f4a7c15);

    return (unsigned) (((value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 32) % below);
}

static enum fate
draw_fate(struct proxy *self)
{
    enum fate fate = 0;

    for (int lot = (int) draw(self, 100); fate < FATE_PASS && (lot -= (int) self->percent[fate]) >= 0;)
        fate++;
    self->met[fate]++;
    return fate;
}

static void
delay(struct proxy *self)
{
    unsigned count = ++self->delayed;

    for (unsigned most = 0; most < count && !atomic_compare_exchange_weak(&self->most_delayed, &most, count);)
        continue;
    usleep(1000 * self->delay_ms);
    self->delayed--;
}

/* ---- One connection. When either side breaks, its process ends. ---- */

static size_t
or_end(ssize_t result)
{
    if (result <= 0)
        _exit(0);
    return (size_t) result;
}

static void
send_all(int fd, const char *bytes, size_t length)
{
    for (size_t sent = 0; sent < length;)
        sent += or_end(write(fd, bytes + sent, length - sent));
}

/* Byte by byte would be slow, so it looks before it takes. */
static size_t
read_head(int fd, char head[LARGEST_HEAD])
{
    size_t bytes = 0;

    for (const char *end = NULL; !end;) {
        size_t seen = or_end(recv(fd, head + bytes, LARGEST_HEAD - 1 - bytes, MSG_PEEK));

        end = memmem(head, bytes + seen, END_OF_HEAD, strlen(END_OF_HEAD));
        bytes +=
            or_end(read(fd, head + bytes, end ? (size_t) (end - head) + strlen(END_OF_HEAD) - bytes : seen));
    }
    head[bytes] = '\0';
    return bytes;
}

static size_t
length_of_body(const char *head)
{
    const char *field = strcasestr(head, "\r\nContent-Length:");

    return field ? strtoul(strchr(field, ':') + 1, NULL, 10) : 0;
}

static void
read_request(struct connection *self)
{
    char head[LARGEST_HEAD];
    size_t bytes = read_head(self->client, head);

    self->request_bytes = bytes + length_of_body(head);
    free(self->request);
    if (!(self->request = malloc(self->request_bytes)))
        _exit(1);
    memcpy(self->request, head, bytes);
    if (strcasestr(head, "\r\nExpect:"))
        send_all(self->client, CONTINUE, strlen(CONTINUE));
    while (bytes < self->request_bytes)
        bytes += or_end(read(self->client, self->request + bytes, self->request_bytes - bytes));
}

static void
answer(const struct connection *self, int code)
{
    const char *body =
        code == 503 ? "<Error><Code>SlowDown</Code></Error>" : "<Error><Code>InternalError</Code></Error>";

    dprintf(self->client, "HTTP/1.1 %d Fault\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n%s", code,
            strlen(body), body);
    _exit(0);
}

/* Until that many bytes have passed, or the client sends its next request. */
static void
relay_body(const struct connection *self, size_t most)
{
    struct pollfd both[] = {{self->store, POLLIN, 0}, {self->client, POLLIN, 0}};

    while (most > 0 && poll(both, 2, -1) > 0 && both[0].revents) {
        size_t bytes = or_end(
            splice(self->store, NULL, self->pipe[1], NULL, most < RELAY_BYTES ? most : RELAY_BYTES, 0));

        for (most -= bytes; bytes > 0;)
            bytes -= or_end(splice(self->pipe[0], NULL, self->client, NULL, bytes, 0));
    }
}

static void
serve_request(struct connection *self)
{
    char head[LARGEST_HEAD];
    size_t head_bytes;

    read_request(self);

    enum fate fate = draw_fate(self->proxy);

    delay(self->proxy);
    if (fate == FATE_SILENCE)
        poll(&(struct pollfd){self->client, POLLIN, 0}, 1, -1);
    if (fate == FATE_REQUEST_LOST || fate == FATE_SILENCE)
        _exit(0);
    if (fate == FATE_500 || fate == FATE_503)
        answer(self, fate == FATE_500 ? 500 : 503);
    if (fate == FATE_LATE)
        shutdown(self->client, SHUT_RDWR);
    if (fate == FATE_LATE || fate == FATE_STALL)
        usleep(1000 * draw(self->proxy, LONGEST_WHILE_MS));

    send_all(self->store, self->request, self->request_bytes);
    do
        head_bytes = read_head(self->store, head);
    while (strncmp(head, CONTINUE, strlen("HTTP/1.1 100")) == 0);

    if (fate == FATE_500_THOUGH_DONE)
        answer(self, 500);
    if (fate == FATE_REPLY_LOST || fate == FATE_LATE || (fate == FATE_REPLY_CUT && !length_of_body(head)))
        _exit(0);
    send_all(self->client, head, head_bytes);
    relay_body(self, fate == FATE_REPLY_CUT ? length_of_body(head) / 2 : SIZE_MAX);
    if (fate == FATE_REPLY_CUT)
        _exit(0);
}

static void
serve_connection(struct proxy *proxy, int client, uint16_t store_port)
{
    struct connection self = {.proxy = proxy, .client = client, .store = socket(AF_INET, SOCK_STREAM, 0)};
    struct sockaddr_in store = loopback(store_port);

    if (pipe(self.pipe) != 0 || connect(self.store, (struct sockaddr *) &store, sizeof store) != 0)
        _exit(1);
    fcntl(self.pipe[0], F_SETPIPE_SZ, RELAY_BYTES);
    setsockopt(self.client, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
    setsockopt(self.store, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
    for (;;)
        serve_request(&self);
}

/* ---- The listener ---- */

/* A child that does not outlive us. */
static pid_t
fork_dependant(void)
{
    pid_t parent = getpid();
    pid_t child = fork();

    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(1);
    return child;
}

static void
listen_for_ever(struct proxy *self, int listener, uint16_t store_port)
{
    (void) signal(SIGCHLD, SIG_IGN);
    (void) signal(SIGPIPE, SIG_IGN);
    for (int client;; close(client))
        if ((client = accept(listener, NULL, NULL)) >= 0 && fork_dependant() == 0)
            serve_connection(self, client, store_port);
}

struct proxy *
proxy_start(const char *store)
{
    if (!store || strncmp(store, LOOPBACK, strlen(LOOPBACK)) != 0)
        return errno = EINVAL, NULL;

    struct proxy *self = mmap(NULL, sizeof *self, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct sockaddr_in address = loopback(0);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    pid_t child = -1;

    if (self != MAP_FAILED && bind(listener, (struct sockaddr *) &address, sizeof address) == 0 &&
        listen(listener, SOMAXCONN) == 0 &&
        getsockname(listener, (struct sockaddr *) &address, &(socklen_t){sizeof address}) == 0 &&
        (child = fork_dependant()) == 0)
        listen_for_ever(self, listener, (uint16_t) strtoul(store + strlen(LOOPBACK), NULL, 10));
    close(listener);
    if (child < 0)
        return NULL;
    (void) snprintf(self->endpoint, sizeof self->endpoint, LOOPBACK "%u", ntohs(address.sin_port));
    return self;
}

void
proxy_doom(struct proxy *self, enum fate fate)
{
    if (fate != FATE_PASS)
        self->percent[fate] = 100;
    for (enum fate other = 0; other < FATE_PASS; other++)
        if (other != fate)
            self->percent[other] = 0;
}
