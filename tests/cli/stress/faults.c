/*
 * faults.c - linked into a copy of the command, in which one call then breaks a promise. STRESS_FAULT says
 * which.
 *
 * A call that stops halfway gives -ETIMEDOUT. The stress test excuses that if lock_timeout is set, and leaves
 * the step for the next keeper to judge, just as a kill would.
 */
#include "pinpool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define WRAP(name)                                                                                           \
    __typeof__(pp_##name) real_##name __asm__("__real_pp_" #name);                                           \
    __typeof__(pp_##name) faulty_##name __asm__("__wrap_pp_" #name)

WRAP(truncate);
WRAP(rename);
WRAP(unlink);
WRAP(open);
WRAP(size);
WRAP(pread);

/* Opened for reading, and not asked for its size: a visitor's, since an audit does ask. */
static const pp_file *unmeasured;

static bool
has_fault(const char *name)
{
    const char *chosen = getenv("STRESS_FAULT");

    return chosen && strcmp(chosen, name) == 0;
}

/* No write of the stress test has this byte. */
static void
spoil(pp_file *file, uint64_t offset)
{
    (void) pp_pwrite(file, "\2", 1, offset);
}

static void
spoil_first_byte(pp_backend *backend, const char *path, unsigned flags)
{
    pp_file *file;

    if (real_open(backend, path, flags, &file) == 0) {
        spoil(file, 0);
        (void) pp_close(file);
    }
}

int
faulty_truncate(pp_file *file, uint64_t bytes)
{
    uint64_t old_bytes = 0;

    if (has_fault("truncate is busy"))
        return -EBUSY;
    (void) real_size(file, &old_bytes);
    if (has_fault("truncate stops halfway") && real_truncate(file, (old_bytes + bytes) / 2) == 0)
        return -ETIMEDOUT;
    if (has_fault("truncate uncovers a byte") && bytes > old_bytes)
        spoil(file, old_bytes);
    return real_truncate(file, has_fault("truncate rounds up") ? (bytes + 511) / 512 * 512 : bytes);
}

int
faulty_rename(pp_backend *backend, const char *from, const char *to)
{
    if (has_fault("rename does nothing"))
        return 0;
    if (has_fault("rename stops halfway") && real_unlink(backend, to, 0) == 0)
        return -ETIMEDOUT;

    int status = real_rename(backend, from, to);

    if (has_fault("rename brings a foreign byte"))
        spoil_first_byte(backend, to, 0);
    return status;
}

int
faulty_unlink(pp_backend *backend, const char *path, unsigned flags)
{
    if (has_fault("unlink does nothing"))
        return 0;
    if (has_fault("unlink is busy"))
        return -EBUSY;
    if (!has_fault("unlink stops halfway"))
        return real_unlink(backend, path, flags);
    spoil_first_byte(backend, path, flags);
    return -ETIMEDOUT;
}

int
faulty_open(pp_backend *backend, const char *path, unsigned flags, pp_file **file)
{
    int status = real_open(backend, path, flags, file);

    unmeasured = flags & PP_RDONLY ? *file : NULL;
    return status;
}

int
faulty_size(pp_file *file, uint64_t *bytes)
{
    unmeasured = NULL;
    return real_size(file, bytes);
}

ssize_t
faulty_pread(pp_file *file, void *to, size_t length, uint64_t offset)
{
    ssize_t copied = real_pread(file, to, length, offset);

    if (copied > 0 && file == unmeasured && has_fault("a visitor reads a foreign byte"))
        ((char *) to)[copied - 1] = '\2';
    return copied;
}
