/*
 * store.h - the committed bytes of a logged database, and the little that the VFS knows of their format
 * (https://sqlite.org/fileformat2.html).
 *
 * Here and in the other parts of logged/, calls return 0 or a negative errno, with the cause in the
 * attachment.
 */
#ifndef CONTRIB_SQLITE_LOGGED_STORE_H
#define CONTRIB_SQLITE_LOGGED_STORE_H

#include "contrib/sqlite/attachment.h"

#include <endian.h>
#include <string.h>

enum {
    SMALLEST_PAGE_BYTES = 512,
    LARGEST_PAGE_BYTES = 65536,

    /* In the database's header. */
    AT_PAGE_BYTES = 16,
    AT_WRITE_VERSION = 18,
    AT_READ_VERSION = 19,
    AT_COUNTER = 24,
    AT_VALID_FOR = 92,
    DATABASE_HEADER_BYTES = 100,

    VERSION_OF_ROLLBACK = 1,
    VERSION_OF_WAL = 2,
};

struct store {
    struct attachment attachment;
    pp_file *database; /* both are PP_LOGGED, and NULL unless we are behind the fence */
    pp_file *journal;
    uint8_t *page;   /* room for the largest, for whoever calls store_patch() */
    uint8_t *before; /* and for its own use */
};

/* What a transaction starts from. */
struct snapshot {
    uint64_t bytes; /* 0 for the blank database */
    uint32_t counter;
    uint8_t versions[2];
};

/*
 * A database of one small page, with no tables and a change counter of 0. It stands in for an empty file,
 * whose fence SQLite would remove.
 */
extern const uint8_t blank_database[SMALLEST_PAGE_BYTES];

static inline uint32_t
get_be32(const uint8_t *from)
{
    uint32_t value;

    memcpy(&value, from, sizeof value);
    return be32toh(value);
}

static inline void
put_be32(uint8_t *to, uint32_t value)
{
    value = htobe32(value);
    memcpy(to, &value, sizeof value);
}

static inline bool
is_page_size(uint64_t bytes)
{
    return bytes >= SMALLEST_PAGE_BYTES && bytes <= LARGEST_PAGE_BYTES && (bytes & (bytes - 1)) == 0;
}

/* These wait for as long as it takes. A read gives zeros past the end. */
int store_read(struct store *self, pp_file *file, void *to, size_t length, uint64_t offset);
int store_write(struct store *self, pp_file *file, const void *from, size_t length, uint64_t offset);
int store_size(struct store *self, pp_file *file, uint64_t *bytes);
/* Does nothing to a file that is no longer than that. */
int store_cut(struct store *self, pp_file *file, uint64_t bytes);
int store_evict(struct store *self, pp_file *file);

int store_snapshot(struct store *self, struct snapshot *snapshot);
/* Writes `page` to the database, but only the parts that differ: the log takes all that is written. */
int store_patch(struct store *self, size_t length, uint64_t offset);

#endif
