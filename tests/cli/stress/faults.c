/*
 * faults.c - linked into a copy of the command, in which one call then breaks a promise. STRESS_FAULT says
 * which.
 *
 * A call that stops halfway gives -ETIMEDOUT. The stress test excuses that if lock_timeout is set, and leaves
 * the step for the next keeper to judge, just as a kill would.
 */
#include "cli/stress/journal.h"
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
WRAP(pin);
WRAP(append);
WRAP(await);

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

int
faulty_pin(pp_file *file, pp_block block, unsigned flags, pp_page *page)
{
    return real_pin(file, block, has_fault("a hold keeps nothing") ? flags & ~(unsigned) PP_HOLD : flags,
                    page);
}

/* A forged receipt is what a pool would leave that ran or recovered its transactions in another order. */
int
faulty_append(pp_file *file, const void *from, size_t length, uint64_t *offset)
{
    struct receipt receipt;

    memcpy(&receipt, from, length);
    if (has_fault("transactions run backwards"))
        receipt.ticket = ~receipt.ticket;
    if (has_fault("a commit outlives an earlier one"))
        receipt.horizon.parts[HORIZON_JOURNALS] += 1 << 20;
    receipt.is_rolled_back |= has_fault("a rollback leaves its append");
    receipt.seal = receipt_seal(&receipt) + has_fault("an append is torn");
    return real_append(file, &receipt, length, offset);
}

int
faulty_await(pp_backend *backend, uint64_t mark, unsigned flags)
{
    bool is_hasty = has_fault("await does not wait");
    int status = real_await(backend, mark, is_hasty ? PP_NOWAIT : flags);

    if (status == -ENOTRECOVERABLE && has_fault("await forgets a crash"))
        return 0;
    return status == -EAGAIN && is_hasty ? 0 : status;
}
