/*
 * images.c - fetches the files' images, many ranges at a time.
 *
 * All the trees are walked together, depth first, from one stack of refs that are still wanted. Each batch
 * that is pushed is sorted by its place in the store, so one request takes all the neighbours on top: a run
 * of pages, or the nodes of many small files. A second thread writes the pages that have been checked.
 */
#include "cli/restore/restore.h"

#include "wal/disk.h"
#include "wal/plain_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    RANGES_AT_ONCE = 16,
    LARGEST_RANGE = BUCKET_LARGEST_SEGMENT,
    MOST_REFS_IN_RANGE = LARGEST_RANGE / MIN_PAGE_BYTES,
    MOST_NODE_BYTES_IN_RANGE = 512 << 10, /* which bounds the stack */
    WIDEST_GAP = 64 << 10,                /* cheaper to fetch than to ask again */
    ROOTS_AT_ONCE = 256,
    WRITERS = 32,
    LEAST_DIRECT_BYTES = 1 << 20,
    LOOK_AT_WRITES_MS = 1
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
    size_t count; /* 0 unless it is under way, or being written */
    bool is_asked;
    alignas(MIN_PAGE_BYTES) char bytes[LARGEST_RANGE];
};

struct walk {
    struct download *download;
    const struct manifest_file *next_file;
    struct wanted *stack;
    size_t height, capacity;

    struct range *queue[RANGES_AT_ONCE + 1]; /* for the second thread; NULL ends it */
    size_t queued, taken_back;
    sem_t to_write, written;
    atomic_bool has_failed;
    struct first_error error; /* these three are that thread's until it has ended */
    struct plain_segment writers[WRITERS];
    bool has_passed_cache;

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
    range->is_asked = true;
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

/* ---- The second thread ---- */

/* Opens the segment that has that byte, and makes *offset one within it. */
static int
turn_to(struct walk *self, const struct manifest_file *file, uint64_t *offset, struct plain_segment **writer)
{
    const struct wal_file *described = &restored(file)->replay.file;
    uint64_t segment = plain_file_segment_of(described, *offset);

    *writer = &self->writers[(file->id + segment) % WRITERS];

    int status = plain_segment_write(*writer, self->download->work_fd, described, NULL, 0, *offset);

    *offset -= segment * described->segment_bytes;
    return status;
}

/* To fill the kernel's cache costs more than all the rest. After any failure the plain write decides. */
static bool
write_directly(int fd, const char *bytes, uint64_t length, uint64_t offset)
{
    if (length < LEAST_DIRECT_BYTES || ((uintptr_t) bytes | length) % MIN_PAGE_BYTES != 0 ||
        fcntl(fd, F_SETFL, O_DIRECT) != 0)
        return false;

    bool is_written = pwrite(fd, bytes, length, (off_t) offset) == (ssize_t) length;

    return fcntl(fd, F_SETFL, 0) == 0 && is_written;
}

/* The disk is set to work at once, so that the syncs at the end find little to do. */
static int
write_pages(struct walk *self, const struct manifest_file *file, const char *bytes, uint64_t offset,
            uint64_t length)
{
    struct plain_segment *writer;

    length = min_u64(length, file->image_bytes - offset);

    int status = turn_to(self, file, &offset, &writer);

    if (status < 0)
        return status;
    /* A pool that is about to start is glad of that cache. */
    if (!self->download->is_for_pool && write_directly(writer->fd, bytes, length, offset)) {
        self->has_passed_cache = true;
        return 0;
    }
    status = disk_write(writer->fd, bytes, length, offset, writer->file->path);
    if (status == 0 && length > WIDEST_GAP)
        (void) sync_file_range(writer->fd, (off_t) offset, (off_t) length, SYNC_FILE_RANGE_WRITE);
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

    most = min_u64(most, plain_file_left_in_segment(&restored(file)->replay.file, start) / page_bytes);
    while (count < most && pages[count].file == file && pages[count].depth == 0 &&
           pages[count].block == pages->block + count &&
           pages[count].ref.offset == pages->ref.offset + count * page_bytes)
        count++;

    int status = write_pages(self, file, bytes, start, count * page_bytes);

    return status < 0 ? status : (int) count;
}

static const char *
bytes_of(const struct range *range, size_t index)
{
    return range->bytes + (range->refs[index].ref.offset - range->request.offset);
}

static int
write_range(struct walk *self, const struct range *range)
{
    int count = 0;

    for (size_t i = 0; count >= 0 && i < range->count; i += (size_t) count)
        count = range->refs[i].depth > 0
                    ? 1
                    : take_pages(self, &range->refs[i], range->count - i, bytes_of(range, i));
    return count < 0 ? count : 0;
}

static void
await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

static void *
write_ranges(void *walk)
{
    struct walk *self = walk;

    for (size_t next = 0; await(&self->to_write), self->queue[next];
         next = (next + 1) % (RANGES_AT_ONCE + 1)) {
        if (!self->has_failed && first_error_note(&self->error, write_range(self, self->queue[next])) < 0)
            self->has_failed = true;
        sem_post(&self->written);
    }
    return NULL;
}

/* ---- The first ---- */

static void
hand_over(struct walk *self, struct range *range)
{
    self->queue[self->queued++ % (RANGES_AT_ONCE + 1)] = range;
    sem_post(&self->to_write);
}

static void
take_back(struct walk *self)
{
    struct download *download = self->download;
    struct range *range = self->queue[self->taken_back++ % (RANGES_AT_ONCE + 1)];

    while (range->count > 0)
        download->bytes_fetched += range->refs[--range->count].ref.bytes;
    progress_show(&download->progress, "downloaded", download->bytes_fetched, download->bytes_expected);
}

static int
take(struct walk *self, struct range *range)
{
    size_t height = self->height;
    int status = bucket_result(&range->request);

    range->is_asked = false;
    for (size_t i = 0; status == 0 && i < range->count; i++)
        status = range->refs[i].depth > 0
                     ? take_node(self, &range->refs[i], bytes_of(range, i))
                     : bucket_check_page(self->download->bucket.head.seal.history, &range->refs[i].ref,
                                         bytes_of(range, i), range->refs[i].file->format.page_bytes);
    sort_from(self, height);
    if (status == 0)
        hand_over(self, range);
    return status;
}

static int
fetch_all(struct walk *self)
{
    struct store *store = self->download->bucket.store;
    int status = 0;

    while (status == 0 && !self->has_failed) {
        while (sem_trywait(&self->written) == 0)
            take_back(self);
        for (struct range *range = self->ranges; status == 0 && range < self->ranges + RANGES_AT_ONCE;
             range++)
            if (range->count == 0 &&
                (self->height > 0 || ((status = push_roots(self)) == 0 && self->height > 0)))
                ask(self, range);

        bool is_writing = self->taken_back < self->queued;
        struct store_request *ended;

        if (status < 0 || (store->under_way == 0 && !is_writing))
            break;
        if (store->under_way == 0) {
            await(&self->written);
            take_back(self);
        } else if ((ended =
                        store_next(store, is_writing ? clock_after_ms(LOOK_AT_WRITES_MS) : NO_DEADLINE))) {
            status = take(self, (struct range *) ended);
        }
    }
    return status;
}

static int
fetch_and_write(struct walk *self)
{
    pthread_t thread;

    sem_init(&self->to_write, false, 0);
    sem_init(&self->written, false, 0);

    int status = pthread_create(&thread, NULL, write_ranges, self);

    if (status != 0)
        return fail_os(status, "cannot start a thread");
    status = fetch_all(self);
    hand_over(self, NULL);
    pthread_join(thread, NULL);
    return status < 0 ? status : first_error_raise(&self->error);
}

/* Or the log's replay would wait for the disk at each page that it changes a part of. */
static void
read_back_changed_pages(struct walk *self)
{
    struct bucket_records records = self->download->records;
    struct bucket_entry entry;
    struct plain_segment *writer;

    while (bucket_next_record(&records, &entry) > 0) {
        const struct manifest_file *file =
            entry.record.kind == BUCKET_WRITE
                ? manifest_find_file(&self->download->manifest, entry.record.file)
                : NULL;
        uint64_t offset = entry.record.value;

        if (!file || offset >= file->image_bytes || turn_to(self, file, &offset, &writer) < 0)
            continue;
        writer->is_unsynced = false;
        (void) posix_fadvise(writer->fd, (off_t) offset, entry.record.length, POSIX_FADV_WILLNEED);
    }
}

int
images_fetch(struct download *download)
{
    struct walk *self = mmap(NULL, sizeof *self, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (self == MAP_FAILED)
        return fail_for_memory();
    (void) madvise(self, sizeof *self, MADV_HUGEPAGE);
    self->download = download;
    self->next_file = download->manifest.files;
    for (const struct manifest_file *file = download->manifest.files; file; file = file->next)
        for (size_t i = 0; i < file->uses.count; i++)
            download->bytes_expected += file->uses.list[i].used_bytes;
    for (int i = 0; i < WRITERS; i++)
        self->writers[i] = NO_PLAIN_SEGMENT;

    int status = fetch_and_write(self);

    for (int i = 0; i < RANGES_AT_ONCE; i++)
        if (self->ranges[i].is_asked)
            store_abandon(download->bucket.store, &self->ranges[i].request);
    for (int i = 0; status == 0 && i < WRITERS; i++)
        status = plain_segment_sync(&self->writers[i]);
    if (status == 0 && self->has_passed_cache)
        read_back_changed_pages(self);
    for (int i = 0; i < WRITERS; i++)
        plain_segment_close(&self->writers[i]);
    free(self->stack);
    munmap(self, sizeof *self);
    return status;
}
