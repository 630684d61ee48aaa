/*
 * images.c - fetches the files' images, many ranges at a time.
 *
 * All the trees are walked together, depth first, from one stack of refs that are still wanted. Each batch
 * that is pushed is sorted by its place in the store, so one request takes all the neighbours on top: a run
 * of pages, or the nodes of many small files.
 */
#include "cli/restore/restore.h"

#include "wal/plain_file.h"

#include <fcntl.h>
#include <stdlib.h>

enum {
    RANGES_AT_ONCE = 16,
    LARGEST_RANGE = 4 << 20,
    MOST_REFS_IN_RANGE = LARGEST_RANGE / MIN_PAGE_BYTES,
    MOST_NODE_BYTES_IN_RANGE = 64 << 10, /* which bounds the stack */
    WIDEST_GAP = 64 << 10,               /* cheaper to fetch than to ask again */
    ROOTS_AT_ONCE = 256,
    WRITERS = 32
};

struct wanted {
    struct bucket_ref ref;
    const struct manifest_file *file;
    uint64_t block; /* its first */
    uint32_t depth;
};

struct range {
    struct store_request request; /* first, as the store gives it back */
    struct wanted refs[MOST_REFS_IN_RANGE];
    size_t count; /* 0 unless it is under way */
    char bytes[LARGEST_RANGE];
};

struct walk {
    struct download *download;
    const struct manifest_file *next_file;
    struct wanted *stack;
    size_t height, capacity;
    struct plain_segment writers[WRITERS];
    struct range ranges[RANGES_AT_ONCE];
};

static int
fail_for_memory(void)
{
    return fail_os(ENOMEM, "cannot fetch the files");
}

/* ---- The stack ---- */

static int
push(struct walk *self, struct wanted wanted)
{
    uint32_t page_bytes = wanted.file->format.page_bytes;

    if (!wanted.ref.segment || wanted.block >= divide_up(wanted.file->image_bytes, page_bytes))
        return 0;
    if (self->height == self->capacity) {
        size_t capacity = 2 * self->capacity + BUCKET_NODE_REFS;
        struct wanted *grown = reallocarray(self->stack, capacity, sizeof *grown);

        if (!grown)
            return fail_for_memory();
        self->stack = grown;
        self->capacity = capacity;
    }
    self->stack[self->height++] = wanted;
    return bucket_check_ref(&wanted.ref, wanted.depth, page_bytes);
}

static int
compare_last_first(const void *a, const void *b)
{
    const struct bucket_ref *left = a;
    const struct bucket_ref *right = b;

    if (left->segment != right->segment)
        return left->segment < right->segment ? 1 : -1;
    return (left->offset < right->offset) - (left->offset > right->offset);
}

static void
sort_from(struct walk *self, size_t height)
{
    if (self->height > height)
        qsort(self->stack + height, self->height - height, sizeof *self->stack, compare_last_first);
}

static int
push_roots(struct walk *self)
{
    int status = 0;

    for (; status == 0 && self->next_file && self->height < ROOTS_AT_ONCE;
         self->next_file = self->next_file->next)
        status = push(self, (struct wanted){self->next_file->image.root, self->next_file, 0,
                                            self->next_file->image.depth});
    sort_from(self, 0);
    return status;
}

/* ---- Ranges ---- */

static void
ask(struct walk *self, struct range *range)
{
    struct bucket_ref first = self->stack[self->height - 1].ref;
    uint32_t end = first.offset;
    uint32_t node_bytes = 0;

    while (self->height > 0 && range->count < MOST_REFS_IN_RANGE && node_bytes < MOST_NODE_BYTES_IN_RANGE) {
        const struct wanted *top = &self->stack[self->height - 1];
        const struct bucket_ref *ref = &top->ref;

        if (ref->segment != first.segment || ref->offset < end || ref->offset > end + WIDEST_GAP ||
            ref->offset + ref->bytes > first.offset + LARGEST_RANGE)
            break;
        end = ref->offset + ref->bytes;
        node_bytes += top->depth > 0 ? ref->bytes : 0;
        range->refs[range->count++] = *top;
        self->height--;
    }
    bucket_ask_for_range(&self->download->bucket, &first, end - first.offset, range->bytes, &range->request);
    store_start(self->download->bucket.store, &range->request);
}

static int
take_node(struct walk *self, const struct wanted *wanted, const char *bytes)
{
    struct bucket_node node;

    memcpy(&node, bytes, wanted->ref.bytes);

    int status = bucket_decode_node(self->download->bucket.head.seal.history, &wanted->ref, &node);

    for (uint64_t i = 0; status == 0 && i < BUCKET_NODE_REFS; i++)
        status = push(self, (struct wanted){node.refs[i], wanted->file,
                                            wanted->block + i * bucket_reach(wanted->depth - 1),
                                            wanted->depth - 1});
    return status;
}

/* The disk is set to work at once, so that the syncs at the end find little to do. */
static int
write_pages(struct walk *self, const struct manifest_file *file, const char *bytes, uint64_t start,
            uint64_t length)
{
    const struct wal_file *described = &restored(file)->replay.file;
    struct plain_segment *writer =
        &self->writers[(file->id + plain_file_segment_of(described, start)) % WRITERS];
    int status = plain_segment_write(writer, self->download->work_fd, described, bytes,
                                     min_u64(length, file->image_bytes - start), start);

    if (status == 0 && length > WIDEST_GAP)
        (void) sync_file_range(writer->fd, (off_t) (start - writer->segment * described->segment_bytes),
                               (off_t) length, SYNC_FILE_RANGE_WRITE);
    return status;
}

/* Takes the first page with those that follow it both in the range and on disk. Returns their number. */
static int
take_pages(struct walk *self, const struct wanted *pages, size_t most, const char *bytes)
{
    const struct manifest_file *file = pages->file;
    uint64_t page_bytes = file->format.page_bytes;
    uint64_t start = pages->block * page_bytes;
    uint64_t count = 0;
    int status = 0;

    most = min_u64(most, plain_file_left_in_segment(&restored(file)->replay.file, start) / page_bytes);
    for (; status == 0 && count < most && pages[count].file == file && pages[count].depth == 0 &&
           pages[count].block == pages->block + count &&
           pages[count].ref.offset == pages->ref.offset + count * page_bytes;
         count++)
        status = bucket_check_page(self->download->bucket.head.seal.history, &pages[count].ref,
                                   bytes + count * page_bytes, (uint32_t) page_bytes);
    if (status == 0)
        status = write_pages(self, file, bytes, start, count * page_bytes);
    return status < 0 ? status : (int) count;
}

static int
take(struct walk *self, struct range *range)
{
    struct download *download = self->download;
    size_t height = self->height;
    size_t count = range->count;
    int status = bucket_result(&range->request);

    range->count = 0;
    for (size_t i = 0; status >= 0 && i<count; i += status> 0 ? (size_t) status : 1) {
        const struct wanted *wanted = &range->refs[i];
        const char *bytes = range->bytes + (wanted->ref.offset - range->request.offset);

        status =
            wanted->depth > 0 ? take_node(self, wanted, bytes) : take_pages(self, wanted, count - i, bytes);
    }
    for (size_t i = 0; i < count; i++)
        download->bytes_fetched += range->refs[i].ref.bytes;
    sort_from(self, height);
    progress_show(&download->progress, "downloaded", download->bytes_fetched, download->bytes_expected);
    return status < 0 ? status : 0;
}

static int
fetch_all(struct walk *self)
{
    for (;;) {
        int status = 0;

        for (struct range *range = self->ranges; status == 0 && range < self->ranges + RANGES_AT_ONCE;
             range++)
            if (range->count == 0 &&
                (self->height > 0 || ((status = push_roots(self)) == 0 && self->height > 0)))
                ask(self, range);

        struct store_request *ended =
            status == 0 ? store_next(self->download->bucket.store, NO_DEADLINE) : NULL;

        if (!ended || (status = take(self, (struct range *) ended)) < 0)
            return status;
    }
}

int
images_fetch(struct download *download)
{
    struct walk *self = calloc(1, sizeof *self);

    if (!self)
        return fail_for_memory();
    self->download = download;
    self->next_file = download->manifest.files;
    for (const struct manifest_file *file = download->manifest.files; file; file = file->next)
        for (size_t i = 0; i < file->uses.count; i++)
            download->bytes_expected += file->uses.list[i].used_bytes;
    for (int i = 0; i < WRITERS; i++)
        self->writers[i] = NO_PLAIN_SEGMENT;

    int status = fetch_all(self);

    for (int i = 0; i < RANGES_AT_ONCE; i++)
        if (self->ranges[i].count > 0)
            store_abandon(download->bucket.store, &self->ranges[i].request);
    for (int i = 0; i < WRITERS; i++) {
        if (status == 0)
            status = plain_segment_sync(&self->writers[i]);
        plain_segment_close(&self->writers[i]);
    }
    free(self->stack);
    free(self);
    return status;
}
