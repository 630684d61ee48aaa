/* resize.c - grows and shrinks the pool, a little on each turn of the launcher's loop. */
#include "proc/resize.h"

#include "base/quantity.h"
#include "bufmgr/vacate.h"
#include "shmem/memory.h"
#include "wal/start.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    SLICE_BYTES = 16 << 20, /* allocated or freed in one turn: deaths and attaches wait meanwhile */
    LOOK_MS = 2,
    COMPLAIN_AFTER_MS = 500,
    /* A pass may hold off a page's users for its patience, so it is followed by a much longer pause. */
    LEAST_PATIENCE_MS = 2,
    MOST_PATIENCE_MS = 64,
    PAUSE_PER_PATIENCE = 8
};

static struct extent *
extent_of(const struct resize *self)
{
    return self->pool->bufmgr.extent;
}

void
resize_init(struct resize *self, struct pool *pool, int segment_fd)
{
    uint32_t buffers = pool->member.settings.shared_buffers;

    *self = (struct resize){pool, pool_backing(pool, segment_fd), .backed = {buffers, buffers}};
}

static void
set_size(struct resize *self, uint32_t size)
{
    uint32_t before = bufmgr_size(&self->pool->bufmgr);

    if (size == before)
        return;
    word_publish(&extent_of(self)->size, size);
    hands_note_resize(&self->pool->bufmgr, before);
    self->emptying = (struct emptying){size, size, .complain_at = clock_after_ms(COMPLAIN_AFTER_MS)};
}

/* ---- Memory ---- */

static uint32_t
slice_buffers(const struct resize *self)
{
    return SLICE_BYTES >> self->pool->bufmgr.page_shift;
}

/* Asked before each slice, since others take memory too. Taking more than there is wakes the OOM killer. */
static int
check_room(const struct resize *self, uint32_t goal)
{
    struct backed then = {goal, (uint32_t) max_u64(goal, self->backed.bookkeeping)};
    uint64_t bytes = backing_bytes(&self->backing, then) - backing_bytes(&self->backing, self->backed);
    struct memory_room room = memory_room("/proc");

    if (bytes <= room.bytes)
        return 0;
    return fail(ENOMEM, "the pool needs %" PRIu64 "MB more memory, but only %" PRIu64 "MB is available%s",
                divide_up(bytes, 1 << 20), room.bytes >> 20,
                room.by_cgroup ? " under its cgroup's limit" : "");
}

/* From a pool with memory for `end` buffers, to one with memory for `first` and for those that views need. */
static int
release_pages(const struct resize *self, uint32_t first, uint32_t end)
{
    const struct bufmgr *bufmgr = &self->pool->bufmgr;
    /* The memory went on to the end of a huge page. */
    uint32_t past_all = end + (HUGE_PAGE_BYTES >> bufmgr->page_shift);
    int status = 0;

    for (buffer_id run = first, buffer = first; status == 0 && buffer <= past_all; buffer++) {
        if (buffer == past_all || bufmgr_keeps_for_views(bufmgr, buffer)) {
            status = backing_release(&self->backing, first, run, buffer);
            run = buffer + 1;
        }
    }
    return status;
}

static int
allocate_slice(struct resize *self, uint32_t goal)
{
    struct backed before = self->backed;
    uint32_t buffers = (uint32_t) min_u64(goal, before.pages + slice_buffers(self));
    int status = check_room(self, goal);

    if (status < 0)
        return status;
    self->backing.got_huge_pages = self->pool->header->huge_pages;
    if ((status = backing_extend(&self->backing, before, buffers)) < 0 ||
        (status = wal_cover_buffers(&self->pool->wal, self->backing.fd, before.bookkeeping, buffers)) < 0) {
        (void) release_pages(self, before.pages, buffers); /* those of the slice that we did get */
        if (status == -ENOSPC && self->pool->member.settings.shared_memory_type == MEMORY_POSIX)
            return fail(ENOSPC, "/dev/shm has no room for more; shared_memory_type=memfd has no such limit");
        return status;
    }
    self->backed = (struct backed){buffers, (uint32_t) max_u64(buffers, before.bookkeeping)};
    return 0;
}

static int
release_slice(struct resize *self, uint32_t goal)
{
    uint32_t end = self->backed.pages;

    self->backed.pages -= (uint32_t) min_u64(end - goal, slice_buffers(self));
    return release_pages(self, self->backed.pages, end);
}

/* ---- Emptying ---- */

/* The backend with the greatest look-ahead quota, if L1 does not hold yet for the new size; or NO_SLOT. */
static uint32_t
reader_too_far_ahead(const struct bufmgr *bufmgr)
{
    uint32_t greatest = 0;
    uint64_t total = 0;

    for (uint32_t slot = 0; slot < word_load(&bufmgr->member->roster->slots_used); slot++) {
        total += word_load(&bufmgr->quotas[slot]);
        if (word_load(&bufmgr->quotas[slot]) > word_load(&bufmgr->quotas[greatest]))
            greatest = slot;
    }
    return total > bufmgr_size(bufmgr) / 2 ? greatest : NO_SLOT;
}

static buffer_id
first_in_use_from(const struct bufmgr *bufmgr, buffer_id buffer)
{
    while (buffer < bufmgr_span(bufmgr) && vacate_is_done(bufmgr, buffer))
        buffer++;
    return buffer;
}

/* Steps 3 and 4. The new size is in force from here on, even if the asker hangs up before its memory is free.
 */
static bool
try_to_cut_off(struct resize *self)
{
    const struct bufmgr *bufmgr = &self->pool->bufmgr;
    struct extent *extent = extent_of(self);
    uint32_t size = bufmgr_size(bufmgr);
    char text[QUANTITY_TEXT_BYTES];

    word_publish(&extent->limit, size);
    self->emptying.first_in_use = first_in_use_from(bufmgr, size);
    if (self->emptying.first_in_use < bufmgr_span(bufmgr)) {
        word_store(&extent->limit, bufmgr_span(bufmgr));
        return false;
    }
    word_store(&extent->span, size);
    AO_int_store(&bufmgr->member->in_force->shared_buffers, size);
    member_log(bufmgr->member, "shared_buffers is now %s",
               quantity_format(text, DIMENSION_BYTES, (uint64_t) size << bufmgr->page_shift));
    return true;
}

static void
keep_passes_coming(struct resize *self)
{
    struct emptying *emptying = &self->emptying;

    if (vacate_is_asked(&self->pool->bufmgr))
        return;
    if (!emptying->ask_at)
        emptying->ask_at = clock_after_ms((uint64_t) emptying->patience_ms * PAUSE_PER_PATIENCE);
    if (clock_now() < emptying->ask_at)
        return;
    emptying->patience_ms = (uint32_t) min_u64(
        max_u64(2 * (uint64_t) emptying->patience_ms, LEAST_PATIENCE_MS), MOST_PATIENCE_MS);
    emptying->ask_at = 0;
    vacate_ask(&self->pool->bufmgr, emptying->patience_ms);
}

/* ---- Saying what holds it up. Each of these leaves its words in the error message. ---- */

static void
name_backend(const struct member *member, uint32_t slot, const char *what)
{
    AO_t pid = word_load(&member->slots[slot].pid);

    if (pid)
        error_format("backend %" PRIu64 " (slot %u), which %s", (uint64_t) pid, slot, what);
    else
        error_format("the backend in slot %u, which %s", slot, what);
}

/* False if it has come free meanwhile. */
static bool
describe_use(const struct bufmgr *bufmgr, buffer_id buffer)
{
    page_tag tag = word_load(&bufmgr_descriptor(bufmgr, buffer)->tag);
    AO_t state = word_load(&bufmgr_descriptor(bufmgr, buffer)->state);
    char page[CHANGE_NOTE_BYTES] = "a buffer";
    char what[CHANGE_NOTE_BYTES + sizeof "pins "];

    if (tag)
        (void) snprintf(page, sizeof page, "block %" PRIu64 " of %s", tag_block(tag),
                        storage_name(bufmgr->storage, tag_file(tag)));
    (void) snprintf(what, sizeof what, "pins %s", page);
    for (uint32_t slot = 0; slot < word_load(&bufmgr->member->roster->slots_used); slot++) {
        if (holders_include(&bufmgr->holders, buffer, HOLDS_PIN, slot)) {
            name_backend(bufmgr->member, slot, what);
            return true;
        }
    }
    error_format("the %s of %s", state & BUFFER_READING ? "read" : "write", page);
    return state & (BUFFER_DIRTY | BUFFER_IO);
}

static void
complain(struct resize *self, uint32_t reader, struct change_progress *progress)
{
    const struct bufmgr *bufmgr = &self->pool->bufmgr;

    self->emptying.complain_at = clock_after_ms(COMPLAIN_AFTER_MS);
    if (self->emptying.first_in_use < bufmgr_span(bufmgr)) {
        if (!describe_use(bufmgr, self->emptying.first_in_use))
            return;
    } else {
        name_backend(bufmgr->member, reader, "pins pages ahead of a stream");
    }
    (void) snprintf(progress->note, sizeof progress->note, "shrinking waits for %s", error_message());
}

/* Step 2. True once the span has come down to the size. */
static bool
empty_the_rest(struct resize *self, struct change_progress *progress)
{
    const struct bufmgr *bufmgr = &self->pool->bufmgr;
    struct emptying *emptying = &self->emptying;
    uint32_t reader = reader_too_far_ahead(bufmgr);

    emptying->first_in_use = first_in_use_from(bufmgr, emptying->first_in_use);
    if (emptying->first_in_use == bufmgr_span(bufmgr) && reader == NO_SLOT && try_to_cut_off(self))
        return true;
    if (emptying->first_in_use < bufmgr_span(bufmgr))
        keep_passes_coming(self);
    if (emptying->first_in_use > emptying->farthest) {
        emptying->farthest = emptying->first_in_use;
        emptying->complain_at = clock_after_ms(COMPLAIN_AFTER_MS);
    } else if (clock_now() >= emptying->complain_at) {
        complain(self, reader, progress);
    }
    progress->look_again_at = clock_after_ms(max_u64(emptying->patience_ms, LOOK_MS));
    return false;
}

/* ---- One turn ---- */

static int
take_turn(struct resize *self, uint32_t goal, struct change_progress *progress)
{
    const struct bufmgr *bufmgr = &self->pool->bufmgr;
    struct extent *extent = extent_of(self);
    int status = 0;

    set_size(self, (uint32_t) min_u64(goal, bufmgr_span(bufmgr)));
    if (goal < bufmgr_span(bufmgr) && !empty_the_rest(self, progress))
        return CHANGE_UNDER_WAY;
    if (self->backed.pages != goal) {
        status = self->backed.pages < goal ? allocate_slice(self, goal) : release_slice(self, goal);
        progress->look_again_at = 0;
    }
    if (status < 0 || self->backed.pages != goal)
        return status < 0 ? status : CHANGE_UNDER_WAY;
    word_store(&extent->described, self->backed.bookkeeping);
    word_store(&extent->span, goal);
    word_store(&extent->limit, goal);
    set_size(self, goal);
    return 0;
}

int
resize_pursue(struct resize *self, uint32_t goal, struct change_progress *progress)
{
    int status = take_turn(self, goal, progress);

    if (status <= 0)
        segment_disown(&self->pool->segment);
    return status;
}
