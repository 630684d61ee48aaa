/* bufmgr.c - joining the buffer manager, leaving it, and clearing up after those who could not. */
#include "bufmgr/bufmgr.h"

#include "bufmgr/async.h"
#include "bufmgr/commit.h"
#include "bufmgr/deadlock.h"
#include "bufmgr/dirty_map.h"
#include "bufmgr/follow.h"
#include "bufmgr/footprint.h"
#include "bufmgr/open_file.h"
#include "bufmgr/preload.h"
#include "bufmgr/stream.h"
#include "bufmgr/wishes.h"
#include "bufmgr/write.h"
#include "shmem/segment.h"

#include <inttypes.h>
#include <sys/mman.h>

/*
 * The table cannot grow, since searches take no lock. So it has a bucket for each buffer of the capacity,
 * which leaves the usual two until the pool has half of that.
 *
 * A gap in the descriptors saves nothing unless it is as large as a huge page. After one the pages begin at a
 * huge page of their own.
 */
static void
lay_out_table(struct bufmgr *self, struct layout *layout)
{
    uint32_t buffers = self->member->settings.shared_buffers;

    buftable_layout(&self->table, layout, self->member, (uint32_t) max_u64(buffers, self->capacity / 2),
                    self->descriptors);
    if ((self->capacity - buffers) * sizeof(struct descriptor) < HUGE_PAGE_BYTES)
        return;
    layout_growth(layout, (struct growth){.room_bytes = self->capacity * sizeof(struct descriptor),
                                          .step_buffers = 1,
                                          .step_bytes = sizeof(struct descriptor),
                                          .rows = 1,
                                          .is_hot = true});
    layout_skip_to(layout, HUGE_PAGE_BYTES);
}

/* The hot regions come first, so that they share huge pages with all that lies before. */
static void
lay_out_what_grows(struct bufmgr *self, struct layout *layout)
{
    uint64_t region_bytes = REGION_BUFFERS / OBJECTS_IN_WORD * sizeof(AO_t);

    lay_out_table(self, layout);
    self->pages = layout_aligned(layout, self->capacity, self->page_bytes, MAX_PAGE_BYTES);
    layout_growth(layout, (struct growth){.step_buffers = 1,
                                          .step_bytes = self->page_bytes,
                                          .rows = 1,
                                          .is_hot = true,
                                          .holds_pages = true});
    layout_pad_growth(layout, HUGE_PAGE_BYTES);
    /* By whole regions, since that is how a reclaim searches a backend's bits. */
    holders_layout(&self->holders, layout, self->member, self->descriptors);
    layout_growth(layout, (struct growth){.room_bytes = self->capacity / REGION_BUFFERS * region_bytes,
                                          .step_buffers = REGION_BUFFERS,
                                          .step_bytes = region_bytes,
                                          .rows = self->holders.backends,
                                          .row_bytes = self->holders.stride * sizeof(AO_t)});
    dirty_map_layout(self, layout);
    layout_pad_growth(layout, MAX_PAGE_BYTES);
}

void
bufmgr_layout(struct bufmgr *self, struct layout *layout, struct wal *wal)
{
    struct aio *aio = wal->aio;
    struct member *member = aio->member;

    *self = (struct bufmgr){
        .member = member,
        .storage = aio->storage,
        .aio = aio,
        .wal = wal,
        .buffers = member->settings.shared_buffers,
        .capacity = settings_capacity(&member->settings),
        .descriptors = settings_capacity(&member->settings) + member->settings.max_files,
        .page_bytes = member->settings.page_size,
        .page_shift = (unsigned) __builtin_ctz(member->settings.page_size),
    };
    self->extent = layout_region(layout, 1, sizeof *self->extent);
    hands_layout(self, layout);

    /* Laid out in any case, since the kind of memory is chosen after its size. */
    AO_t *viewed_map = layout_region(layout, divide_up(self->capacity, 64), sizeof(AO_t));

    self->viewed_map = member->settings.shared_memory_type == MEMORY_POSIX ? viewed_map : NULL;
    self->quotas = layout_region(layout, member->max_backends, sizeof *self->quotas);
    self->wishes = layout_region(layout, member->max_backends, MAX_WISHES * sizeof *self->wishes);
    self->warmth = layout_region(layout, 1, sizeof *self->warmth);
    footprint_layout(self, layout);
    edit_log_layout(self, layout);
    follow_layout(self, layout);
    lay_out_what_grows(self, layout);
    wal->pages = self->pages;
}

void
bufmgr_init(struct bufmgr *self)
{
    AO_t buffers = self->member->settings.shared_buffers;

    *self->extent = (struct extent){.size = buffers, .limit = buffers, .span = buffers, .described = buffers};
}

/* A flag that costs a load where getpid() would cost a system call. */
static int
watch_for_fork(struct bufmgr *self)
{
    AO_t *flag = mmap(NULL, sizeof *flag, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (flag == MAP_FAILED)
        return fail_errno("cannot join the pool");
    self->unforked = flag;
    *flag = true;
    return madvise(flag, sizeof *flag, MADV_WIPEONFORK) == 0 ? 0 : fail_errno("cannot join the pool");
}

int
bufmgr_join(struct bufmgr *self)
{
    self->gate = &self->member->roster->gate;
    if (!member_is_backend(self->member))
        return write_join(self);
    self->holder = holder_of(&self->holders, self->member->slot);
    self->usual_state.bits = BUFFER_VALID | bufmgr_visitor_bits(self);
    self->usual_state.mask = self->usual_state.bits | OWNER_MASK;
    self->usual_lock.bits = lwlock_reader_bits(self->member);
    self->usual_lock.mask = self->usual_lock.bits | OWNER_MASK | LOCK_NEXT;
    self->hits = &self->member->counters[COUNT_HITS];
    self->region_pins = footprint_region_pins(self, self->member->slot);
    self->commits = &self->wal->own->commits;
    self->log = edit_log_of(self, self->member->slot);
    self->member->check_for_deadlock = deadlock_check;
    self->member->deadlock_context = self;

    int status = watch_for_fork(self);

    return status < 0 ? status : repeats_init(&self->repeats);
}

void
bufmgr_leave(struct bufmgr *self)
{
    async_leave(self);
    stream_free_all(self);
    open_file_free_all(self);
    repeats_free(&self->repeats);
    handles_free_all(&self->handles);
    free(self->edited.buffers);
    free(self->transaction.kept.buffers);
    self->edited = self->transaction.kept = (struct buffer_list){0};
    if (self->unforked)
        munmap((void *) self->unforked, sizeof *self->unforked);
    self->unforked = NULL;
}

static struct reclaimed
reclaim_pages(struct bufmgr *self, uint32_t slot)
{
    struct reclaimed reclaimed = {.edits = commit_reclaim(self, slot)};
    struct holder holder = holder_of(&self->holders, slot);

    word_store(&self->quotas[slot], 0);
    wishes_forget_all(self, slot);
    if (self->follow)
        follow_let_go(self, slot);
    for (buffer_id buffer = 0; (buffer = footprint_next_pin(self, slot, buffer)) != NO_BUFFER; buffer++) {
        struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
        bool owned = lwlock_owner(&descriptor->lock) == slot + 1;

        reclaimed.locks += owned || holder_has(holder, buffer, HOLDS_SHARE);
        reclaimed.pins++;
        if (owned && (word_load(&descriptor->state) & BUFFER_ZEROING))
            word_clear(&descriptor->state, BUFFER_ZEROING | BUFFER_DIRTY);
        lwlock_reclaim(&descriptor->lock, slot);
        wake_flagged(self->member, &descriptor->lock.word, LOCK_WATCHERS, wait_key_of(WAIT_EDIT, buffer));
        if (word_load(&descriptor->lock.word) & LOCK_SLEEPERS)
            lwlock_pass_on(self->member, &descriptor->lock, wait_key_of(WAIT_CONTENT_LOCK, buffer));
        lwlock_let_go(self->member, &descriptor->lock, holder, buffer, HOLDS_BOTH);
    }
    return reclaimed;
}

struct reclaimed
bufmgr_reclaim(struct bufmgr *self, uint32_t slot)
{
    struct reclaimed reclaimed = {0};

    if (slot < self->member->max_backends)
        reclaimed = reclaim_pages(self, slot);
    footprint_reclaim(self, slot);
    buftable_reclaim(&self->table, slot);
    return reclaimed;
}

aio_ref
bufmgr_io_of(const struct bufmgr *self, buffer_id buffer)
{
    const AO_t *word = &bufmgr_descriptor(self, buffer)->state;

    for (AO_t state; (state = word_load(word)) & BUFFER_IO;) {
        aio_ref ref = aio_current(self->aio, state_handle(state));

        /* Otherwise that generation may be of an I/O that has nothing to do with this buffer. */
        if (word_load(word) == state)
            return ref;
    }
    return 0;
}

void
bufmgr_describe(const struct bufmgr *self, page_tag tag, const char *what)
{
    error_format("%s, block %" PRIu64 ": %s", storage_name(self->storage, tag_file(tag)), tag_block(tag),
                 what);
}

void
bufmgr_describe_buffer(const struct bufmgr *self, buffer_id buffer, const char *what)
{
    if (bufmgr_is_end(self, buffer))
        error_format("the end of %s: %s", storage_name(self->storage, bufmgr_file_of(self, buffer)), what);
    else
        bufmgr_describe(self, word_load(&bufmgr_descriptor(self, buffer)->tag), what);
}
