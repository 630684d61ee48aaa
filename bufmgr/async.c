/* async.c - calls with PP_ASYNC. */
#include "bufmgr/async.h"

#include "aio/listen.h"
#include "bufmgr/content.h"
#include "bufmgr/deadlock.h"
#include "bufmgr/wishes.h"
#include "shmem/bell.h"

/* Nothing pins a page between its arrival and the call's next try. Many more, and they would evict each
 * other. */
enum {
    POOL_SHARE = 4
};

/* As many as can be in flight, and as many again that have failed. */
static uint32_t
read_capacity(const struct bufmgr *self)
{
    return 2 * self->aio->slot_handles;
}

int
async_join(struct bufmgr *self)
{
    if (self->async)
        return 0;
    self->async = calloc(1, sizeof *self->async + read_capacity(self) * sizeof *self->async->reads);
    if (!self->async)
        return fail_os(ENOMEM, "cannot wait for events");
    self->async->descriptor = NO_EVENT_DESCRIPTOR;
    self->async->net_at = NO_DEADLINE;
    return 0;
}

void
async_leave(struct bufmgr *self)
{
    if (self->async)
        event_descriptor_close(&self->async->descriptor);
    free(self->async);
    self->async = NULL;
}

/* ---- Reads ---- */

/* One whose handle has been used again passes for a success. If it was not, it is simply tried again. */
static bool
has_failed(const struct bufmgr *self, struct async_read *read)
{
    if (read->io && aio_has_result(self->aio, read->io) && aio_handle(self->aio, read->io)->fell_short) {
        read->result = aio_result(self->aio, read->io);
        read->bytes = aio_handle(self->aio, read->io)->bytes;
        read->round = self->async->round;
        read->io = 0;
    }
    return !read->io;
}

static void
forget_read(struct async *async, struct async_read *read)
{
    *read = async->reads[--async->read_count];
}

/* Forgets the successes that began before that time. Returns how many reads are left that have not failed. */
static uint32_t
review_reads(struct bufmgr *self, uint64_t began_before)
{
    struct async *async = self->async;
    uint32_t left = 0;

    for (uint32_t i = async->read_count; i-- > 0;) {
        struct async_read *read = &async->reads[i];
        bool has_ended = !read->io || aio_finished(self->aio, read->io);

        if (has_ended && has_failed(self, read)) {
            if (read->round + 1 < async->round)
                forget_read(async, read);
        } else if (has_ended && read->started_ns < began_before) {
            forget_read(async, read);
        } else {
            left++;
        }
    }
    return left;
}

bool
async_take_failed_read(struct bufmgr *self, page_tag tag, struct async_read *failed)
{
    struct async *async = self->async;

    for (struct async_read *read = async->reads; read < async->reads + async->read_count; read++) {
        if (read->tag == tag) {
            *failed = *read;
            forget_read(async, read);
            return has_failed(self, failed);
        }
    }
    return false;
}

void
async_note_read(struct bufmgr *self, page_tag tag, aio_ref io, bool is_final)
{
    struct async *async = self->async;

    if (async->read_count == read_capacity(self))
        review_reads(self, NO_DEADLINE);
    for (struct async_read *read = async->reads; async->read_count == read_capacity(self); read++)
        if (!read->io)
            forget_read(async, read);
    async->reads[async->read_count++] = (struct async_read){
        .tag = tag, .io = io, .started_ns = aio_handle(self->aio, io)->started_ns, .is_final = is_final};
}

void
async_note_congestion(struct bufmgr *self)
{
    self->async->congested_until = clock_after_ms(ASYNC_NET_MS);
}

/*
 * A page that has arrived counts until the end of the round. The calls that were first to start their reads
 * are then first to be repeated, and get their pages before any later call can evict them. A program that
 * repeats its calls without ever clearing has a net's time instead.
 */
static int
admit_miss(struct bufmgr *self)
{
    struct async *async = self->async;
    uint32_t most = (uint32_t) min_u64(self->aio->slot_handles - 1, bufmgr_size(self) / POOL_SHARE);

    if (async->congested_until && clock_now() < async->congested_until)
        return -EINPROGRESS;
    if (async->read_count < most || review_reads(self, clock_now() - ASYNC_NET_MS * NS_PER_MS) < most)
        return 0;
    async_note_congestion(self);
    bell_listen(self->member, wait_key_of(WAIT_OWN_IO, 0));
    for (const struct async_read *read = async->reads; read < async->reads + async->read_count; read++)
        if (read->io && aio_listen(self->aio, read->io) == 0)
            bell_ring_at(self->member, 0);
    return -EINPROGRESS;
}

/* A try that only finds its page still on the way takes no pin, and so does not count as a use of it. */
int
async_admit(struct pp_file *file, pp_block block)
{
    struct bufmgr *self = file->bufmgr;

    if (block >= open_file_blocks(file))
        return 0;

    buffer_id buffer = buftable_lookup(&self->table, file->first_tag | block);

    if (buffer == NO_BUFFER)
        return admit_miss(self);

    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    aio_ref io = bufmgr_io_of(self, buffer);

    return io && (word_load(&descriptor->state) & BUFFER_READING) &&
                   word_load(&descriptor->tag) == (file->first_tag | block)
               ? aio_listen(self->aio, io)
               : 0;
}

/* ---- Errands ---- */

static void
review_errands(struct bufmgr *self)
{
    struct async *async = self->async;

    for (struct async_errand *errand = async->errands; errand < async->errands + ASYNC_ERRANDS; errand++) {
        if (errand->io && aio_finished(self->aio, errand->io)) {
            errand->failure = aio_has_result(self->aio, errand->io) ? aio_result(self->aio, errand->io) : 0;
            errand->round = async->round;
            errand->io = 0;
        }
        if (errand->round + 1 < async->round)
            errand->failure = 0;
    }
}

struct async_errand *
async_errand_for(struct bufmgr *self, file_id file)
{
    struct async *async = self->async;
    struct async_errand *other = async->errands;

    review_errands(self);
    for (struct async_errand *errand = async->errands; errand < async->errands + ASYNC_ERRANDS; errand++) {
        if (errand->file == file && (errand->io || errand->failure)) {
            errand->round = async->round;
            return errand;
        }
        if (!errand->io && !errand->failure)
            other = errand;
    }
    return other;
}

int
async_pursue_call(struct bufmgr *self, const struct request *request)
{
    struct async *async = self->async;

    if (async->call_round + 1 < async->round)
        async->call = 0;
    async->call_round = async->round;
    return call_pursue(self->aio, request, &async->call);
}

/* ---- Calls and rounds ---- */

/*
 * As deadlock_give_way() does for a blocking call. The winner may be another backend of this very thread.
 * Nobody rings when it has gone ahead, so we look once soon, and if that was in vain a whole net later.
 */
static int
give_way(struct bufmgr *self)
{
    struct async *async = self->async;
    uint64_t now = clock_now();

    if (now - async->lost_at < ASYNC_NET_MS * NS_PER_MS && self->lost_to && deadlock_winner_waits(self)) {
        if (async->first_look_at < async->lost_at)
            async->first_look_at = now + NS_PER_MS;
        return bell_listen_for_timer(self->member, now < async->first_look_at ? async->first_look_at
                                                                              : clock_after_ms(ASYNC_NET_MS));
    }
    async->lost_at = async->first_look_at = 0;
    self->lost_to = 0;
    return 0;
}

int
async_begin(struct bufmgr *self, unsigned flags)
{
    int status = async_join(self);

    self->member->listens = true;
    self->member->ring_at = NO_DEADLINE;
    if (status == 0 && self->async->lost_at && content_mode(flags) && self->transaction.open &&
        self->transaction.kept.count == 0)
        return give_way(self);
    return status;
}

int
async_end(struct bufmgr *self, int status)
{
    struct async *async = self->async;

    self->member->listens = false;
    if (status >= 0)
        wishes_forget_granted(self);
    /* The program has now been told. The cause may be gone by the time that it asks again. */
    for (int i = 0; status == -ENOBUFS && i < ASYNC_ERRANDS; i++)
        async->errands[i].failure = 0;
    if (status != -EINPROGRESS)
        return status;
    if (async->net_at == NO_DEADLINE)
        async->net_at = wait_net(ASYNC_NET_MS);
    status = event_descriptor_ring_by(&async->descriptor, min_u64(async->net_at, self->member->ring_at));
    return status < 0 ? status : fail(EINPROGRESS, "the call would wait, and PP_ASYNC was given");
}

int
async_clear(struct bufmgr *self)
{
    struct member *member = self->member;
    struct async *async = self->async;

    bell_silence(member, member->slot);
    member->net_ran_out = clock_now() >= async->net_at;
    member->has_woken_workers = false;
    async->net_at = NO_DEADLINE;
    async->congested_until = 0;
    async->round++;
    review_reads(self, NO_DEADLINE);
    review_errands(self);
    wishes_forget_given_up(self);
    return event_descriptor_clear(&async->descriptor);
}
