/* stream.c - read streams. */
#include "bufmgr/stream.h"

#include "bufmgr/content.h"
#include "bufmgr/file_end.h"
#include "bufmgr/lookahead.h"
#include "bufmgr/transaction.h"

#include <stdlib.h>

enum {
    MAX_DISTANCE = 1 << 15,
    /* The fast path is a pipeline: this far ahead it fetches a block's bucket, and then its buffer. */
    BUCKET_LEAD = 16,
    BUFFER_LEAD = 8,
    QUICK_READS_BEFORE_SHARING = 32,
    SHARED_BACKLOG = 3, /* reads left to a worker; we do those beyond */
    SHARED_LEAD_RUNS = 8,
    RESET_PATIENCE_MS = 100,
};

static struct stream_entry *
entry_at(const struct pp_stream *stream, uint64_t position)
{
    return &stream->queue[position & stream->mask];
}

static void *
extra_at(const struct pp_stream *stream, uint64_t position)
{
    return stream->extras ? stream->extras + (position & stream->mask) * stream->source.extra_bytes : NULL;
}

/* Whatever uses a buffer number that the queue no longer vouches for then faults at once. */
static void
poison(buffer_id *buffers, uint64_t count)
{
#ifdef PINPOOL_DEBUG
    for (uint64_t i = 0; i < count; i++)
        buffers[i] = NO_BUFFER - 1;
#else
    (void) buffers, (void) count;
#endif
}

static void
free_stream(struct pp_stream *stream)
{
    bulk_ring_free(&stream->ring);
    free(stream->queue);
    free(stream->extras);
    free(stream->ios);
    free(stream->read.buffers);
    free(stream);
}

static int
allocate(struct pp_stream *stream)
{
    /* One entry more than can be ahead, so that the last page's extra outlasts the call that returned it. */
    uint64_t capacity = (uint64_t) 2 << (63 - __builtin_clzl(max_u64(stream->max_distance, BUCKET_LEAD)));
    size_t extra_bytes = stream->source.extra_bytes;

    stream->mask = capacity - 1;
    stream->queue = malloc(capacity * sizeof *stream->queue);
    stream->extras = extra_bytes ? malloc(capacity * extra_bytes) : NULL;
    stream->ios = malloc((stream->max_ios + 1) * sizeof *stream->ios);
    stream->read.buffers = malloc(stream->combine_limit * sizeof *stream->read.buffers);
    if (!stream->queue || (extra_bytes && !stream->extras) || !stream->ios || !stream->read.buffers)
        return fail_os(ENOMEM, "cannot open a stream on %s", open_file_name(stream->file));
    if (!(stream->flags & PP_BULK))
        return 0;
    stream->read.ring = &stream->ring;
    return bulk_ring_init(&stream->ring, stream->bufmgr, stream->max_distance);
}

/* The callback may use the backend, and its calls have flags of their own. */
static pp_block
ask_outside_async_call(void *arg, void *extra)
{
    const struct pp_stream *stream = arg;
    struct member *member = stream->bufmgr->member;
    uint64_t ring_at = member->ring_at;

    member->listens = false;

    pp_block block = stream->own_source.next(stream->own_source.arg, extra);

    member->listens = true;
    member->ring_at = ring_at;
    return block;
}

int
stream_open(struct pp_file *file, const struct stream_source *source, unsigned flags,
            struct pp_stream **stream)
{
    struct bufmgr *self = file->bufmgr;
    struct pp_stream *made = malloc(sizeof *made);

    if (!made)
        return fail_os(ENOMEM, "cannot open a stream on %s", open_file_name(file));
    *made = (struct pp_stream){
        .bufmgr = self,
        .file = file,
        .source = *source,
        .flags = flags,
        .distance = 1,
        .streak = 1,
        .combine_limit =
            (uint32_t) min_u64(member_own_setting(self->member, io_combine_limit), self->aio->list_length),
        .max_ios = (uint32_t) min_u64(member_own_setting(self->member, effective_io_concurrency),
                                      aio_most_in_flight(self->aio)),
        .read.file = file,
        .next = self->streams,
        .previous = &self->streams,
    };
    if ((flags & PP_ASYNC) && source->next) {
        made->own_source = *source;
        made->source.next = ask_outside_async_call;
        made->source.arg = made;
    }
    made->max_distance =
        (uint32_t) min_u64((uint64_t) (made->max_ios + (made->max_ios < 2)) * made->combine_limit,
                           min_u64(bufmgr_size(self) / (flags & PP_BULK ? 8 : 2) + 1, MAX_DISTANCE));

    int status = allocate(made);

    if (status < 0) {
        free_stream(made);
        return status;
    }
    if (self->streams)
        self->streams->previous = &made->next;
    self->streams = made;
    self->stream_count++;
    file->streams++;
    *stream = made;
    return 0;
}

static pp_block
ask_source(struct pp_stream *stream)
{
    const struct stream_source *source = &stream->source;
    pp_block block = source->first + stream->range_done;

    if (!source->next) {
        bool more = source->count == PP_END ? block < open_file_blocks(stream->file)
                                            : stream->range_done < source->count;

        stream->range_done += more;
        return more ? block : PP_END;
    }
    stream->in_callback = true;
    block = source->next(source->arg, extra_at(stream, stream->named));
    stream->in_callback = false;
    return block;
}

static inline void
name_blocks(struct pp_stream *stream, uint32_t ahead)
{
    const struct buftable *table = &stream->bufmgr->table;

    while (!stream->ended && stream->named < stream->head + ahead) {
        pp_block block = ask_source(stream);

        stream->ended = block == PP_END;
        if (stream->ended)
            return;
        poison(&entry_at(stream, stream->named)->buffer, 1);
        entry_at(stream, stream->named++)->block = block;
        __builtin_prefetch(&table->buckets[buftable_bucket(table, stream->file->first_tag | block)]);
    }
}

static void
account_pins(struct pp_stream *stream)
{
    uint32_t pins = (uint32_t) (stream->pinned - stream->head) + stream->read.npinned;

    lookahead_account(stream->bufmgr, (int32_t) (pins - stream->counted_pins));
    stream->counted_pins = pins;
}

static bool
has_fewer_ios_than(struct pp_stream *stream, uint32_t limit)
{
    if (stream->io_count < limit)
        return true;
    aio_poll(stream->bufmgr->aio);
    aio_strike_finished(stream->bufmgr->aio, stream->ios, &stream->io_count);
    return stream->io_count < limit;
}

/* A long scan of the kernel's cache is bound by copying, which a worker can share. */
static bool
shares_copying(const struct pp_stream *stream)
{
    return stream->quick_reads >= QUICK_READS_BEFORE_SHARING && aio_has_spare_processor(stream->bufmgr->aio);
}

/* How many named blocks, from the first that is not pinned, are neighbours. */
static uint32_t
run_length(const struct pp_stream *stream)
{
    pp_block first = entry_at(stream, stream->pinned)->block;
    uint32_t most = (uint32_t) min_u64(stream->named - stream->pinned, stream->combine_limit);
    uint32_t length = 1;

    while (length < most && entry_at(stream, stream->pinned + length)->block == first + length)
        length++;
    return length;
}

/* Reads that end at once gain from merging, but little from distance, which cools the CPU's cache. */
static void
adjust_distance(struct pp_stream *stream)
{
    const struct read *read = &stream->read;

    if (read->kind == RUN_ABSENT && read->how == AIO_START_IF_SLOW)
        stream->quick_reads =
            read->io ? 0 : stream->quick_reads + (stream->quick_reads < QUICK_READS_BEFORE_SHARING);

    uint64_t useful = shares_copying(stream)
                          ? max_u64(SHARED_LEAD_RUNS * (uint64_t) read->nblocks, stream->combine_limit)
                      : read->io ? stream->max_distance
                                 : max_u64(stream->combine_limit, 2);

    if (read->kind == RUN_CACHED || stream->distance > useful)
        stream->distance -=
            (uint32_t) min_u64(read->kind == RUN_CACHED ? read->nblocks : 1, stream->distance - 1);
    else
        stream->distance =
            (uint32_t) min_u64(min_u64(2 * (uint64_t) stream->distance, useful), stream->max_distance);
}

static int
start_run(struct pp_stream *stream, uint32_t nblocks, enum aio_start how)
{
    struct read *read = &stream->read;

    read->block = entry_at(stream, stream->pinned)->block;
    read->nblocks = nblocks;
    read->how = how;
    read->optional = stream->pinned > stream->head;

    int status = read_start(read);

    if (status == 0) {
        for (uint32_t i = 0; i < read->nblocks; i++)
            entry_at(stream, stream->pinned++)->buffer = read->buffers[i];
        if (read->io && stream->io_count <= stream->max_ios)
            stream->ios[stream->io_count++] = read->io;
        adjust_distance(stream);
        read_advance(read);
        poison(read->buffers + read->npinned, stream->combine_limit - read->npinned);
    }
    account_pins(stream);
    return status;
}

/* The head is not pinned. It needs no quota, being as good as the caller's. */
static int
start_head(struct pp_stream *stream)
{
    uint32_t run = (uint32_t) min_u64(run_length(stream), stream->distance);
    uint32_t forwarded = stream->read.npinned;
    uint32_t room = (uint32_t) max_u64(forwarded, 1) +
                    (stream->distance > 1 ? lookahead_allowance(stream->bufmgr, forwarded, run) : 0);
    bool more_to_start =
        room > run && stream->distance > 1 && !(stream->ended && stream->pinned + run == stream->named);

    return start_run(stream, (uint32_t) min_u64(run, room),
                     more_to_start && has_fewer_ios_than(stream, stream->max_ios) ? AIO_START_IF_SLOW
                                                                                  : AIO_START_NOW);
}

/* Starts the next run past the head, if it is as long as it will get and there is room for all of it. */
static bool
start_ahead(struct pp_stream *stream)
{
    uint32_t held = (uint32_t) (stream->pinned - stream->head);

    if (stream->pinned == stream->named || held >= stream->distance)
        return false;

    uint32_t run = run_length(stream);
    uint32_t forwarded = stream->read.npinned;
    uint32_t new_pins = run > forwarded ? run - forwarded : 0;

    if ((run < stream->combine_limit && stream->pinned + run == stream->named && !stream->ended) ||
        !has_fewer_ios_than(stream, stream->max_ios) ||
        lookahead_allowance(stream->bufmgr, held + forwarded, new_pins) < new_pins)
        return false;
    bool share = shares_copying(stream) && has_fewer_ios_than(stream, SHARED_BACKLOG);

    if (start_run(stream, run, share ? AIO_START_BY_WORKER : AIO_START_IF_SLOW) == 0)
        return true;
    /* Whatever went wrong shows again when that block is at the head. */
    stream->distance = held;
    return false;
}

static int
look_ahead(struct pp_stream *stream)
{
    int status = stream->pinned == stream->head ? start_head(stream) : 0;

    if (status == 0)
        do
            name_blocks(stream, stream->distance);
        while (start_ahead(stream));
    return status;
}

static void
prefetch_buffer(const struct pp_stream *stream, uint64_t position)
{
    const struct bufmgr *self = stream->bufmgr;
    page_tag tag = stream->file->first_tag | entry_at(stream, position)->block;
    /* Usually the first in its chain is the one, and looking further would wait for memory. */
    buffer_id guess = buftable_first(&self->table, buftable_bucket(&self->table, tag));

    if (guess == NO_BUFFER)
        return;
    __builtin_prefetch(bufmgr_descriptor(self, guess));
    __builtin_prefetch(holder_word(self->holder, guess), 1);
    __builtin_prefetch(bufmgr_page(self, guess));
}

/* While everything is cached, nothing is pinned ahead: the CPU's cache is all that needs warming. */
static bool
take_cached(struct pp_stream *stream, struct stream_entry *entry)
{
    if (stream->head + BUFFER_LEAD < stream->named)
        prefetch_buffer(stream, stream->head + BUFFER_LEAD);
    entry->buffer = pin_cached(stream->bufmgr, stream->file, entry->block, stream->flags & PP_SHARED,
                               stream->flags & PP_BULK ? 1 : MAX_USAGE);
    if (entry->buffer == NO_BUFFER)
        return false;
    stream->pinned++;
    stream->streak += stream->streak < BUCKET_LEAD;
    return true;
}

static bool
is_own(const struct bufmgr *self, aio_ref io)
{
    return aio_owner(self->aio, aio_index(io)) == self->member->slot;
}

/* Reads end in any order. Replacing each as it does keeps the disk's queue full while the head is late. */
static void
refill_while_waiting(struct pp_stream *stream, buffer_id head)
{
    struct bufmgr *self = stream->bufmgr;

    for (aio_ref io; stream->io_count >= stream->max_ios && stream->max_ios > 1 &&
                     (io = bufmgr_io_of(self, head)) && is_own(self, io) &&
                     aio_wait_for_any(self->aio, io, stream->ios, &stream->io_count);)
        look_ahead(stream);
}

static bool
can_be_tried_again(int status)
{
    return status == -ENOBUFS || status == -ETIMEDOUT || status == -EDEADLK || status == -ESHUTDOWN ||
           status == -ENOMEM || status == -E2BIG || status == -EINPROGRESS || status == -EINTR;
}

/* For PP_HOLD. */
static int
look_ahead_to_keep(struct pp_stream *stream, pp_block head)
{
    int status;

    do
        status = file_end_confirm(stream->file, 0, look_ahead(stream));
    while (status == FILE_END_TRY_AGAIN);
    return transaction_explain_pin(stream->file, head, status);
}

static int
take_queued(struct pp_stream *stream, struct stream_entry *entry)
{
    struct bufmgr *self = stream->bufmgr;
    unsigned lock = stream->flags & (PP_SHARED | PP_EXCLUSIVE);
    int status = stream->flags & PP_HOLD ? look_ahead_to_keep(stream, entry->block) : look_ahead(stream);

    if (status < 0) {
        stream->distance = 1;
        if (status == -ERANGE)
            stream->pinned = ++stream->head;
        return status;
    }
    entry->buffer = entry_at(stream, stream->head)->buffer;
    refill_while_waiting(stream, entry->buffer);
    status = read_wait(stream->file, entry->buffer, 0);
    if (status == 0 && lock)
        status = content_lock(self, entry->buffer, lock);
    if (status == 0 && (stream->flags & PP_HOLD) &&
        (status = transaction_keep(self, entry->buffer, lock)) < 0)
        content_unlock(self, entry->buffer, lock);
    if (can_be_tried_again(status))
        return status;
    if (status < 0)
        pin_release(self, entry->buffer);
    poison(&entry_at(stream, stream->head++)->buffer, 1);
    account_pins(stream);
    return status;
}

static void
unpin_ahead(struct pp_stream *stream)
{
    while (stream->pinned > stream->head)
        pin_release(stream->bufmgr, entry_at(stream, --stream->pinned)->buffer);
    read_release_forwarded(&stream->read);
    account_pins(stream);
}

static bool
runs_to_the_end(const struct pp_stream *stream)
{
    return !stream->source.next && stream->source.count == PP_END;
}

int
stream_next(struct pp_stream *stream, struct stream_entry *entry, void **extra)
{
    bool fast = !(stream->flags & PP_HOLD) && stream->distance == 1 && stream->counted_pins == 0;

    /* A scan to the end reads the size too. What it found before this transaction kept that does not count.
     */
    if (unlikely(stream->flags & PP_HOLD) && runs_to_the_end(stream)) {
        int status = file_end_keep(stream->file, PP_SHARED);

        if (status < 0) {
            entry->block = stream->source.first + stream->range_done - (stream->named - stream->head);
            return status;
        }
        stream->ended = false;
    }
    name_blocks(stream, fast ? stream->streak : stream->distance);
    if (stream->head == stream->named)
        return 0;
    entry->block = entry_at(stream, stream->head)->block;
    *extra = extra_at(stream, stream->head);

    if (fast && take_cached(stream, entry)) {
        if (!(stream->flags & PP_EXCLUSIVE)) {
            stream->head++;
            return 1;
        }
        entry_at(stream, stream->head)->buffer = entry->buffer;
        account_pins(stream);
    } else if (unlikely(entry->block >= open_file_blocks(stream->file))) {
        /* It may have been named, and even pinned, in a growth that has been rolled back since. */
        unpin_ahead(stream);
        if (runs_to_the_end(stream)) {
            stream->range_done -= stream->named - stream->head;
            stream->named = stream->head;
            stream->ended = true;
            return 0;
        }
    }

    int status = take_queued(stream, entry);

    return status < 0 ? status : 1;
}

void
stream_reset(struct pp_stream *stream)
{
    struct bufmgr *self = stream->bufmgr;
    uint64_t deadline = stream->io_count ? clock_after_ms(RESET_PATIENCE_MS) : 0;

    unpin_ahead(stream);
    stream->head = stream->pinned = stream->named;

    /* The I/O holds its buffers itself. But unless it is with the workers, nobody may come to finish it. */
    while (stream->io_count > 0) {
        aio_ref io = stream->ios[--stream->io_count];

        if (is_own(self, io)) {
            aio_abandon(self->aio, io);
            if (!(stream->flags & PP_ASYNC))
                aio_wait(self->aio, io, deadline);
        }
    }
    stream->range_done = 0;
    stream->ended = false;
    stream->distance = stream->streak = 1;
}

void
stream_close(struct pp_stream *stream)
{
    stream_reset(stream);
    stream->bufmgr->stream_count--;
    stream->file->streams--;
    *stream->previous = stream->next;
    if (stream->next)
        stream->next->previous = stream->previous;
    free_stream(stream);
}

void
stream_free_all(struct bufmgr *self)
{
    for (struct pp_stream *stream = self->streams, *next; stream; stream = next) {
        next = stream->next;
        free_stream(stream);
    }
    self->streams = NULL;
}
