/* mock.c - see mock.h. One request on each connection, and one at a time. */
#include "tests/remote/mock.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

static struct mock *mock;

static void
send_headers(int client, int status, long length, long offset)
{
    dprintf(client,
            "HTTP/1.1 %d Mock\r\nConnection: close\r\nETag: \"mock\"\r\nContent-Length: %ld\r\n"
            "Content-Range: bytes %ld-%ld/*\r\n\r\n",
            status, length, offset, offset + length - 1);
}

/* Real stores quote the request's credentials too. */
static void
refuse(int client, int status, const char *code)
{
    char body[256];

    send_headers(
        client, status,
        snprintf(body, sizeof body, "<Error><Code>%s</Code><Message>" MOCK_KEY "</Message></Error>", code),
        0);
    dprintf(client, "%s", body);
}

static void
send_object(int client, char *request)
{
    char *range = strstr(request, "Range: bytes=");
    char *path = request + strlen("GET /");

    path[strcspn(path, " ")] = '\0';

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    off_t end = lseek(fd, 0, SEEK_END);
    off_t start = range ? strtol(strchr(range, '=') + 1, &range, 10) : 0;
    off_t last = range ? strtol(range + 1, NULL, 10) : end;

    end = last < end ? last + 1 : end;
    if (fd < 0 || (range && start >= end)) {
        refuse(client, fd < 0 ? 404 : 416, fd < 0 ? "NoSuchKey" : "InvalidRange");
    } else {
        send_headers(client, range ? 206 : 200, end - start, start);
        while (start < end && sendfile(client, fd, &start, (size_t) (end - start)) > 0)
            continue;
    }
    if (fd >= 0)
        close(fd);
}

static void
answer(int client)
{
    char request[8192] = "";

    for (ssize_t used = 0, got = 0; !strstr(request, "\r\n\r\n"); used += got)
        if ((got = read(client, request + used, sizeof request - 1 - (size_t) used)) <= 0)
            return;
    if (mock->status && !(mock->unless_it_has && strstr(request, mock->unless_it_has)))
        refuse(client, mock->status, mock->code);
    else if (strncmp(request, "GET ", 4) == 0)
        send_object(client, request);
    else
        send_headers(client, 200, 0, 0);
    /* A close with a body unread would reset the connection. */
    shutdown(client, SHUT_WR);
    while (read(client, request, sizeof request) > 0)
        continue;
}

static int
serve(void *listener)
{
    (void) signal(SIGPIPE, SIG_IGN);
    for (int client; (client = accept(*(int *) listener, NULL, NULL)) >= 0; close(client))
        answer(client);
    return 0;
}

struct mock *
mock_start(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    char endpoint[32];

    ck_assert(bind(listener, (struct sockaddr *) &address, sizeof address) == 0 &&
              listen(listener, SOMAXCONN) == 0 &&
              getsockname(listener, (struct sockaddr *) &address, &(socklen_t){sizeof address}) == 0);
    mock = shared_alloc(sizeof *mock);
    child_start(serve, &listener);
    close(listener);
    (void) snprintf(endpoint, sizeof endpoint, "http://127.0.0.1:%d", ntohs(address.sin_port));
    setenv("AWS_ENDPOINT_URL", endpoint, true);
    setenv("AWS_ACCESS_KEY_ID", MOCK_KEY, true);
    setenv("AWS_SECRET_ACCESS_KEY", "mock-secret", true);
    setenv("no_proxy", "127.0.0.1", true);
    unsetenv("AWS_SESSION_TOKEN");
    unsetenv("AWS_PROFILE");
    unsetenv("AWS_CA_BUNDLE");
    return mock;
}
