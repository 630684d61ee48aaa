/* spool.c - see spool.h. */
#include "contrib/sqlite/logged/spool.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    KEPT_BYTES = 64 << 10,
    MEMORY_BYTES = 2 << 20,
    TEMPORARY = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_EXCLUSIVE |
                SQLITE_OPEN_DELETEONCLOSE | SQLITE_OPEN_TEMP_JOURNAL,
};

int
result_of_status(int status, int otherwise)
{
    switch (status) {
    case 0:
        return SQLITE_OK;
    case -ENOMEM:
        return SQLITE_IOERR_NOMEM;
    case -ENOSPC:
    case -EDQUOT:
    case -EFBIG:
        return SQLITE_FULL;
    default:
        return otherwise;
    }
}

static int
status_of_result(int result)
{
    return result == SQLITE_OK ? 0 : result == SQLITE_FULL ? -ENOSPC : -EIO;
}

static size_t
part_in_memory(size_t length, uint64_t offset)
{
    return offset >= MEMORY_BYTES ? 0 : offset + length <= MEMORY_BYTES ? length : MEMORY_BYTES - offset;
}

static int
reserve(struct spool *self, size_t bytes)
{
    size_t capacity = self->capacity ? self->capacity : KEPT_BYTES;

    while (capacity < bytes)
        capacity *= 2;

    char *memory = realloc(self->memory, capacity);

    if (!memory)
        return -ENOMEM;
    self->memory = memory;
    self->capacity = capacity;
    return 0;
}

static int
open_file(struct spool *self)
{
    sqlite3_file *file = calloc(1, (size_t) self->vfs->szOsFile);
    int status = file ? status_of_result(self->vfs->xOpen(self->vfs, NULL, file, TEMPORARY, NULL)) : -ENOMEM;

    if (status < 0)
        free(file);
    else
        self->file = file;
    return status;
}

int
spool_write(struct spool *self, const void *from, size_t length, uint64_t offset)
{
    size_t head = part_in_memory(length, offset);
    int status = 0;

    if (head > 0) {
        if (offset + head > self->capacity && (status = reserve(self, offset + head)) < 0)
            return status;
        memcpy(self->memory + offset, from, head);
    }
    if (head == length || (!self->file && (status = open_file(self)) < 0))
        return status;
    return status_of_result(self->file->pMethods->xWrite(self->file, (const char *) from + head,
                                                         (int) (length - head),
                                                         (sqlite3_int64) (offset + head - MEMORY_BYTES)));
}

int
spool_read(const struct spool *self, void *to, size_t length, uint64_t offset)
{
    size_t head = part_in_memory(length, offset);

    if (head > 0)
        memcpy(to, self->memory + offset, head);
    if (head == length)
        return 0;
    return status_of_result(self->file->pMethods->xRead(self->file, (char *) to + head, (int) (length - head),
                                                        (sqlite3_int64) (offset + head - MEMORY_BYTES)));
}

void
spool_free(struct spool *self)
{
    if (self->file)
        self->file->pMethods->xClose(self->file);
    free(self->file);
    free(self->memory);
    *self = (struct spool){.vfs = self->vfs};
}

void
spool_clear(struct spool *self)
{
    if (self->file || self->capacity > KEPT_BYTES)
        spool_free(self);
}
