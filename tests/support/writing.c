/* writing.c - a small pool, and files spelled as runs of letters. */
#include "tests/support/writing.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    LARGEST_BYTES = 32 << 20
};

static char scratch[LARGEST_BYTES];
static pid_t launcher;

pp_backend *
small_pool_start(const char *const settings[])
{
    const char *all[SMALL_POOL_SETTINGS] = {SMALL_SIZES, "shared_buffers=64", "segment_size=4",
                                            "max_files=16"};
    size_t count = 0;

    while (all[count])
        count++;
    while (settings && *settings) {
        ck_assert_uint_lt(count, SMALL_POOL_SETTINGS - 1);
        all[count++] = *settings++;
    }
    launcher = pool_start(all);
    return pool_attach();
}

pp_backend *
small_pool_start_in_mode(int index, const char *setting)
{
    struct io_mode mode;

    return io_mode_get(index, &mode) ? small_pool_start(SETTINGS(mode.method, mode.direct, setting)) : NULL;
}

void
small_pool_end(pp_backend *backend)
{
    assert_ok(pp_detach(backend));
    pool_assert_idle();
    ck_assert_uint_eq(pool_stat("workers_restarted"), 0);
    pool_stop();
}

pid_t
small_pool_launcher(void)
{
    return launcher;
}

pp_file *
must_open(pp_backend *backend, const char *path, unsigned flags)
{
    pp_file *file;

    assert_ok(pp_open(backend, path, flags, &file));
    return file;
}

pp_file *
must_make(pp_backend *backend, const char *path, const char *runs)
{
    put_on_disk(path, runs);
    return must_open(backend, path, 0);
}

pp_page
must_pin(pp_file *file, pp_block block, unsigned flags)
{
    pp_page page;

    assert_ok(pp_pin(file, block, flags, &page));
    return page;
}

static void
fill(void *bytes, size_t length, char letter)
{
    memset(bytes, letter == '_' ? 0 : letter, length);
}

void
must_edit(pp_page *page, size_t offset, size_t length, char letter)
{
    void *bytes;

    assert_ok(pp_edit(page, offset, length, &bytes));
    fill(bytes, length, letter);
}

int
try_write(pp_file *file, uint64_t offset, size_t length, char letter)
{
    fill(scratch, length, letter);

    ssize_t written = pp_pwrite(file, scratch, length, offset);

    return written < 0 ? (int) written : (size_t) written != length;
}

void
must_write(pp_file *file, uint64_t offset, size_t length, char letter)
{
    assert_ok(try_write(file, offset, length, letter));
}

const char *
runs_of(const void *bytes, size_t length)
{
    static char text[512];
    const char *letters = bytes;
    size_t used = 0;

    text[0] = '\0';
    for (size_t start = 0, end; start < length && used < sizeof text; start = end) {
        for (end = start; end < length && letters[end] == letters[start];)
            end++;
        used += (size_t) snprintf(text + used, sizeof text - used, "%s%c%zu", used ? " " : "",
                                  letters[start] ? letters[start] : '_', end - start);
    }
    return text;
}

const char *
runs_in_pool(pp_file *file)
{
    ssize_t length = pp_pread(file, scratch, sizeof scratch, 0);
    uint64_t size;

    ck_assert_msg(length >= 0, "pp_pread gave %zd: %s", length, pp_errmsg());
    assert_ok(pp_size(file, &size));
    ck_assert_uint_eq(size, length);
    return runs_of(scratch, size);
}

const char *
runs_on_disk(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0 && errno == ENOENT)
        return "missing";

    ssize_t length = read(fd, scratch, sizeof scratch);

    ck_assert_int_ge(length, 0);
    close(fd);
    return runs_of(scratch, (size_t) length);
}

void
put_on_disk(const char *path, const char *runs)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    size_t length = 0;

    for (char *end; *runs; runs = end + (*end == ' ')) {
        size_t run = strtoul(runs + 1, &end, 10);

        fill(scratch + length, run, *runs);
        length += run;
    }
    ck_assert_int_eq(write(fd, scratch, length), length);
    ck_assert_int_eq(ftruncate(fd, (off_t) length), 0);
    close(fd);
}

struct errand {
    int (*call)(pp_file *file);
    const char *path;
};

static int
run_errand(void *arg)
{
    const struct errand *errand = arg;
    pp_backend *backend = pool_attach();

    assert_ok(errand->call(must_open(backend, errand->path, 0)));
    return pp_detach(backend);
}

pid_t
start_call(int (*call)(pp_file *file), const char *path)
{
    return child_start(run_errand, &(struct errand){call, path});
}
