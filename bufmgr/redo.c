/* redo.c - logged commits. */
#include "bufmgr/redo.h"

#include "bufmgr/edit_log.h"
#include "wal/append.h"
#include "wal/await.h"

enum {
    /* A longer edit is compared with its old bytes, as it may be a whole page with one field changed. */
    LONGEST_UNCOMPARED = 128,
    COMPARED_AT_ONCE = 64,
    WORD = sizeof(uint64_t)
};

/*
 * pp_evict takes a file out of the log, but not while a page of it is pinned. And a page that was lent must
 * stay as it is until the writer, or its successor, has no more use for it.
 */
int
redo_prepare_slowly(struct pp_file *file, buffer_id buffer)
{
    struct bufmgr *self = file->bufmgr;
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    int status = 0;

    while (status == 0 && unlikely(word_load(&file->entry->binding) != FILE_BOUND))
        status = open_file_set_logging(file);
    if (unlikely(word_load(&descriptor->state) & BUFFER_LENT) && status == 0 &&
        (status = wal_await(self->wal, wal_mark_of_stamp(self->wal, AO_load(&descriptor->stamp)))) == 0)
        word_clear(&descriptor->state, BUFFER_LENT);
    self->has_logged_edits |= status == 0;
    return status;
}

/* A page or an end that the commit changes, in a logged file. */
struct change {
    buffer_id buffer;
    struct descriptor *descriptor;
    AO_t edits;
    file_id file;
    uint64_t start; /* of the page, in the file */
    bool has_checksum;
};

static ALWAYS_INLINE bool
describe(const struct bufmgr *self, uint32_t index, struct change *change)
{
    buffer_id buffer = self->edited.buffers[index];
    struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
    file_id file = bufmgr_file_of(self, buffer);
    const struct file_entry *entry = &self->storage->files[file];

    *change = (struct change){buffer,
                              descriptor,
                              AO_load(&descriptor->edits),
                              file,
                              tag_block(AO_load(&descriptor->tag)) << self->page_shift,
                              !bufmgr_is_end(self, buffer) && (AO_load(&entry->format) & PP_CHECKSUM)};
    return AO_load(&entry->is_logged);
}

struct range {
    uint32_t from, to;
};

/* `old` holds the old bytes from range.from on. */
static struct range
trim(struct range range, const char *page, const char *old)
{
    uint32_t base = range.from;

    for (uint32_t step = COMPARED_AT_ONCE; step >= WORD; step /= WORD) {
        while (range.to - range.from >= step &&
               memcmp(page + range.from, old + (range.from - base), step) == 0)
            range.from += step;
        while (range.to - range.from >= step &&
               memcmp(page + range.to - step, old + (range.to - step - base), step) == 0)
            range.to -= step;
    }
    return range;
}

static bool
must_be_whole(const struct bufmgr *self, const struct change *change)
{
    return (change->edits & EDITS_FRESH) ||
           (change->has_checksum &&
            (!AO_load(&change->descriptor->stamp) ||
             wal_loan(self->wal, change->buffer)->whole_in < word_load(&self->wal->state->redo_epoch)));
}

/* One range that covers all that is to be logged of a page. */
static ALWAYS_INLINE struct range
hull_of(const struct bufmgr *self, const struct change *change, bool whole)
{
    const char *page = bufmgr_page(self, change->buffer);
    struct range range = {0, self->page_bytes};

    if (unlikely(whole))
        return range;
    if (unlikely(change->edits & EDITS_IN_SHADOW))
        return trim(range, page, bufmgr_page(self, (buffer_id) change->edits));

    const struct edit_record *newest = edit_record_at(self->log, (uint32_t) change->edits);

    range = (struct range){newest->lowest, newest->highest + 1U};
    if (newest->count == 1 && range.to - range.from > LONGEST_UNCOMPARED)
        return trim(range, page, (const char *) (newest + 1));
    return range;
}

static struct wal_record
write_record(const struct change *change, struct range range)
{
    return (struct wal_record){WAL_WRITE, .number = (uint16_t) change->file, range.to - range.from,
                               change->start + range.from};
}

static struct wal_record
growth_record(const struct change *change)
{
    return (struct wal_record){WAL_GROW, .number = (uint16_t) change->file, .value = change->edits};
}

/* ---- Into the ring. Each is false if the commit turns out too large for that. ---- */

static ALWAYS_INLINE bool
put(struct append *try, struct wal_record record, const char *payload)
{
    if (unlikely(wal_record_bytes(record.length) > (size_t) (try->limit - try->at)))
        return false;
    try->at = wal_put_record(try->at, record, payload);
    return true;
}

/* Do its edits take less room one by one than their hull does? */
static bool
is_sparse(const struct bufmgr *self, const struct edit_record *record, struct range hull)
{
    size_t bytes = 0;

    for (; record; record = edit_record_before(self->log, record))
        bytes += wal_record_bytes(record->last + 1U - record->first);
    return bytes < wal_record_bytes(hull.to - hull.from);
}

static ALWAYS_INLINE bool
put_page(const struct bufmgr *self, struct append *try, const struct change *change)
{
    const char *page = bufmgr_page(self, change->buffer);
    bool whole = must_be_whole(self, change);
    struct range hull = hull_of(self, change, whole);
    const struct edit_record *record = whole || (change->edits & EDITS_IN_SHADOW)
                                           ? NULL
                                           : edit_record_at(self->log, (uint32_t) change->edits);

    if (!record || record->count == 1 || !is_sparse(self, record, hull))
        return hull.from == hull.to || put(try, write_record(change, hull), page + hull.from);
    for (; record; record = edit_record_before(self->log, record))
        if (!put(try, write_record(change, (struct range){record->first, record->last + 1U}),
                 page + record->first))
            return false;
    return true;
}

/* It comes with a pp_pwrite's one page, so its file is logged too. The ring always has room for it. */
static void
put_unlocked_growth(const struct bufmgr *self, struct append *try)
{
    const struct edit_log *log = self->log;

    if (AO_load(&log->growing))
        put(try,
            growth_record(&(struct change){.file = (file_id) log->growing - 1, .edits = log->growing_to}),
            "");
}

static bool
put_changes(const struct bufmgr *self, struct append *try)
{
    struct change change;

    for (uint32_t i = 0; i < self->edited.count; i++) {
        if (!describe(self, i, &change))
            continue;
        if (!(bufmgr_is_end(self, change.buffer) ? put(try, growth_record(&change), "")
                                                 : put_page(self, try, &change)))
            return false;
    }
    return true;
}

/* ---- Or as loans ---- */

/* Returns how many bytes they will take in the log. */
static uint64_t
lend_changes(const struct bufmgr *self, struct append *try)
{
    struct change change;
    uint64_t bytes = 0;

    for (uint32_t i = self->edited.count; i-- > 0;) {
        if (!describe(self, i, &change))
            continue;

        struct wal_loan *loan = wal_loan(self->wal, change.buffer);

        if (bufmgr_is_end(self, change.buffer)) {
            loan->record = growth_record(&change);
        } else {
            struct range hull = hull_of(self, &change, must_be_whole(self, &change));

            loan->record = write_record(
                &change, (struct range){hull.from / WORD * WORD, (uint32_t) round_up(hull.to, WORD)});
        }
        loan->next = try->commit->first_loan;
        try->commit->first_loan = change.buffer + 1;
        bytes += wal_record_bytes(loan->record.length);
    }
    return bytes;
}

/* ---- The commit ---- */

/*
 * Before the swap, so that a worker which copies the committed page finds the stamp to wait for (G2). A try
 * that then fails has only left a stamp too high, which the writer will reach all the same.
 */
static bool
stamp_changes(const struct bufmgr *self, struct append *try)
{
    struct change change;
    bool any_checksum = false;

    for (uint32_t i = 0; i < self->edited.count; i++) {
        uint64_t stamp = AO_load(&bufmgr_descriptor(self, self->edited.buffers[i])->stamp);

        try->number = (uint32_t) max_u64(try->number, stamp_number_in(stamp, try->epoch) + 1);
    }
    for (uint32_t i = 0; i < self->edited.count; i++) {
        if (!describe(self, i, &change))
            continue;
        /* What the loan says is of the buffer's last page, if this one has no stamp yet. */
        if (change.has_checksum && !AO_load(&change.descriptor->stamp))
            wal_loan(self->wal, change.buffer)->whole_in = 0;
        any_checksum |= change.has_checksum;
        word_store(&change.descriptor->stamp, stamp_of(try->epoch, try->number));
        if (unlikely(try->commit->first_loan))
            word_set(&change.descriptor->state, BUFFER_LENT);
    }
    return any_checksum;
}

/*
 * After the swap, each such page has been logged whole since any redo epoch up to this one: by this commit,
 * or by one since the redo epoch that we saw. A later checkpoint's begins after this epoch.
 */
static void
note_whole_pages(const struct bufmgr *self, uint64_t epoch)
{
    struct change change;

    for (uint32_t i = 0; i < self->edited.count; i++)
        if (describe(self, i, &change) && change.has_checksum)
            wal_loan(self->wal, change.buffer)->whole_in = epoch;
}

int
redo_commit(struct bufmgr *self)
{
    struct wal *wal = self->wal;
    struct append try;
    int status;

    while ((status = append_begin(wal, &try)) == 0) {
        put_unlocked_growth(self, &try);

        char *records = try.at;
        uint64_t lent_bytes = 0;

        if (unlikely(!put_changes(self, &try))) {
            try.at = records;
            lent_bytes = lend_changes(self, &try);
        }
        if ((status = append_reserve(wal, &try, lent_bytes)) < 0)
            break;
        if (status == ROOM_WAITED)
            continue;

        bool any_checksum = stamp_changes(self, &try);

        if (append_commit(wal, &try)) {
            if (any_checksum)
                note_whole_pages(self, try.epoch);
            break;
        }
    }
    return status;
}
