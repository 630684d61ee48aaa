/* vacate.c - empties the buffers that a shrinking pool is to lose. */
#include "bufmgr/vacate.h"

#include "bufmgr/clean.h"
#include "bufmgr/footprint.h"
#include "bufmgr/writeback.h"
#include "shmem/spinlock.h"
#include "storage/stall.h"

enum {
    ROUND_BUFFERS = 512,
    IO_PATIENCE_MS = 10
};

void
vacate_ask(const struct bufmgr *self, uint32_t patience_ms)
{
    word_publish(&self->extent->wanted_patience_ms, patience_ms);
    wake_slot(self->member, member_writer_slot(self->member), wait_key_of(WAIT_WORK, 0));
}

/* In the order in which a miss would change them: it locks the header, pins, unlocks, tags and unpins. The
 * warmer only marks a read. */
bool
vacate_is_done(const struct bufmgr *self, buffer_id buffer)
{
    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    return !(word_load(&descriptor->state) & (OWNER_MASK | BUFFER_IO)) && !bufmgr_is_pinned(self, buffer) &&
           !word_load(&descriptor->tag);
}

/* False again as soon as the shrink is given up. */
static bool
holds_leaving_page(const struct bufmgr *self, buffer_id buffer)
{
    return buffer >= bufmgr_size(self) && word_load(&bufmgr_descriptor(self, buffer)->tag);
}

static bool
is_dirty(const struct bufmgr *self, buffer_id buffer)
{
    return word_load(&bufmgr_descriptor(self, buffer)->state) & BUFFER_DIRTY;
}

/* As in evict.c, the pins are read before the state: a backend may dirty the page and then let go. */
static void
drop_if_unused(struct bufmgr *self, buffer_id buffer)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    footprint_note_header(self, buffer);
    if (!spinlock_try(self->member, &descriptor->state))
        return;
    if (!bufmgr_is_pinned(self, buffer) && !(word_load(&descriptor->state) & (BUFFER_DIRTY | BUFFER_IO)))
        descriptor_forget_page(descriptor);
    spinlock_release(&descriptor->state);
}

/* A prefetch may stay unread, or unreaped, until somebody waits for it. False if it lasts. */
static bool
await_io(struct bufmgr *self, buffer_id buffer)
{
    aio_ref io = bufmgr_io_of(self, buffer);

    return !io || aio_wait(self->aio, io, clock_after_ms(IO_PATIENCE_MS)) == 0;
}

/* ---- One busy page, under the claim ---- */

static int
write_page(struct bufmgr *self, file_id file, buffer_id buffer)
{
    struct dirty_page page = {word_load(&bufmgr_descriptor(self, buffer)->tag), buffer};

    return tag_file(page.tag) == file ? writeback_page_claimed(self, &page) : 0;
}

/* `amount` is the buffer, and `flags` the patience in milliseconds. */
int
vacate_run(void *context, struct call *call)
{
    struct bufmgr *self = context;
    buffer_id buffer = (buffer_id) call->amount;
    uint64_t deadline = clock_after_ms(call->flags);
    int status = 0;

    for (unsigned rounds = 0;
         status == 0 && holds_leaving_page(self, buffer) && clean_file_of(self, buffer) == call->file;
         spin_delay(&rounds)) {
        if (rounds > 0 && clock_now() > deadline)
            return fail(EBUSY, "the page is in use");
        if (!await_io(self, buffer) || bufmgr_is_pinned(self, buffer))
            continue;
        if (is_dirty(self, buffer))
            status = write_page(self, call->file, buffer);
        drop_if_unused(self, buffer);
    }
    return status;
}

/* ---- A pass ---- */

/* The background writer has other duties, so it keeps away from a file that hangs. */
static bool
is_within_reach(const struct bufmgr *self, buffer_id buffer)
{
    file_id file = clean_file_of(self, buffer);

    return file != NO_FILE && holds_leaving_page(self, buffer) && !stall_has_file(self->storage, file);
}

static int
write_dirty_pages(struct bufmgr *self, buffer_id first, buffer_id end)
{
    struct dirty_page pages[ROUND_BUFFERS];
    size_t count = 0;

    for (buffer_id buffer = first; buffer < end; buffer++) {
        pages[count] = (struct dirty_page){word_load(&bufmgr_descriptor(self, buffer)->tag), buffer};
        count += pages[count].tag && is_dirty(self, buffer) && is_within_reach(self, buffer);
    }
    writeback_sort(pages, count);
    return writeback_pages(self, pages, count);
}

static void
insist(struct bufmgr *self, struct vacate_pass *pass, buffer_id buffer)
{
    struct request request = {.op = OP_VACATE,
                              .file = clean_file_of(self, buffer),
                              .flags = (unsigned) word_load(&self->extent->wanted_patience_ms),
                              .amount = buffer};

    if (request.file == NO_FILE)
        return;
    word_store(&self->extent->held_buffer, buffer);
    stall_turn_to(self->storage, request.file);

    int status = call_make(self->aio, &request);

    if (status == -EBUSY)
        pass->met_lasting_pin = true;
    else
        first_error_note(&pass->error, status);
}

int
vacate_some(struct bufmgr *self, struct vacate_pass *pass)
{
    buffer_id first = (buffer_id) max_u64(pass->next, bufmgr_size(self));
    buffer_id end = (buffer_id) min_u64(first + ROUND_BUFFERS, bufmgr_span(self));

    first_error_note(&pass->error, write_dirty_pages(self, first, end));
    /* Those that are free go first, before they are dirtied again. */
    for (buffer_id buffer = first; buffer < end; buffer++)
        if (holds_leaving_page(self, buffer))
            drop_if_unused(self, buffer);
    for (buffer_id buffer = first; buffer < end && !pass->met_lasting_pin && !pass->error.status; buffer++) {
        if (!is_within_reach(self, buffer))
            continue;
        if (await_io(self, buffer))
            drop_if_unused(self, buffer);
        if (is_within_reach(self, buffer))
            insist(self, pass, buffer);
    }
    pass->next = end;
    if (end < bufmgr_span(self))
        return 0;

    int status = first_error_raise(&pass->error);

    *pass = (struct vacate_pass){0};
    word_store(&self->extent->wanted_patience_ms, 0);
    return status;
}
