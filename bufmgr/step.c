/* step.c - see step.h. */
#include "bufmgr/step.h"

#include "aio/serve.h"
#include "bufmgr/footprint.h"
#include "shmem/spinlock.h"

#include <stdlib.h>

enum {
    PATIENCE_US = 1000,
    LONGEST_PAUSE_MS = 50,
    FIRST_CAPACITY = 256
};

struct step_page {
    page_tag tag;
    buffer_id buffer;
    bool is_past_end;
};

/* ---- Readers that are in the way ---- */

/* When the oldest open one began, or 0. Before the first step none has seen anything: it may be waiting to.
 */
static uint64_t
oldest_transaction(const struct bufmgr *self)
{
    uint64_t oldest = 0;

    if (word_load(&self->follow->steps) == 0)
        return 0;
    for (uint32_t slot = 0; slot < word_load(&self->member->roster->slots_used); slot++) {
        uint64_t began_ns = word_load(&self->follow_slots[slot].began_ns);

        if (began_ns && (!oldest || began_ns < oldest))
            oldest = began_ns;
    }
    return oldest;
}

/* Our predecessor may have filled the page and died, and somebody else is now making it valid. */
static bool
is_being_completed(const struct bufmgr *self, buffer_id buffer)
{
    aio_ref io = bufmgr_io_of(self, buffer);
    enum aio_state state = io ? aio_state_of(word_load(&aio_handle(self->aio, io)->word)) : AIO_QUEUED;

    return state == AIO_DONE || state == AIO_COMPLETING;
}

/* A pin is in the way only of a page that the file loses, as it is for a truncate. */
static bool
is_held(const struct bufmgr *self, buffer_id buffer, bool is_past_end)
{
    const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    return (is_past_end && footprint_has_pin(self, buffer)) || lwlock_owner(&descriptor->lock) ||
           bufmgr_is_shared_by_other(self, buffer, NO_SLOT) || (word_load(&descriptor->state) & OWNER_MASK) ||
           is_being_completed(self, buffer);
}

static void
show_obstacle(const struct bufmgr *self, uint64_t since, const struct step_page *page)
{
    struct follow_state *state = self->follow;
    AO_t obstacle = page ? page->buffer + 1 : 0;

    word_store(&state->obstacle_since, since);
    if (word_load(&state->obstacle) == obstacle)
        return;
    word_store(&state->obstacle, 0);
    word_store(&state->is_obstacle_pin, page && page->is_past_end);
    word_publish(&state->obstacle, obstacle);
    wake_all(self->member, follow_step_key()); /* its holder may be waiting for this very step */
}

/*
 * A page that is still held may be so by one stopped reader, or by many in turn, whom only a claim would hold
 * off. So we insist now and then, ever more seldom.
 */
bool
step_is_worth_trying(struct bufmgr *self, struct step_tries *tries)
{
    struct follow_state *state = self->follow;
    buffer_id obstacle = (buffer_id) word_load(&state->obstacle) - 1;

    if (obstacle != NO_BUFFER && clock_now() < tries->insist_at &&
        is_held(self, obstacle, word_load(&state->is_obstacle_pin))) {
        word_store(&state->obstacle_since, tries->blocked_since);
        return false;
    }

    uint64_t oldest = oldest_transaction(self);

    if (oldest)
        word_store(&state->obstacle_since, oldest);
    return !oldest;
}

void
step_withdraw(struct bufmgr *self, struct step_tries *tries)
{
    tries->blocked_since = 0;
    word_store(&self->follow->obstacle, 0);
    word_store(&self->follow->awaited_until, 0); /* those who still wait will say so again */
    word_publish(&self->follow->obstacle_since, 0);
    wake_all(self->member, follow_step_key());
}

static int
await_readers(const struct bufmgr *self, struct step_tries *tries)
{
    uint64_t deadline = clock_now() + PATIENCE_US * NS_PER_US;

    for (const struct step_page *page = tries->pages; page < tries->pages + tries->count; page++) {
        for (unsigned rounds = 0; is_held(self, page->buffer, page->is_past_end) &&
                                  word_load(&bufmgr_descriptor(self, page->buffer)->tag) == page->tag;
             spin_delay(&rounds)) {
            uint64_t now = clock_now();

            if (now < deadline)
                continue;
            tries->blocked_since = tries->blocked_since ? tries->blocked_since : deadline;
            tries->insist_at =
                now + min_u64(now - tries->blocked_since + NS_PER_MS, LONGEST_PAUSE_MS * NS_PER_MS);
            show_obstacle(self, tries->blocked_since, page);
            return -EAGAIN;
        }
    }
    return 0;
}

/* ---- Before the step is made ---- */

static int
claim_all(const struct bufmgr *self, const struct step *step, aio_ref ref)
{
    if (claim_word_take(self->aio, &self->follow->claim, ref, 0))
        return -EAGAIN;

    uint64_t oldest = oldest_transaction(self);

    if (oldest) {
        word_store(&self->follow->obstacle_since, oldest);
        return -EAGAIN;
    }
    for (const struct step_file *file = step->files; file < step->files + step->file_count; file++) {
        word_store(&self->followed_files[file->file].next_bytes, file->bytes);

        aio_ref holder = claim_take(self->aio, CLAIM_FILE, file->file, ref, HOLD_PINS);

        if (holder) {
            aio_wait(self->aio, holder, 0); /* posts it, in case its caller was stopped before it could */
            return -EAGAIN;
        }
    }
    return 0;
}

static int
list_page(const struct bufmgr *self, struct step_tries *tries, page_tag tag, buffer_id buffer)
{
    if (tries->count == tries->capacity) {
        size_t capacity = max_u64(2 * tries->capacity, FIRST_CAPACITY);
        struct step_page *pages = reallocarray(tries->pages, capacity, sizeof *pages);

        if (!pages)
            return fail_os(ENOMEM, "cannot list the pages that have changed");
        tries->pages = pages;
        tries->capacity = capacity;
    }

    uint64_t bytes = word_load(&self->followed_files[tag_file(tag)].next_bytes);

    tries->pages[tries->count++] =
        (struct step_page){tag, buffer, tag_block(tag) << self->page_shift >= bytes};
    return 0;
}

static int
compare_files(const void *a, const void *b)
{
    file_id first = ((const struct step_file *) a)->file;
    file_id second = ((const struct step_file *) b)->file;

    return (first > second) - (first < second);
}

static int
list_pages(const struct bufmgr *self, struct step_tries *tries, const struct step *step)
{
    bool scans = false;
    int status = 0;

    tries->count = 0;
    for (size_t i = 0; status == 0 && i < step->tag_count; i++) {
        buffer_id buffer = buftable_lookup(&self->table, step->tags[i]);

        if (buffer != NO_BUFFER)
            status = list_page(self, tries, step->tags[i], buffer);
    }
    for (size_t i = 0; i < step->file_count; i++)
        scans |= step->files[i].needs_scan;
    for (buffer_id buffer = 0; status == 0 && scans && buffer < bufmgr_span(self); buffer++) {
        page_tag tag = word_load(&bufmgr_descriptor(self, buffer)->tag);
        const struct step_file *file = bsearch(&(struct step_file){.file = tag_file(tag)}, step->files,
                                               step->file_count, sizeof *file, compare_files);

        if (file && file->needs_scan && (file->bytes == STEP_FILE_GONE || step->changes(step->arg, tag)))
            status = list_page(self, tries, tag, buffer);
    }
    return status;
}

/* A claim keeps pins off, but not evictors. True with the header lock, if the page is still there, and valid.
 */
static bool
lock_valid_page(const struct bufmgr *self, page_tag tag, buffer_id buffer)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    footprint_note_header(self, buffer);
    if (spinlock_acquire(self->member, &descriptor->state) < 0)
        return false;
    if (word_load(&descriptor->tag) == tag && (word_load(&descriptor->state) & BUFFER_VALID))
        return true;
    spinlock_release(&descriptor->state);
    return false;
}

static void
unsettle_pages(const struct bufmgr *self, const struct step_tries *tries)
{
    for (const struct step_page *page = tries->pages; page < tries->pages + tries->count; page++) {
        struct descriptor *descriptor = bufmgr_descriptor(self, page->buffer);

        if (lock_valid_page(self, page->tag, page->buffer)) {
            version_unsettle(descriptor);
            spinlock_release(&descriptor->state);
        }
    }
}

/* ---- After it ---- */

static void
adopt_size(const struct bufmgr *self, file_id file)
{
    struct file_entry *entry = &self->storage->files[file];
    uint64_t bytes = word_load(&self->followed_files[file].next_bytes);

    if (bytes == STEP_FILE_GONE) {
        word_store(&self->followed_files[file].is_gone, true);
        return;
    }
    word_raise(&entry->reach, word_load(&entry->bytes)); /* the pages that it loses keep their tags */
    word_store(&entry->disk_bytes, bytes);
    word_store(&entry->bytes, bytes);
}

/* Gives up the header lock. A page that is not `sound` keeps its tag, as it may be pinned. */
static void
conclude_page(const struct bufmgr *self, buffer_id buffer, bool sound)
{
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);

    if (sound)
        version_settle(descriptor);
    else
        word_clear(&descriptor->state, BUFFER_VALID);
    spinlock_release(&descriptor->state);
    wake_flagged(self->member, &descriptor->lock.word, LOCK_WATCHERS, wait_key_of(WAIT_EDIT, buffer));
}

static bool
is_unsettled(const struct bufmgr *self, buffer_id buffer)
{
    return word_load(&bufmgr_descriptor(self, buffer)->version) & 1;
}

static void
patch_pages(const struct bufmgr *self, const struct step_tries *tries, const struct step *step)
{
    for (const struct step_page *page = tries->pages; page < tries->pages + tries->count; page++) {
        if (!is_unsettled(self, page->buffer) || !lock_valid_page(self, page->tag, page->buffer))
            continue;
        conclude_page(self, page->buffer,
                      !page->is_past_end && !word_load(&self->followed_files[tag_file(page->tag)].is_gone) &&
                          step->patch(step->arg, page->tag, bufmgr_page(self, page->buffer)));
    }
}

int
step_try(struct bufmgr *self, struct step_tries *tries, const struct step *step)
{
    struct follow_state *state = self->follow;
    aio_ref ref;
    int status = aio_acquire_first(self->aio, OP_STEP, NO_FILE, &ref);

    if (status < 0)
        return status;

    AO_t steps = word_load(&state->steps) + 1;

    word_store(&state->steps_after_this, steps);
    if ((status = claim_all(self, step, ref)) == 0 && (status = list_pages(self, tries, step)) == 0 &&
        (status = await_readers(self, tries)) == 0) {
        unsettle_pages(self, tries);
        state->moments[steps & 1] = *step->moment;
        word_publish(&state->steps, steps);
        for (size_t i = 0; i < step->file_count; i++)
            adopt_size(self, step->files[i].file);
        patch_pages(self, tries, step);
    }
    aio_finish(self->aio, aio_index(ref), 0);
    if (status == 0)
        step_withdraw(self, tries);
    return status;
}

void
step_complete(void *context, uint32_t handle, int result)
{
    struct bufmgr *self = context;

    if (result != -ECANCELED)
        return;

    aio_ref ref = aio_current(self->aio, handle);
    bool is_made = word_load(&self->follow->steps) == word_load(&self->follow->steps_after_this);

    for (file_id file = 0; is_made && file < storage_entries_used(self->storage); file++)
        if (call_holding(self->aio, file, HOLD_PINS) == ref)
            adopt_size(self, file);
    for (buffer_id buffer = 0; buffer < bufmgr_span(self); buffer++) {
        page_tag tag = word_load(&bufmgr_descriptor(self, buffer)->tag);

        if (tag && is_unsettled(self, buffer) && call_holding(self->aio, tag_file(tag), HOLD_PINS) == ref &&
            lock_valid_page(self, tag, buffer))
            conclude_page(self, buffer, !is_made || !is_unsettled(self, buffer));
    }
    wake_all(self->member, follow_step_key());
}
