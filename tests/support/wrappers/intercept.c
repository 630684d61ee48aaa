/* intercept.c - the functions that the linker's --wrap puts between the pool and the kernel. */
#include "tests/support/wrappers/intercept.h"

#include "aio/ring.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LOGGED_WRITES = 256,
    SYSCALL_ARGUMENTS = 6
};

struct shared_state {
    _Atomic uint64_t counts[PRIMITIVES];
    _Atomic int failing; /* a primitive, stored after the rest of the plan; or PRIMITIVES */
    _Atomic int error;
    _Atomic uint64_t first_failing, last_failing, failures;
    _Atomic int to_hold; /* a primitive, or PRIMITIVES */
    _Atomic bool held, suspended;
    _Atomic bool hangs[PRIMITIVES];
    _Atomic unsigned hanging;
    _Atomic uint64_t writes_logged, deepest_ring;
    struct {
        uint64_t offset, bytes;
    } writes[LOGGED_WRITES];
};

static struct shared_state *shared;
static pid_t spared_process;
static bool syncs_replaced;
static void (*sync_substitute)(int fd);

void
intercept_start(void)
{
    struct shared_state *state = shared_alloc(sizeof *state);

    state->failing = state->to_hold = PRIMITIVES;
    shared = state;
}

void
intercept_replace_syncs(void (*substitute)(int fd))
{
    syncs_replaced = true;
    sync_substitute = substitute;
}

void
intercept_start_without_syncs(void)
{
    intercept_start();
    intercept_replace_syncs(NULL);
}

void
intercept_spare(bool spared)
{
    spared_process = spared ? getpid() : 0;
}

void
intercept_suspend(bool suspended)
{
    shared->suspended = suspended;
}

uint64_t
intercept_count(enum primitive primitive)
{
    return shared->counts[primitive];
}

static void
plan_failures(enum primitive primitive, uint64_t first, uint64_t last, int error)
{
    shared->failing = PRIMITIVES;
    shared->first_failing = first;
    shared->last_failing = last;
    shared->error = error;
    shared->failures = 0;
    shared->failing = (int) primitive;
}

void
intercept_fail_nth(enum primitive primitive, uint64_t nth, int error)
{
    uint64_t number = shared->counts[primitive] + nth;

    plan_failures(primitive, number, number, error);
}

void
intercept_fail_all(enum primitive primitive, int error)
{
    plan_failures(primitive, 0, UINT64_MAX, error);
}

void
intercept_fail_none(void)
{
    shared->failing = PRIMITIVES;
}

uint64_t
intercept_failures(void)
{
    return shared->failures;
}

void
intercept_hold_next(enum primitive primitive)
{
    shared->to_hold = (int) primitive;
}

void
intercept_await_held(void)
{
    while (!shared->held)
        test_pause();
}

void
intercept_let_go(void)
{
    shared->held = false;
}

void
intercept_hang_sick(enum primitive primitive)
{
    shared->hangs[primitive] = true;
}

void
intercept_cure(void)
{
    for (int primitive = 0; primitive < PRIMITIVES; primitive++)
        shared->hangs[primitive] = false;
}

unsigned
intercept_hanging(void)
{
    return shared->hanging;
}

const char *
intercept_writes(size_t unit)
{
    static char text[LOGGED_WRITES * 48];
    char *end = text;

    ck_assert_uint_le(shared->writes_logged, LOGGED_WRITES);
    *end = '\0';
    for (uint64_t i = 0; i < shared->writes_logged; i++)
        end += sprintf(end, "%s%" PRIu64 "+%" PRIu64, i ? " " : "", shared->writes[i].offset / unit,
                       shared->writes[i].bytes / unit);
    return text;
}

uint64_t
intercept_deepest_ring(void)
{
    return shared->deepest_ring;
}

/* Every intercepted call comes here first. True, with errno set, if it is to fail. */
static bool
fails(enum primitive primitive)
{
    if (!shared || shared->suspended || (spared_process && spared_process == getpid()))
        return false;

    uint64_t number = ++shared->counts[primitive];

    if (atomic_compare_exchange_strong(&shared->to_hold, &(int){(int) primitive}, PRIMITIVES))
        for (shared->held = true; shared->held;)
            test_pause();
    if (shared->failing != (int) primitive || number < shared->first_failing || number > shared->last_failing)
        return false;
    shared->failures++;
    errno = shared->error;
    return true;
}

static void
hang_if_sick(enum primitive primitive, int fd)
{
    char link[48];
    char path[PATH_MAX] = "";

    if (!shared || !shared->hangs[primitive])
        return;
    (void) snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0 || strncmp(basename(path), "sick", strlen("sick")) != 0)
        return;
    shared->hanging++;
    while (shared->hangs[primitive])
        test_pause();
    shared->hanging--;
}

static void
log_write(uint64_t offset, const struct iovec *parts, int count)
{
    uint64_t index = shared ? shared->writes_logged++ : LOGGED_WRITES;

    for (int i = 0; index < LOGGED_WRITES && i < count; i++) {
        shared->writes[index].offset = offset;
        shared->writes[index].bytes += parts[i].iov_len;
    }
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker chooses these names */

#define WRAP(type, name, ...)                                                                                \
    type __real_##name(__VA_ARGS__);                                                                         \
    type __wrap_##name(__VA_ARGS__);                                                                         \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t bytes)
{
    return fails(ON_ALLOCATE) ? NULL : __real_malloc(bytes);
}

WRAP(void *, calloc, size_t count, size_t bytes)
{
    return fails(ON_ALLOCATE) ? NULL : __real_calloc(count, bytes);
}

WRAP(void *, reallocarray, void *old, size_t count, size_t bytes)
{
    return fails(ON_ALLOCATE) ? NULL : __real_reallocarray(old, count, bytes);
}

WRAP(void *, mmap, void *address, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    return fails(ON_ALLOCATE) ? MAP_FAILED : __real_mmap(address, bytes, protection, flags, fd, offset);
}

/* Like the real one, it passes on six arguments however many it was given. */
long __wrap_syscall(long number, ...) __attribute__((no_sanitize_address));
long __real_syscall(long number, ...);

long
__wrap_syscall(long number, ...)
{
    long words[SYSCALL_ARGUMENTS];
    va_list arguments;

    if (number == SYS_openat2 && fails(ON_OPEN))
        return -1;
    va_start(arguments, number);
    for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    return __real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

WRAP(int, descriptor_reopen, int fd, int flags)
{
    hang_if_sick(ON_OPEN, fd);
    return fails(ON_OPEN) ? -1 : __real_descriptor_reopen(fd, flags);
}

WRAP(ssize_t, preadv2, int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    hang_if_sick(ON_READ, fd);
    return fails(ON_READ) ? -1 : __real_preadv2(fd, parts, count, offset, flags);
}

WRAP(ssize_t, pread, int fd, void *to, size_t bytes, off_t offset)
{
    hang_if_sick(ON_READ, fd);
    return fails(ON_READ) ? -1 : __real_pread(fd, to, bytes, offset);
}

WRAP(ssize_t, pwrite, int fd, const void *from, size_t bytes, off_t offset)
{
    log_write((uint64_t) offset, &(struct iovec){(void *) from, bytes}, 1);
    hang_if_sick(ON_WRITE, fd);
    return fails(ON_WRITE) ? -1 : __real_pwrite(fd, from, bytes, offset);
}

/* A ring's I/O is failed by giving it no descriptor, and then putting the planned error in place of EBADF. */
WRAP(uint32_t, ring_stage, struct ring *ring, const struct transfer *transfer, uint64_t tag)
{
    struct transfer staged = *transfer;

    if (shared && staged.is_write) {
        log_write(staged.offset, staged.parts, staged.part_count);
        shared->deepest_ring = max_u64(shared->deepest_ring, ring_in_flight(ring) + 1);
    }
    hang_if_sick(staged.is_write ? ON_WRITE : ON_READ, staged.fd);
    if (fails(staged.is_write ? ON_WRITE : ON_READ))
        staged.fd = -1;
    return __real_ring_stage(ring, &staged, tag);
}

WRAP(bool, ring_peek, const struct ring *ring, struct ring_event *event)
{
    bool found = __real_ring_peek(ring, event);

    if (found && event->result == -EBADF && shared && shared->failures > 0)
        event->result = -shared->error;
    return found;
}

static int
sync_unless_replaced(int (*real)(int fd), int fd)
{
    if (!syncs_replaced)
        return real(fd);
    if (sync_substitute)
        sync_substitute(fd);
    return 0;
}

WRAP(int, fdatasync, int fd)
{
    hang_if_sick(ON_SYNC, fd);
    return fails(ON_SYNC) ? -1 : sync_unless_replaced(__real_fdatasync, fd);
}

WRAP(int, fsync, int fd)
{
    return fails(ON_SYNC_DIRECTORY) ? -1 : sync_unless_replaced(__real_fsync, fd);
}

WRAP(int, ftruncate, int fd, off_t bytes)
{
    return fails(ON_TRUNCATE) ? -1 : __real_ftruncate(fd, bytes);
}

WRAP(int, posix_fallocate, int fd, off_t offset, off_t bytes)
{
    if (!fails(ON_RESERVE))
        return __real_posix_fallocate(fd, offset, bytes);
    __real_posix_fallocate(fd, offset, bytes / 2);
    return shared->error;
}

WRAP(int, renameat, int from_directory, const char *from, int to_directory, const char *to)
{
    return fails(ON_RENAME) ? -1 : __real_renameat(from_directory, from, to_directory, to);
}

WRAP(int, unlinkat, int directory, const char *path, int flags)
{
    return fails(ON_UNLINK) ? -1 : __real_unlinkat(directory, path, flags);
}

/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */
