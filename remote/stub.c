/* stub.c - reading and replacing pinpool.remote. */
#include "remote/stub.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "wal/disk.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    TWO_TICKS_MS = 20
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
read_whole(int fd, struct stub **stub)
{
    size_t bytes = min_u64((uint64_t) lseek(fd, 0, SEEK_END), bytes_with(BUCKET_MOST_FILES));

    if (!(*stub = calloc(1, bytes + sizeof **stub)))
        return fail_for_memory();

    ssize_t got = disk_read(fd, *stub, bytes, 0, BUCKET_STUB_NAME);
    int status = got < 0 ? (int) got : bucket_check_seal(&(*stub)->seal, bytes, STUB_MAGIC, BUCKET_STUB_NAME);

    if (status == -EBADMSG || (status == 0 && ((*stub)->seal.number > BUCKET_MOST_FILES ||
                                               bytes != bytes_with((*stub)->seal.number))))
        return fail(EUCLEAN, BUCKET_STUB_NAME " is damaged. Put a sound copy back, or remove it and publish "
                                              "under another prefix");
    return status;
}

int
stub_read(int dir_fd, struct stub **stub)
{
    int fd = openat(dir_fd, BUCKET_STUB_NAME, O_RDONLY | O_CLOEXEC);

    *stub = NULL;
    if (fd < 0 && errno == ENOENT)
        return (*stub = calloc(1, sizeof **stub)) ? 0 : fail_for_memory();

    int status = fd < 0 ? fail_errno("cannot open " BUCKET_STUB_NAME) : read_whole(fd, stub);

    descriptor_close(&fd);
    return status;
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
