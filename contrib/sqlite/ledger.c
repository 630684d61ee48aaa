/* ledger.c - reads and edits NAME-pool. Each edit is one commit, so a kill leaves it made or not made. */
#include "contrib/sqlite/ledger.h"

#include <errno.h>
#include <string.h>

#define MAGIC "pinpool2"

enum {
    MAP_OFFSET = 128,
    GRAIN_BYTES = 4096, /* of the database, for each bit of the map */
    GRAINS_PER_WORD = 64,
    SPAN_BYTES = GRAIN_BYTES * GRAINS_PER_WORD, /* of the database, for each word */
    CLEAR_BYTES = 4096,
    MISSES_PER_RESET = 4, /* what its call to a worker costs, besides the pages that it drops */
};

struct head {
    char magic[sizeof MAGIC - 1];
    uint64_t inode; /* connections to a database that was replaced share this file with the new ones */
    uint64_t covered_bytes; /* nothing is known of the rest, so it is read from the file and needs no marks */
    uint64_t has_marks;     /* spares readers the map */
    uint64_t detour_batches; /* since the last reset */
    struct stamp stamp;
};

_Static_assert(sizeof(struct head) <= MAP_OFFSET, "the head ends before the map begins");

static uint64_t
page_bytes(const struct attachment *attachment)
{
    return pp_page_size(attachment->handles.backend);
}

static uint64_t
end_of_map(uint64_t database_bytes)
{
    return MAP_OFFSET + (database_bytes + SPAN_BYTES - 1) / SPAN_BYTES * sizeof(uint64_t);
}

/* ---- Bytes that lie within one page ---- */

static inline int
look(const struct attachment *attachment, uint64_t offset, void *to, size_t length)
{
    uint64_t size = offset ? page_bytes(attachment) : MAP_OFFSET;
    pp_view view;

    do {
        int status = pp_peek(attachment->handles.ledger, offset / size, &view);

        if (status < 0)
            return status;
        memcpy(to, (const char *) view.data + offset % size, length);
    } while (!pp_view_valid(&view));
    return 0;
}

static int
edit_start(const struct attachment *attachment, uint64_t offset, size_t length, pp_page *page, void **bytes)
{
    uint64_t size = page_bytes(attachment);
    int status = pp_pin(attachment->handles.ledger, offset / size, PP_EXCLUSIVE, page);

    if (status == 0 && (status = pp_edit(page, offset % size, length, bytes)) < 0)
        pp_release(page);
    return status;
}

static int
edit_finish(const struct attachment *attachment, pp_page *page)
{
    int status = pp_commit(attachment->handles.backend);

    pp_release(page);
    return status;
}

/* ---- The head ---- */

static bool
is_ours(const struct attachment *attachment, const struct head *head)
{
    return memcmp(head->magic, MAGIC, sizeof head->magic) == 0 && head->inode == attachment->inode;
}

/* 1 if it is about this database. If not, it gives 0 and a head that covers nothing. */
static inline int
head_get(const struct attachment *attachment, struct head *head)
{
    int status = look(attachment, 0, head, sizeof *head);

    if (status == 0 && is_ours(attachment, head))
        return 1;
    *head = (struct head){0};
    return status == -ERANGE ? 0 : status;
}

/* Sets one field, if the head is about this database. */
static int
head_set(const struct attachment *attachment, size_t offset, const void *value, size_t length)
{
    pp_page page;
    void *head;
    int status = edit_start(attachment, 0, sizeof(struct head), &page, &head);

    if (status != 0)
        return status == -ERANGE ? 0 : status;
    if (is_ours(attachment, head))
        memcpy((char *) head + offset, value, length);
    return edit_finish(attachment, &page);
}

static int
head_set_number(const struct attachment *attachment, size_t offset, uint64_t value)
{
    return head_set(attachment, offset, &value, sizeof value);
}

/* A power cut can leave the map short. Writers cannot mark what is missing, so readers must not start on it.
 */
int
ledger_get_stamp(const struct attachment *attachment, struct stamp *stamp)
{
    struct head head;
    uint64_t bytes;
    int status = head_get(attachment, &head);

    *stamp = head.stamp;
    if (status <= 0 || (status = pp_size(attachment->handles.ledger, &bytes)) < 0)
        return status;
    return bytes >= end_of_map(head.covered_bytes);
}

int
ledger_set_stamp(const struct attachment *attachment, const struct stamp *stamp)
{
    return head_set(attachment, offsetof(struct head, stamp), stamp, sizeof *stamp);
}

/* The pool could not read a page that the file has only in part, while it believes in the old size. */
int
ledger_cut(const struct attachment *attachment, uint64_t bytes)
{
    struct head head;
    int status = head_get(attachment, &head);

    if (status < 0 || head.covered_bytes <= bytes)
        return status < 0 ? status : 0;
    return head_set_number(attachment, offsetof(struct head, covered_bytes),
                           bytes - bytes % page_bytes(attachment));
}

/* Two readers can count as one, which only puts the reset off. */
int
ledger_count_detours(const struct attachment *attachment)
{
    struct head head;
    int status = head_get(attachment, &head);

    if (status < 0)
        return status;
    if (head.covered_bytes == 0 ||
        head.detour_batches >= head.covered_bytes / page_bytes(attachment) + MISSES_PER_RESET)
        return 1;
    return head_set_number(attachment, offsetof(struct head, detour_batches), head.detour_batches + 1);
}

/* ---- The map ---- */

/* The bits of one word of the map that stand for a range of the database. */
struct bits {
    uint64_t offset; /* in the ledger */
    uint64_t mask;
};

/* Takes the first word's worth off the range from *start to end. */
static struct bits
next_bits(uint64_t *start, uint64_t end)
{
    uint64_t word = *start / SPAN_BYTES;
    uint64_t stop = end < (word + 1) * SPAN_BYTES ? end : (word + 1) * SPAN_BYTES;
    uint64_t first = *start / GRAIN_BYTES % GRAINS_PER_WORD;
    uint64_t last = (stop - 1) / GRAIN_BYTES % GRAINS_PER_WORD;

    *start = stop;
    return (struct bits){MAP_OFFSET + word * sizeof word,
                         (UINT64_MAX << first) & (UINT64_MAX >> (GRAINS_PER_WORD - 1 - last))};
}

int
ledger_vouches_for(const struct attachment *attachment, uint64_t offset, size_t length)
{
    uint64_t end = offset + length;
    struct head head;
    int status = head_get(attachment, &head);

    if (status > 0 && head.has_marks && end <= head.covered_bytes) {
        while (offset < end) {
            struct bits bits = next_bits(&offset, end);
            uint64_t word;

            status = look(attachment, bits.offset, &word, sizeof word);
            if (status < 0 || (word & bits.mask))
                return status;
        }
        /* A connection to a file that has taken our name may have cleared the marks, after it took the head.
         */
        status = head_get(attachment, &head);
    }
    return status < 0 ? status : end <= head.covered_bytes;
}

static int
set_bits(const struct attachment *attachment, struct bits bits)
{
    uint64_t word;
    pp_page page;
    void *bytes;
    int status = look(attachment, bits.offset, &word, sizeof word);

    if (status == 0 && (word & bits.mask) == bits.mask)
        return 0;
    if (status != 0 || (status = edit_start(attachment, bits.offset, sizeof word, &page, &bytes)) != 0)
        return status == -ERANGE ? 0 : status; /* see ledger_get_stamp() */
    *(uint64_t *) bytes |= bits.mask;
    return edit_finish(attachment, &page);
}

int
ledger_mark(const struct attachment *attachment, uint64_t offset, size_t length)
{
    struct head head;
    int status = head_get(attachment, &head);
    uint64_t end = offset + length < head.covered_bytes ? offset + length : head.covered_bytes;

    if (offset < end && !head.has_marks)
        status = head_set_number(attachment, offsetof(struct head, has_marks), true);
    while (status >= 0 && offset < end)
        status = set_bits(attachment, next_bits(&offset, end));
    return status < 0 ? status : 0;
}

/* ---- Starting afresh ---- */

static int
store(const struct attachment *attachment, const void *from, size_t length, uint64_t offset)
{
    ssize_t copied = pp_pwrite(attachment->handles.ledger, from, length, offset);

    return copied < 0 ? (int) copied : 0;
}

/* pp_extend reserves the space, so a full disk cannot leave the pool with a page that it cannot write. */
static int
make_room(const struct attachment *attachment, uint64_t needed)
{
    uint64_t size = page_bytes(attachment);
    uint64_t bytes;
    pp_block first;
    int status = pp_size(attachment->handles.ledger, &bytes);

    if (status < 0 || (bytes >= needed && bytes % size == 0))
        return status;
    return pp_extend(attachment->handles.ledger,
                     bytes < needed ? (uint32_t) ((needed - bytes + size - 1) / size) : 1, &first);
}

static int
clear_map(const struct attachment *attachment, uint64_t end)
{
    static const char zeros[CLEAR_BYTES];
    char chunk[CLEAR_BYTES];
    int status = 0;

    for (uint64_t at = MAP_OFFSET; status == 0 && at < end; at += sizeof chunk) {
        ssize_t length = pp_pread(attachment->handles.ledger, chunk, sizeof chunk, at);

        if (length < 0)
            status = (int) length;
        else if (memcmp(chunk, zeros, (size_t) length) != 0)
            status = store(attachment, zeros, (size_t) length, at);
    }
    return status;
}

/* Readers go on meanwhile. They use the file from the first store to the last, or for good if we die. */
int
ledger_reset(const struct attachment *attachment, const struct stamp *stamp)
{
    uint64_t map_end = end_of_map(stamp->bytes);
    struct head head = {.inode = attachment->inode, .covered_bytes = stamp->bytes, .stamp = *stamp};
    int status = make_room(attachment, MAP_OFFSET);

    memcpy(head.magic, MAGIC, sizeof head.magic);
    if (status < 0 || (status = store(attachment, &(struct head){0}, sizeof head, 0)) < 0 ||
        (status = make_room(attachment, map_end)) < 0 ||
        (status = pp_evict(attachment->handles.database)) < 0 ||
        (status = clear_map(attachment, map_end)) < 0)
        return status;
    return store(attachment, &head, sizeof head, 0);
}
