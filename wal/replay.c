/* replay.c - applies records to plain files, through a cache of pages that is emptied when it is full. */
#include "wal/replay.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "shmem/settings.h"
#include "storage/page_check.h"
#include "wal/disk.h"
#include "wal/plain_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    LEAST_MEMORY = 4 << 20,
    READERS = 64,
    DELAYED_WORDS = 16,
    LONGEST_WRITE = 1 << 20
};

struct cached_page {
    struct replay_file *file; /* NULL in an empty cell */
    uint64_t block;
    char *bytes;
    bool is_void; /* cut off, and not written since: the disk will have zeros there by itself */
};

/* Most writes are of one word, to a line that the processor must fetch. So each is made a few records late.
 */
struct delayed_word {
    char *to;
    uint64_t value;
};

struct replay {
    int dir_fd;
    char *memory;
    uint64_t memory_bytes, memory_used;
    struct cached_page *cells; /* open addressing, at most half full */
    uint64_t mask, count;
    struct delayed_word delayed[DELAYED_WORDS]; /* circular */
    uint64_t words_asked, words_written;
    struct plain_segment readers[READERS];
    char run[LONGEST_WRITE];
};

int
replay_begin(int dir_fd, uint64_t memory, struct replay **replay)
{
    struct replay *self = calloc(1, sizeof *self);

    *replay = self;
    if (!self)
        return fail_os(ENOMEM, "cannot replay the log");
    self->dir_fd = dir_fd;
    self->memory_bytes = max_u64(memory, LEAST_MEMORY);
    self->mask = UINT64_MAX >> __builtin_clzl(2 * (self->memory_bytes / MIN_PAGE_BYTES) - 1);
    for (int i = 0; i < READERS; i++)
        self->readers[i] = NO_PLAIN_SEGMENT;
    self->memory = aligned_alloc(MAX_PAGE_BYTES, round_up(self->memory_bytes, MAX_PAGE_BYTES));
    self->cells = calloc(self->mask + 1, sizeof *self->cells);
    if (!self->memory || !self->cells)
        return fail_os(ENOMEM, "cannot replay the log; lower shared_buffers");
    madvise(self->memory, self->memory_bytes, MADV_HUGEPAGE);
    return 0;
}

static void
close_readers(struct replay *self)
{
    for (int i = 0; i < READERS; i++)
        plain_segment_close(&self->readers[i]);
}

void
replay_end(struct replay *self)
{
    if (!self)
        return;
    close_readers(self);
    free(self->memory);
    free(self->cells);
    free(self);
}

static uint64_t
hash_of(const struct replay_file *file, uint64_t number)
{
    return ((uintptr_t) file * UINT64_C(0xff51afd7ed558ccd) + number) * UINT64_C(0x9e3779b97f4a7c15) >> 24;
}

/* Its cell, or the empty one where it would go. */
static struct cached_page *
probe(const struct replay *self, const struct replay_file *file, uint64_t block)
{
    uint64_t at = hash_of(file, block) & self->mask;

    while (self->cells[at].file && (self->cells[at].file != file || self->cells[at].block != block))
        at = (at + 1) & self->mask;
    return &self->cells[at];
}

/* Before anything else touches a page. */
static void
write_delayed_words(struct replay *self, uint64_t leave)
{
    while (self->words_asked - self->words_written > leave) {
        const struct delayed_word *word = &self->delayed[self->words_written++ % DELAYED_WORDS];

        memcpy(word->to, &word->value, sizeof word->value);
    }
}

static void
copy_into_page(struct replay *self, char *to, const char *from, size_t length)
{
    if (length != sizeof(uint64_t)) {
        write_delayed_words(self, 0);
        memcpy(to, from, length);
        return;
    }
    write_delayed_words(self, DELAYED_WORDS - 1);

    struct delayed_word *word = &self->delayed[self->words_asked++ % DELAYED_WORDS];

    __builtin_prefetch(to, 1);
    word->to = to;
    memcpy(&word->value, from, sizeof word->value);
}

/* ---- Writing out ---- */

static int
compare_pages(const void *a, const void *b)
{
    const struct cached_page *left = a;
    const struct cached_page *right = b;

    if (left->file != right->file)
        return (uintptr_t) left->file > (uintptr_t) right->file ? 1 : -1;
    return (left->block > right->block) - (left->block < right->block);
}

static int
cut_on_disk(const struct replay *self, struct replay_file *file)
{
    int status = file->is_cut ? plain_file_cut(self->dir_fd, &file->file, file->cut_to, file->longest) : 0;

    file->is_cut = false;
    return status;
}

/* Writes the neighbours from the first page on, and sets *taken to their number. */
static int
write_run(struct replay *self, struct plain_segment *writer, const struct cached_page *pages, size_t count,
          size_t *taken)
{
    const struct replay_file *file = pages->file;
    uint32_t page_bytes = file->file.page_bytes;
    uint64_t start = pages->block * page_bytes;
    uint64_t most = min_u64(LONGEST_WRITE, plain_file_left_in_segment(&file->file, start)) / page_bytes;
    size_t i = 0;

    for (; i < min_u64(count, most) && pages[i].file == file && pages[i].block == pages->block + i; i++) {
        if (file->file.has_checksums)
            page_seal(pages[i].bytes, page_bytes, pages[i].block);
        memcpy(self->run + i * page_bytes, pages[i].bytes, page_bytes);
    }
    *taken = i;

    /* The zeros past the end of the file might not fit under its limit. */
    uint64_t end = max_u64(start, min_u64(start + i * page_bytes, max_u64(file->bytes, file->reach)));

    return plain_segment_write(writer, self->dir_fd, &file->file, self->run, end - start, start);
}

int
replay_flush(struct replay *self)
{
    struct plain_segment writer = NO_PLAIN_SEGMENT;
    size_t count = 0;
    int status = 0;

    write_delayed_words(self, 0);
    close_readers(self); /* one that found no segment may find it from now on */
    for (uint64_t at = 0; self->count > 0 && at <= self->mask; at++)
        if (self->cells[at].file && !self->cells[at].is_void)
            self->cells[count++] = self->cells[at];
    qsort(self->cells, count, sizeof *self->cells, compare_pages);
    for (size_t done = 0, taken = 0; status == 0 && done < count; done += taken)
        if ((status = cut_on_disk(self, self->cells[done].file)) == 0)
            status = write_run(self, &writer, self->cells + done, count - done, &taken);
    if (status == 0)
        status = plain_segment_sync(&writer);
    plain_segment_close(&writer);
    if (self->count > 0)
        memset(self->cells, 0, (self->mask + 1) * sizeof *self->cells);
    self->count = self->memory_used = 0;
    return status;
}

int
replay_finish(struct replay *self, struct replay_file *file)
{
    int status = cut_on_disk(self, file);

    return status < 0 ? status : plain_file_settle(self->dir_fd, &file->file, file->bytes, file->longest);
}

/* ---- Applying ---- */

static int
read_in(struct replay *self, const struct cached_page *page)
{
    const struct replay_file *file = page->file;
    uint64_t start = page->block * file->file.page_bytes;
    uint64_t end =
        min_u64(start + file->file.page_bytes, file->is_cut ? max_u64(start, file->cut_to) : UINT64_MAX);
    struct plain_segment *reader =
        &self->readers[hash_of(file, plain_file_segment_of(&file->file, start)) % READERS];
    ssize_t got = plain_segment_read(reader, self->dir_fd, &file->file, page->bytes, end - start, start);

    if (got < 0)
        return (int) got;
    memset(page->bytes + got, 0, file->file.page_bytes - (size_t) got);
    return 0;
}

static int
write_range(struct replay *self, struct replay_file *file, const struct wal_entry *entry)
{
    uint32_t page_bytes = file->file.page_bytes;
    uint64_t block = entry->record.value >> __builtin_ctz(page_bytes);
    uint64_t offset = entry->record.value & (page_bytes - 1);
    struct cached_page *page = probe(self, file, block);
    int status = 0;

    if (offset + entry->record.length > page_bytes)
        return fail(EBADMSG, "the log holds a write to %s that crosses the end of a page", file->file.path);
    if (!page->file && self->memory_used + page_bytes > self->memory_bytes) {
        if ((status = replay_flush(self)) < 0)
            return status;
        page = probe(self, file, block);
    }
    if (!page->file) {
        *page = (struct cached_page){file, block, self->memory + self->memory_used, false};
        self->memory_used += page_bytes;
        self->count++;
        if (entry->record.length < page_bytes && (status = read_in(self, page)) < 0)
            return status;
    }
    copy_into_page(self, page->bytes + offset, entry->bytes, entry->record.length);
    page->is_void = false;
    file->reach = max_u64(file->reach, entry->record.value + entry->record.length);
    return 0;
}

static void
cut_page(struct cached_page *page, const struct replay_file *file, uint64_t bytes)
{
    uint32_t page_bytes = file->file.page_bytes;

    if (page->file != file || page->is_void || (page->block + 1) * page_bytes <= bytes)
        return;

    uint64_t kept = bytes - min_u64(bytes, page->block * page_bytes);

    memset(page->bytes + kept, 0, page_bytes - kept);
    page->is_void = kept == 0;
}

/* The disk is cut only when pages are next written, so a log full of truncates costs no more than its pages.
 */
static void
cut(struct replay *self, struct replay_file *file, uint64_t bytes)
{
    uint64_t first = bytes / file->file.page_bytes;
    uint64_t end = max_u64(first + 1, divide_up(file->reach, file->file.page_bytes));

    write_delayed_words(self, 0);
    if (end - first <= self->mask)
        for (uint64_t block = first; block < end; block++)
            cut_page(probe(self, file, block), file, bytes);
    else
        for (uint64_t at = 0; at <= self->mask; at++)
            cut_page(&self->cells[at], file, bytes);
    file->cut_to = file->is_cut ? min_u64(file->cut_to, bytes) : bytes;
    file->is_cut = true;
    file->reach = min_u64(file->reach, bytes);
    file->bytes = bytes;
}

int
replay_apply(struct replay *self, struct replay_file *file, const struct wal_entry *entry)
{
    file->longest = max_u64(max_u64(file->longest, file->bytes), entry->record.value + entry->record.length);
    if (entry->record.kind == WAL_WRITE)
        return write_range(self, file, entry);
    if (entry->record.kind == WAL_GROW)
        file->bytes = max_u64(file->bytes, entry->record.value);
    else
        cut(self, file, entry->record.value);
    return 0;
}
