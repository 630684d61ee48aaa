/* journal.c - writes and reads the format of https://sqlite.org/fileformat2.html#the_write_ahead_log. */
#include "contrib/sqlite/logged/journal.h"

#include <errno.h>

SQLITE_EXTENSION_INIT3

enum {
    MAGIC = 0x377f0682, /* plus 1 if the checksums take words as big-endian */
    FORMAT = 3007000,

    HEAD_FORMAT = 4,
    HEAD_PAGE_BYTES = 8,
    HEAD_SALT = 16,
    HEAD_SUMS = 24,
    HEAD_BYTES = 32,

    FRAME_PAGES_AFTER = 4, /* 0 unless it ends a transaction. The page's number, from 1, comes before */
    FRAME_SALT = 8,
    FRAME_SUMS = 16,
    FRAME_BYTES = 24,

    SALT_BYTES = 8,
};

/* A place in the journal. Each checksum covers all that comes before it. */
struct cursor {
    struct store *store;
    uint64_t offset;
    uint32_t page_bytes;
    bool big_endian;
    uint32_t sums[2];
    uint8_t head[HEAD_BYTES];
    uint8_t frame[FRAME_BYTES];
};

static void
add_to_sums(struct cursor *cursor, const uint8_t *bytes, size_t length)
{
    uint32_t first = cursor->sums[0];
    uint32_t second = cursor->sums[1];
    uint32_t words[2];

    for (size_t at = 0; at < length; at += sizeof words) {
        memcpy(words, bytes + at, sizeof words);
        first += (cursor->big_endian ? be32toh(words[0]) : le32toh(words[0])) + second;
        second += (cursor->big_endian ? be32toh(words[1]) : le32toh(words[1])) + first;
    }
    cursor->sums[0] = first;
    cursor->sums[1] = second;
}

/* The frame's page is the store's. */
static void
pass_frame(struct cursor *cursor)
{
    add_to_sums(cursor, cursor->frame, FRAME_SALT);
    add_to_sums(cursor, cursor->store->page, cursor->page_bytes);
    cursor->offset += FRAME_BYTES + cursor->page_bytes;
}

/* ---- Writing ---- */

static void
put_sums(const struct cursor *cursor, uint8_t *to)
{
    put_be32(to, cursor->sums[0]);
    put_be32(to + sizeof *cursor->sums, cursor->sums[1]);
}

static int
write_head(struct cursor *cursor)
{
    put_be32(cursor->head, MAGIC);
    put_be32(cursor->head + HEAD_FORMAT, FORMAT);
    put_be32(cursor->head + HEAD_PAGE_BYTES, cursor->page_bytes);
    sqlite3_randomness(SALT_BYTES, cursor->head + HEAD_SALT);
    add_to_sums(cursor, cursor->head, HEAD_SUMS);
    put_sums(cursor, cursor->head + HEAD_SUMS);
    cursor->offset = HEAD_BYTES;
    return store_write(cursor->store, cursor->store->journal, cursor->head, HEAD_BYTES, 0);
}

static int
write_frame(struct cursor *cursor, const struct draft *draft, uint64_t page, uint64_t pages_after)
{
    struct store *store = cursor->store;
    uint64_t offset = cursor->offset;
    int status = draft_read(draft, store->page, cursor->page_bytes, page * cursor->page_bytes);

    put_be32(cursor->frame, (uint32_t) page + 1);
    put_be32(cursor->frame + FRAME_PAGES_AFTER, (uint32_t) pages_after);
    memcpy(cursor->frame + FRAME_SALT, cursor->head + HEAD_SALT, SALT_BYTES);
    pass_frame(cursor);
    put_sums(cursor, cursor->frame + FRAME_SUMS);
    if (status < 0 || (status = store_write(store, store->journal, cursor->frame, FRAME_BYTES, offset)) < 0)
        return status;
    return store_write(store, store->journal, store->page, cursor->page_bytes, offset + FRAME_BYTES);
}

/* Frames have the size that the database's pages will have, which a VACUUM can make other than the draft's.
 */
int
journal_write(const struct draft *draft)
{
    uint8_t size[2];
    int status = draft_read(draft, size, sizeof size, AT_PAGE_BYTES);

    if (status < 0)
        return status;

    /* Big-endian, with 1 for 65536. */
    struct cursor cursor = {.store = draft->store, .page_bytes = (uint32_t) (size[0] << 8 | size[1] << 16)};

    if (!is_page_size(cursor.page_bytes))
        return attachment_fail(&draft->store->attachment, EBADMSG, "the header has no valid page size");

    uint64_t pages_after = draft->bytes / cursor.page_bytes;
    uint64_t previous = 0;

    status = write_head(&cursor);
    for (uint32_t i = 0; status == 0 && i < draft->count; i++) {
        uint64_t start = (uint64_t) draft->pages[i] * draft->page_bytes;

        for (uint64_t at = start; status == 0 && at < start + draft->page_bytes; at += cursor.page_bytes) {
            uint64_t page = at / cursor.page_bytes;

            if (page > 0 && page != previous && page < pages_after)
                status = write_frame(&cursor, draft, page, 0);
            previous = page;
        }
    }
    return status < 0 ? status : write_frame(&cursor, draft, 0, pages_after);
}

/* ---- Reading. The journal may also be a WAL that plain connections left, with many transactions ---- */

static bool
has_sums(const struct cursor *cursor, const uint8_t *from)
{
    return get_be32(from) == cursor->sums[0] && get_be32(from + sizeof *cursor->sums) == cursor->sums[1];
}

/* 1 if it is valid, else 0. */
static int
read_head(struct cursor *cursor)
{
    int status = store_read(cursor->store, cursor->store->journal, cursor->head, HEAD_BYTES, 0);

    cursor->big_endian = get_be32(cursor->head) & 1;
    cursor->page_bytes = get_be32(cursor->head + HEAD_PAGE_BYTES);
    cursor->offset = HEAD_BYTES;
    add_to_sums(cursor, cursor->head, HEAD_SUMS);
    if (status < 0 || (get_be32(cursor->head) & ~1U) != MAGIC || !is_page_size(cursor->page_bytes) ||
        !has_sums(cursor, cursor->head + HEAD_SUMS))
        return status;
    if (get_be32(cursor->head + HEAD_FORMAT) != FORMAT)
        return attachment_fail(&cursor->store->attachment, EPROTO, "its WAL has an unknown format");
    return 1;
}

static int
read_frame(const struct cursor *cursor, uint8_t frame[FRAME_BYTES], uint64_t offset)
{
    struct store *store = cursor->store;
    int status = store_read(store, store->journal, frame, FRAME_BYTES, offset);

    return status < 0
               ? status
               : store_read(store, store->journal, store->page, cursor->page_bytes, offset + FRAME_BYTES);
}

/* Finds where the last whole transaction ends, and the database's size after it. */
static int
find_end(struct cursor *cursor, uint64_t *end, uint64_t *database_bytes)
{
    uint64_t bytes;
    int status = store_size(cursor->store, cursor->store->journal, &bytes);

    while (status == 0 && cursor->offset + FRAME_BYTES + cursor->page_bytes <= bytes &&
           (status = read_frame(cursor, cursor->frame, cursor->offset)) == 0) {
        uint64_t pages_after = get_be32(cursor->frame + FRAME_PAGES_AFTER);

        pass_frame(cursor);
        if (get_be32(cursor->frame) == 0 || !has_sums(cursor, cursor->frame + FRAME_SUMS) ||
            memcmp(cursor->frame + FRAME_SALT, cursor->head + HEAD_SALT, SALT_BYTES) != 0)
            break;
        if (pages_after > 0) {
            *end = cursor->offset;
            *database_bytes = pages_after * cursor->page_bytes;
        }
    }
    return status;
}

int
journal_apply(struct store *store)
{
    struct cursor cursor = {.store = store};
    uint64_t end = 0;
    uint64_t database_bytes = UINT64_MAX;
    int status = read_head(&cursor);

    if (status > 0)
        status = find_end(&cursor, &end, &database_bytes);
    for (uint64_t at = HEAD_BYTES; status == 0 && at < end; at += FRAME_BYTES + cursor.page_bytes) {
        status = read_frame(&cursor, cursor.frame, at);

        uint64_t offset = (uint64_t) (get_be32(cursor.frame) - 1) * cursor.page_bytes;

        if (status == 0 && offset < database_bytes)
            status = store_patch(store, cursor.page_bytes, offset);
    }
    if (status == 0)
        status = store_cut(store, store->database, database_bytes);
    return status < 0 ? status : store_cut(store, store->journal, 0);
}
