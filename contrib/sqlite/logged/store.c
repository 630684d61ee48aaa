/* store.c - see store.h. */
#include "contrib/sqlite/logged/store.h"

#include <errno.h>
#include <unistd.h>

enum {
    WORD_BYTES = 8,
    STRIDE_BYTES = 256, /* that one memcmp passes over */
    GAP_BYTES = 32,     /* fewer equal bytes cost less to log than a range of their own does */
    PINNED_TRIES = 2000,
    PINNED_PAUSE_US = 1000,
};

/* clang-format off */
const uint8_t blank_database[SMALLEST_PAGE_BYTES] = {
    'S', 'Q', 'L', 'i', 't', 'e', ' ', 'f', 'o', 'r', 'm', 'a', 't', ' ', '3', 0,
    [AT_PAGE_BYTES] = 2, 0, VERSION_OF_ROLLBACK, VERSION_OF_ROLLBACK, 0, 64, 32, 32,
    [31] = 1,                                    /* pages */
    [DATABASE_HEADER_BYTES] = 13, 0, 0, 0, 0, 2, /* a table's leaf, whose cells begin at its end */
};
/* clang-format on */

/* Our short lock_timeout is meant for SQLite's locks. Others, such as a backup, hold these pages briefly. */
int
store_read(struct store *self, pp_file *file, void *to, size_t length, uint64_t offset)
{
    ssize_t found;

    while ((found = pp_pread(file, to, length, offset)) == -ETIMEDOUT)
        continue;
    if (found < 0)
        return attachment_check(&self->attachment, (int) found);
    memset((char *) to + found, 0, length - (size_t) found);
    return 0;
}

/* In a transaction, one that timed out makes the commit fail with -ECANCELED. */
int
store_write(struct store *self, pp_file *file, const void *from, size_t length, uint64_t offset)
{
    ssize_t written;

    while ((written = pp_pwrite(file, from, length, offset)) == -ETIMEDOUT)
        continue;
    return written < 0 ? attachment_check(&self->attachment, (int) written) : 0;
}

int
store_size(struct store *self, pp_file *file, uint64_t *bytes)
{
    return attachment_check(&self->attachment, pp_size(file, bytes));
}

/* The pins are those of a tool, or of a connection that was killed and is about to be reclaimed. */
static bool
outwait_pins(int status, int *tries)
{
    if ((status != -EBUSY && status != -ETIMEDOUT) || ++*tries == PINNED_TRIES)
        return false;
    usleep(PINNED_PAUSE_US);
    return true;
}

int
store_cut(struct store *self, pp_file *file, uint64_t bytes)
{
    uint64_t old_bytes;
    int status = store_size(self, file, &old_bytes);

    if (status < 0 || old_bytes <= bytes)
        return status;
    for (int tries = 0; outwait_pins(status = pp_truncate(file, bytes), &tries);)
        continue;
    return attachment_check(&self->attachment, status);
}

int
store_evict(struct store *self, pp_file *file)
{
    int status;

    for (int tries = 0; outwait_pins(status = pp_evict(file), &tries);)
        continue;
    return attachment_check(&self->attachment, status);
}

int
store_snapshot(struct store *self, struct snapshot *snapshot)
{
    uint8_t header[DATABASE_HEADER_BYTES];
    int status = store_size(self, self->database, &snapshot->bytes);

    if (status < 0 || (status = store_read(self, self->database, header, sizeof header, 0)) < 0)
        return status;
    if (snapshot->bytes == sizeof blank_database && memcmp(header, blank_database, sizeof header) == 0)
        snapshot->bytes = 0;
    snapshot->counter = get_be32(header + AT_COUNTER);
    memcpy(snapshot->versions, header + AT_WRITE_VERSION, sizeof snapshot->versions);
    return 0;
}

static bool
differs(const struct store *self, size_t at, size_t length)
{
    return memcmp(self->page + at, self->before + at, length) != 0;
}

static size_t
next_difference(const struct store *self, size_t at, size_t length)
{
    while (at + STRIDE_BYTES <= length && !differs(self, at, STRIDE_BYTES))
        at += STRIDE_BYTES;
    while (at < length && !differs(self, at, WORD_BYTES))
        at += WORD_BYTES;
    return at;
}

static size_t
end_of_difference(const struct store *self, size_t start, size_t length)
{
    size_t end = start + WORD_BYTES;

    for (size_t at = end; at < length && at < end + GAP_BYTES; at += WORD_BYTES)
        if (differs(self, at, WORD_BYTES))
            end = at + WORD_BYTES;
    return end;
}

int
store_patch(struct store *self, size_t length, uint64_t offset)
{
    uint64_t bytes;
    int status = store_size(self, self->database, &bytes);

    if (status < 0 || (status = store_read(self, self->database, self->before, length, offset)) < 0)
        return status;
    if (offset + length > bytes) /* the file must grow, even by zeros */
        self->before[length - 1] = (uint8_t) ~self->page[length - 1];
    for (size_t start = 0, end = 0; status == 0 && (start = next_difference(self, end, length)) < length;) {
        end = end_of_difference(self, start, length);
        status = store_write(self, self->database, self->page + start, end - start, offset + start);
    }
    return status;
}
