/* deaths.c - for tests that stop and kill a pool's processes. */
#include "tests/support/deaths.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Shorter than test_pause(), since some tests wait several times for each of thousands of kills. */
void
deaths_pause(void)
{
    usleep(10);
}

bool
deaths_are_exhaustive(void)
{
    return getenv("PINPOOL_TORTURE") != NULL;
}

bool
process_is_dead(pid_t pid)
{
    return strchr("ZX", process_state(pid)) != NULL;
}

/* A pid read from an empty slot must not turn into the whole process group. */
static void
send_signal(pid_t pid, int signal)
{
    if (pid <= 0 || kill(pid, signal) != 0)
        ck_abort_msg("cannot send signal %d to process %d", signal, pid);
}

void
process_freeze(pid_t pid)
{
    send_signal(pid, SIGSTOP);
    await_that(process_state(pid) == 'T');
}

void
process_end(pid_t pid)
{
    send_signal(pid, SIGKILL);
    await_that(process_is_dead(pid));
}

pid_t
slot_pid(const pp_backend *backend, uint32_t slot)
{
    return (pid_t) word_load(&backend->pool.member.slots[slot].pid);
}

enum wait_kind
slot_wait(const pp_backend *backend, uint32_t slot)
{
    return wait_key_kind(word_load(&backend->pool.member.waits[slot]));
}

pid_t
slot_await_sleep(const pp_backend *backend, uint32_t slot, enum wait_kind kind)
{
    pid_t pid;

    await_that(slot_wait(backend, slot) == kind && process_state(pid = slot_pid(backend, slot)) == 'S');
    return pid;
}

pid_t
worker_await_idle(const pp_backend *backend, uint32_t slot)
{
    return slot_await_sleep(backend, slot, slot == CHECKPOINTER_SLOT ? WAIT_TIMER : WAIT_WORK);
}

void
worker_replace(const pp_backend *backend, uint32_t slot)
{
    pid_t old = slot_pid(backend, slot);

    send_signal(old, SIGKILL);
    for (pid_t pid; (pid = slot_pid(backend, slot)) == old || pid == 0;)
        deaths_pause();
}

uint64_t
backend_figure(pp_backend *backend, const char *name)
{
    uint64_t value;

    if (pp_stat(backend, name, &value) != 0)
        ck_abort_msg("pp_stat of %s: %s", name, pp_errmsg());
    return value;
}

bool
pool_log_has(const char *format, ...)
{
    char path[PATH_MAX];
    char text[256];
    char line[1024];
    bool found = false;
    va_list arguments;

    va_start(arguments, format);
    (void) vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    (void) snprintf(path, sizeof path, "%s/pinpool.log", test_dir());

    FILE *log = fopen(path, "re");

    ck_assert_ptr_nonnull(log);
    while (!found && fgets(line, sizeof line, log))
        found = strstr(line, text) != NULL;
    (void) fclose(log);
    return found;
}

void
zero_file(const char *path, pp_block blocks)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    ck_assert_int_eq(ftruncate(fd, (off_t) blocks * SMALL_PAGE), 0);
    close(fd);
}

int
word_begin_edit(pp_file *file, pp_block block, uint64_t value, pp_page *page)
{
    void *bytes;
    int status = pp_pin(file, block, PP_EXCLUSIVE, page);

    if (status == 0 && (status = pp_edit(page, 0, sizeof value, &bytes)) == 0)
        memcpy(bytes, &value, sizeof value);
    return status;
}

int
word_commit(pp_backend *backend, pp_file *file, pp_block block, uint64_t value)
{
    pp_page page;
    int status = word_begin_edit(file, block, value, &page);

    if (status == 0)
        status = pp_commit(backend);
    pp_release(&page);
    return status;
}

uint64_t
word_in_pool(pp_file *file, pp_block block)
{
    uint64_t value;

    ck_assert_msg(pp_pread(file, &value, sizeof value, block * SMALL_PAGE) == sizeof value,
                  "cannot read block %d: %s", (int) block, pp_errmsg());
    return value;
}

uint64_t
word_on_disk(const char *path, pp_block block)
{
    uint64_t value;
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    ck_assert_int_eq(pread(fd, &value, sizeof value, (off_t) block * SMALL_PAGE), sizeof value);
    close(fd);
    return value;
}

unsigned open_flags;

struct actor_report {
    AO_t attached, done;
    uint32_t slot;
    int result;
    actor_fn *act;
};

static int
be_actor(void *arg)
{
    struct actor_report *report = arg;
    pp_backend *backend;
    pp_file *file;
    int status = pp_attach(test_dir(), &backend);

    if (status == 0 && (status = pp_open(backend, "data", open_flags, &file)) == 0)
        report->slot = backend->pool.member.slot;
    report->result = status;
    word_store(&report->attached, status == 0 ? true : 2);
    if (status == 0)
        report->result = report->act(backend, file);
    word_store(&report->done, true);
    for (;;)
        pause();
    return 0;
}

struct actor
actor_start(actor_fn *act)
{
    struct actor_report *report = shared_alloc(sizeof *report);

    report->act = act;

    pid_t pid = child_start(be_actor, report);

    await_that(word_load(&report->attached));
    ck_assert_msg(word_load(&report->attached) == true, "a child could not attach: %d", report->result);
    return (struct actor){pid, report->slot, report};
}

bool
actor_is_done(const struct actor *actor)
{
    return word_load(&actor->report->done);
}

int
actor_result(const struct actor *actor)
{
    await_that(actor_is_done(actor));
    return actor->report->result;
}

struct actor
actor_run(actor_fn *act)
{
    struct actor actor = actor_start(act);

    ck_assert_int_eq(actor_result(&actor), 0);
    return actor;
}

int
act_by_syncing(pp_backend *backend, pp_file *file)
{
    (void) backend;
    return pp_sync(file);
}
