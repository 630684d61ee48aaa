/* drop.c - takes a file's pages out of the pool. They stay in their chains, untagged, until they are reused.
 */
#include "bufmgr/drop.h"

#include "bufmgr/file_end.h"
#include "bufmgr/footprint.h"
#include "shmem/spinlock.h"

#include <string.h>

enum {
    /* New pins are held back meanwhile, so that a busy page comes free too. */
    PIN_PATIENCE_MS = 10,
    LONGEST_PAUSE_MS = 100,
    IO_PATIENCE_MS = 100,
    DESCRIPTORS_PER_LOOKUP = 4,
};

/* Visits a file's buffers from one block on. */
struct walk {
    const struct bufmgr *bufmgr;
    page_tag first, end;
    bool by_lookup;
    uint64_t step;
    buffer_id buffer;
    page_tag tag;
};

static struct walk
walk_from(const struct bufmgr *self, file_id file, pp_block first)
{
    const struct file_entry *entry = &self->storage->files[file];
    uint64_t bytes = max_u64(word_load(&entry->bytes), word_load(&entry->reach));
    pp_block count = max_u64(divide_up(bytes, self->page_bytes), first) - first;

    return (struct walk){.bufmgr = self,
                         .first = tag_of(file, first),
                         .end = tag_of(file, first) + count,
                         .by_lookup = count < bufmgr_span(self) / DESCRIPTORS_PER_LOOKUP};
}

static bool
walk_next(struct walk *walk)
{
    const struct bufmgr *self = walk->bufmgr;

    while (walk->by_lookup && (walk->tag = walk->first + walk->step++) < walk->end)
        if ((walk->buffer = buftable_lookup(&self->table, walk->tag)) != NO_BUFFER)
            return true;
    while (!walk->by_lookup && (walk->buffer = (buffer_id) walk->step++) < bufmgr_span(self))
        if ((walk->tag = word_load(&bufmgr_descriptor(self, walk->buffer)->tag)) >= walk->first &&
            walk->tag < walk->end)
            return true;
    return false;
}

/* An evictor may have given the buffer to another page since the walk saw it. */
static bool
is_still_there(const struct walk *walk)
{
    return word_load(&bufmgr_descriptor(walk->bufmgr, walk->buffer)->tag) == walk->tag;
}

static int
await_io(struct bufmgr *self, struct call *call, aio_ref io)
{
    int status = aio_wait(self->aio, io, clock_after_ms(IO_PATIENCE_MS));

    call->blocker = status == -ETIMEDOUT ? io : 0;
    return status == -ETIMEDOUT ? -EAGAIN : status;
}

/* A call that only passes through, such as a pp_pread, is waited for however slow it is. Others go on
 * meanwhile. */
static int
refuse_or_come_back(const struct bufmgr *self, struct call *call, const struct walk *walk)
{
    bool is_end = bufmgr_is_end(self, walk->buffer);
    file_id file = is_end ? bufmgr_file_of(self, walk->buffer) : tag_file(walk->tag);

    if (footprint_has_lasting_pin(self, walk->buffer, file) && is_still_there(walk))
        return is_end ? fail_buffer(self, walk->buffer, EBUSY, "a transaction keeps it")
                      : fail_page(self, walk->tag, EBUSY, "the page is pinned");
    call->pause_ms = (uint32_t) (call->memo[0] = min_u64(2 * call->memo[0] + 1, LONGEST_PAUSE_MS));
    return -EAGAIN;
}

/* The pins are read first: one that is taken only to start a read is let go after the buffer is marked. */
static int
await_unused(struct bufmgr *self, struct call *call, const struct walk *walk)
{
    uint64_t deadline = 0;
    int status = 0;

    for (unsigned rounds = 0; status == 0; spin_delay(&rounds)) {
        bool pinned = bufmgr_is_end(self, walk->buffer)
                          ? file_end_is_locked(self, bufmgr_file_of(self, walk->buffer))
                          : footprint_has_pin(self, walk->buffer);
        bool locked = word_load(&bufmgr_descriptor(self, walk->buffer)->state) & OWNER_MASK;
        aio_ref io = bufmgr_io_of(self, walk->buffer);

        if (!is_still_there(walk) || (!pinned && !locked && !io))
            break;
        if (io)
            status = await_io(self, call, io);
        if (io || !deadline)
            deadline = clock_after_ms(PIN_PATIENCE_MS);
        else if (clock_now() > deadline)
            status = refuse_or_come_back(self, call, walk);
    }
    return status;
}

/*
 * The end comes first. A pp_pwrite can be waiting for it with a page pinned, and if we waited for that call
 * we would in truth be waiting for the transaction that keeps the end, which may be waiting for our caller.
 */
int
drop_prepare(struct bufmgr *self, struct call *call, file_id file, uint64_t from)
{
    int status = drop_prepare_end(self, call, file);

    for (struct walk walk = walk_from(self, file, from >> self->page_shift); status == 0 && walk_next(&walk);)
        status = await_unused(self, call, &walk);
    return status;
}

int
drop_prepare_end(struct bufmgr *self, struct call *call, file_id file)
{
    return await_unused(self, call, &(struct walk){.bufmgr = self, .buffer = bufmgr_end_of(self, file)});
}

/* Keeps the page's first `kept` bytes. If the pool has closed it may do nothing: writes stop at the file's
 * size. */
static void
drop_page(struct bufmgr *self, const struct walk *walk, uint32_t kept, AO_t spare_if)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, walk->buffer);

    footprint_note_header(self, walk->buffer);
    if (spinlock_acquire(self->member, &descriptor->state) < 0)
        return;

    AO_t state = word_load(&descriptor->state);

    if (is_still_there(walk) && !(state & spare_if)) {
        if (kept > 0 && (state & BUFFER_VALID)) {
            version_unsettle(descriptor);
            memset(bufmgr_page(self, walk->buffer) + kept, 0, self->page_bytes - kept);
            version_settle(descriptor);
        } else {
            descriptor_forget_page(descriptor);
            hands_note_vacated(self, walk->buffer);
        }
    }
    spinlock_release(&descriptor->state);
}

void
drop_from(struct bufmgr *self, file_id file, uint64_t from)
{
    for (struct walk walk = walk_from(self, file, from >> self->page_shift); walk_next(&walk);)
        drop_page(self, &walk, walk.tag == walk.first ? (uint32_t) (from % self->page_bytes) : 0, 0);
}

void
drop_clean_pages(struct bufmgr *self, file_id file)
{
    for (struct walk walk = walk_from(self, file, 0); walk_next(&walk);)
        drop_page(self, &walk, 0, BUFFER_DIRTY);
}

bool
drop_would_lose_pages(const struct bufmgr *self, file_id file)
{
    for (struct walk walk = walk_from(self, file, 0); walk_next(&walk);) {
        AO_t state = word_load(&bufmgr_descriptor(self, walk.buffer)->state);

        if ((state & (BUFFER_VALID | BUFFER_READING)) && state_visitors(state))
            return true;
    }
    return false;
}
