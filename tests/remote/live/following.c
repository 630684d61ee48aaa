/* following.c - see following.h. */
#include "tests/remote/live/following.h"

#include "proc/inspect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    MOST_ARGUMENTS = 32
};

const char *
bucket_url(void)
{
    static char url[256];

    ck_assert_msg(getenv("AWS_ENDPOINT_URL"), "run this through `make check-remote`");
    (void) snprintf(url, sizeof url, "s3://pinpool/follow%s", test_dir());
    return url;
}

struct proxy *
start_proxy(void)
{
    struct proxy *proxy = proxy_start(getenv("AWS_ENDPOINT_URL"));

    ck_assert_msg(proxy, "run this through `make check-remote`");
    /* No pool may go on calling a port that is no longer ours. */
    ck_assert(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 && atexit(children_kill_all) == 0);
    return proxy;
}

const char *
proxy_setting(const struct proxy *proxy)
{
    static char setting[64];

    (void) snprintf(setting, sizeof setting, "remote_endpoint=%s", proxy->endpoint);
    return setting;
}

static struct outcome
start_with(const char *dir, const char *role, const char *const more[])
{
    char remote[300];
    const char *arguments[MOST_ARGUMENTS] = {
        "start", "-D", dir, "-c", remote, "-c", "shared_buffers=8MB", "-c", "max_backends=16", "-c", role};
    size_t count = 0;

    (void) snprintf(remote, sizeof remote, "remote=%s", bucket_url());
    while (arguments[count])
        count++;
    while (more && *more)
        arguments[count++] = *more++;
    return command_finish(command_start(arguments));
}

struct outcome
try_to_start(const char *dir, const char *const more[])
{
    return start_with(dir, strncmp(dir, FOLLOWER, strlen(FOLLOWER)) == 0 ? "follow=on" : "max_wal_size=32MB",
                      more);
}

void
start_writer(const char *dir, const char *const more[])
{
    struct outcome outcome = try_to_start(dir, more);

    ck_assert_msg(outcome.code == 0, "%s did not start: %s", dir, outcome.err);
}

void
start_follower(const char *const more[])
{
    start_writer(FOLLOWER, more);
}

pp_backend *
attach_to(const char *dir)
{
    pp_backend *backend;

    assert_ok(pp_attach(dir, &backend));
    return backend;
}

pp_file *
open_in(pp_backend *backend, const char *path, unsigned flags)
{
    pp_file *file;

    assert_ok(pp_open(backend, path, flags, &file));
    return file;
}

uint64_t
stat_of(pp_backend *backend, const char *name)
{
    uint64_t value;

    assert_ok(pp_stat(backend, name, &value));
    return value;
}

pid_t
worker_in(const char *dir, const char *role)
{
    struct inspector *inspector;
    struct pool_info pool;
    struct process_info process;
    pid_t pid = 0;

    assert_ok(inspect_open(dir, &inspector));
    inspect_pool(inspector, &pool);
    for (uint32_t slot = 0; slot < pool.all_slots; slot++)
        if (inspect_process(inspector, slot, &process) && strcmp(process.role, role) == 0 && process.pid > 0)
            pid = process.pid;
    inspect_close(inspector);
    return pid;
}

pp_file *
write_pattern(pp_backend *writer, const char *path, pp_block count)
{
    pp_file *file = open_in(writer, path, PP_CREATE | PP_LOGGED);
    uint64_t page[PAGE / sizeof(uint64_t)];

    for (pp_block block = 0; block < count; block++) {
        pattern_fill(page, PAGE, block);
        if (pp_pwrite(file, page, PAGE, block * PAGE) != PAGE)
            ck_abort_msg("%s", pp_errmsg());
    }
    return file;
}

uint64_t
publish(pp_backend *writer)
{
    uint64_t mark;

    assert_ok(pp_mark(writer, &mark));
    assert_ok(pp_await(writer, mark, PP_REMOTE));
    return mark;
}

void
catch_up(pp_backend *writer, pp_backend *follower)
{
    assert_ok(pp_await(follower, publish(writer), 0));
}

void
put_word(pp_file *file, uint64_t offset, uint64_t value)
{
    ck_assert_msg(pp_pwrite(file, &value, sizeof value, offset) == sizeof value, "%s", pp_errmsg());
}

uint64_t
get_word(pp_file *file, uint64_t offset)
{
    uint64_t value = 0;

    ck_assert_msg(pp_pread(file, &value, sizeof value, offset) == sizeof value, "%s", pp_errmsg());
    return value;
}
