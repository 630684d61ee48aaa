/* stub.c - reading and replacing pinpool.remote. */
#include "remote/stub.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/group.h"
#include "wal/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    TWO_TICKS_MS = 20,
    EARLIER_NAME_BYTES = sizeof BUCKET_EARLIER_STUBS + 17
};

static size_t
bytes_with(uint64_t notes)
{
    return sizeof(struct stub) + notes * sizeof(struct stub_note);
}

static int
fail_for_memory(void)
{
    return fail_os(ENOMEM, "cannot hold " BUCKET_STUB_NAME);
}

static int
read_whole(int fd, const char *name, struct stub **stub)
{
    size_t bytes = min_u64((uint64_t) lseek(fd, 0, SEEK_END), bytes_with(BUCKET_MOST_FILES));

    if (!(*stub = calloc(1, bytes + sizeof **stub)))
        return fail_for_memory();

    ssize_t got = disk_read(fd, *stub, bytes, 0, name);
    int status = got < 0 ? (int) got : bucket_check_seal(&(*stub)->seal, bytes, STUB_MAGIC, name);

    if (status == -EBADMSG || (status == 0 && ((*stub)->seal.number > BUCKET_MOST_FILES ||
                                               bytes != bytes_with((*stub)->seal.number))))
        return fail(EUCLEAN,
                    "%s is damaged. Put a sound copy back, or remove it and publish under another prefix",
                    name);
    return status;
}

/* One of zeros if there is none. */
static int
read_named(int dir_fd, const char *name, struct stub **stub)
{
    int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);

    *stub = NULL;
    if (fd < 0 && errno == ENOENT)
        return (*stub = calloc(1, sizeof **stub)) ? 0 : fail_for_memory();

    int status = fd < 0 ? fail_errno("cannot open %s", name) : read_whole(fd, name, stub);

    descriptor_close(&fd);
    return status;
}

static const char *
name_of_earlier(char name[EARLIER_NAME_BYTES], uint64_t place)
{
    (void) snprintf(name, EARLIER_NAME_BYTES, BUCKET_EARLIER_STUBS "/%016" PRIx64, place);
    return name;
}

int
stub_read(int dir_fd, uint64_t place, struct stub **stub)
{
    char name[EARLIER_NAME_BYTES];
    int status = read_named(dir_fd, BUCKET_STUB_NAME, stub);

    if (status < 0 || !(*stub)->seal.history || (*stub)->place == place ||
        faccessat(dir_fd, name_of_earlier(name, place), F_OK, 0) != 0)
        return status;
    free(*stub);
    return read_named(dir_fd, name, stub);
}

static int
write_as_earlier(int dir_fd, const struct stub *stub)
{
    char name[EARLIER_NAME_BYTES];

    if (mkdirat(dir_fd, BUCKET_EARLIER_STUBS, 0700) != 0 && errno != EEXIST)
        return fail_errno("cannot make " BUCKET_EARLIER_STUBS);
    group_share_directory(dir_fd, BUCKET_EARLIER_STUBS);

    int status =
        disk_replace(dir_fd, name_of_earlier(name, stub->place), stub, bytes_with(stub->seal.number));

    return status < 0 ? status : disk_sync_directory(dir_fd, BUCKET_EARLIER_STUBS);
}

int
stub_keep_displaced(int dir_fd, const struct stub *successor)
{
    struct stub *present;
    int status = read_named(dir_fd, BUCKET_STUB_NAME, &present);

    if (status == 0 && present->seal.history && present->seal.history != successor->seal.history &&
        present->place != successor->place)
        status = write_as_earlier(dir_fd, present);
    free(present);
    return status;
}

static int
remove_earlier(void *unused, int fd, const char *name)
{
    (void) unused;
    return *name == '.' || unlinkat(fd, name, 0) == 0 ? 0 : fail_errno("cannot empty " BUCKET_EARLIER_STUBS);
}

int
stub_forget_earlier(int dir_fd)
{
    int status = disk_list(dir_fd, BUCKET_EARLIER_STUBS, remove_earlier, NULL);

    return status == -ENOENT ? 0 : status < 0 ? status : disk_sync_directory(dir_fd, BUCKET_EARLIER_STUBS);
}

int
stub_write(int dir_fd, struct stub *stub)
{
    size_t bytes = bytes_with(stub->seal.number);

    bucket_seal(&stub->seal, bytes, STUB_MAGIC);
    return disk_replace(dir_fd, BUCKET_STUB_NAME, stub, bytes);
}

int
stub_clear_notes(struct stub **stub, uint64_t room)
{
    struct stub *resized = realloc(*stub, bytes_with(room));

    if (!resized)
        return fail_for_memory();
    resized->seal.number = 0;
    *stub = resized;
    return 0;
}

void
stub_let_time_pass(void)
{
    clock_sleep(TWO_TICKS_MS * NS_PER_MS);
}
