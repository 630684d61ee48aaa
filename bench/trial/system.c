/* system.c - the clock, text, files and processes. */
#include "bench/trial/system.h"

#include "bench/trial/work.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

uint64_t
clock_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t) now.tv_sec * 1000000000 + (uint64_t) now.tv_nsec;
}

char *
format_into(char *to, size_t to_bytes, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(to, to_bytes, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t) length >= to_bytes)
        trial_fail("longer than %zu bytes: %.60s...", to_bytes - 1, to);
    return to;
}

static int
compare_doubles(const void *left, const void *right)
{
    double first = *(const double *) left;
    double second = *(const double *) right;

    return (first > second) - (first < second);
}

double
quantile(double *values, size_t count, double fraction)
{
    double place = fraction * (double) (count - 1);
    size_t below = (size_t) place;
    size_t above = MIN(below + 1, count - 1);

    qsort(values, count, sizeof *values, compare_doubles);
    return values[below] + (values[above] - values[below]) * (place - (double) below);
}

int
file_open(const char *path, int flags)
{
    int fd = open(path, flags | O_CLOEXEC, 0644);

    if (fd < 0)
        trial_fail("cannot open %s: %s", path, strerror(errno));
    return fd;
}

void
file_system_sync(const char *path)
{
    int fd = file_open(path, O_RDONLY);

    if (syncfs(fd) != 0)
        trial_fail("cannot sync %s: %s", path, strerror(errno));
    close(fd);
}

void
pages_file_make(const char *path, uint32_t count)
{
    uint32_t page[PAGE_BYTES / sizeof(uint32_t)] = {0};
    char draft[PATH_MAX];
    int fd = file_open(FORMAT(draft, "%s.new", path), O_WRONLY | O_CREAT | O_TRUNC);

    for (uint32_t block = 0; block < count; block++) {
        page_fill(page, block);
        if (write(fd, page, sizeof page) != sizeof page)
            trial_fail("cannot write %s: is the disk full?", draft);
    }
    if (fsync(fd) != 0 || close(fd) != 0 || rename(draft, path) != 0)
        trial_fail("cannot finish %s: %s", path, strerror(errno));
}

/* Reads only what is missing, so that a file that is cached already costs almost nothing. */
static void
fill_segment(int fd, size_t bytes)
{
    static char chunk[1 << 20];
    unsigned char resident[sizeof chunk / 4096];
    size_t os_page_bytes = (size_t) getpagesize();
    char *mapping = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0);

    if (mapping == MAP_FAILED)
        trial_fail("cannot map a data file: %s", strerror(errno));
    for (size_t offset = 0; offset < bytes; offset += sizeof chunk) {
        size_t length = MIN(sizeof chunk, bytes - offset);
        bool cached = mincore(mapping + offset, length, resident) == 0 &&
                      memchr(resident, 0, length / os_page_bytes) == NULL;

        if (!cached && pread(fd, chunk, length, (off_t) offset) < 0)
            trial_fail("cannot read a data file: %s", strerror(errno));
    }
    munmap(mapping, bytes);
}

static void
drop_segment(int fd, size_t bytes)
{
    if (fdatasync(fd) != 0 || posix_fadvise(fd, 0, (off_t) bytes, POSIX_FADV_DONTNEED) != 0)
        trial_fail("cannot drop a data file from the OS cache");
}

static void
for_each_segment(const char *path, uint64_t bytes, void (*act)(int fd, size_t bytes))
{
    char name[PATH_MAX];

    FORMAT(name, "%s", path);
    for (unsigned next = 1; bytes > 0 && (next == 1 || access(name, F_OK) == 0); next++) {
        int fd = file_open(name, O_RDONLY);
        uint64_t size = (uint64_t) lseek(fd, 0, SEEK_END);
        uint64_t length = MIN(bytes, size);

        if (length > 0)
            act(fd, length);
        close(fd);
        bytes -= length;
        FORMAT(name, "%s.%u", path, next);
    }
}

void
os_cache_fill(const char *path, uint64_t bytes)
{
    for_each_segment(path, bytes, fill_segment);
}

void
os_cache_drop(const char *path, uint64_t bytes)
{
    for_each_segment(path, bytes, drop_segment);
}

void *
memory_shared(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED)
        trial_fail("cannot map memory: %s", strerror(errno));
    return memory;
}

pid_t
process_fork(void)
{
    pid_t pid = fork();

    if (pid < 0)
        trial_fail("cannot fork: %s", strerror(errno));
    return pid;
}

bool
process_wait(pid_t pid)
{
    int status;

    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        trial_fail("cannot wait for process %d: %s", (int) pid, strerror(errno));
    return status == 0;
}

bool
process_capture(const char *const argv[], char *output, size_t output_bytes)
{
    int fd = memfd_create("output", MFD_CLOEXEC);

    if (fd < 0)
        trial_fail("cannot keep the output of %s: %s", argv[0], strerror(errno));

    pid_t pid = process_fork();

    if (pid == 0) {
        dup2(fd, STDOUT_FILENO);
        execvp(argv[0], (char *const *) argv);
        _exit(127);
    }

    bool succeeded = process_wait(pid);
    ssize_t length = pread(fd, output, output_bytes - 1, 0);

    if (length < 0)
        trial_fail("cannot read the output of %s: %s", argv[0], strerror(errno));
    if (length > 0 && output[length - 1] == '\n')
        length--;
    output[length] = '\0';
    close(fd);
    return succeeded;
}
