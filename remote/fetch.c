/* fetch.c - see fetch.h. */
#include "remote/fetch.h"

#include <stdio.h>
#include <string.h>

enum {
    NODE_CACHE_BYTES = 64 << 20,
    LEAST_RUN_BYTES = 32 << 10, /* before it is run ahead of */
    MOST_SKIPPED_PAGES = 128,
    LEAST_RANGE_BYTES = 128 << 10,
    LARGEST_RANGE_BYTES = BUCKET_LARGEST_SEGMENT,
    RANGES_AHEAD = 8,
    LEAD_FOR_LENGTH = 4,        /* bounds what is fetched in vain when a run ends */
    EARLY_LEAD_FOR_LENGTH = 16, /* up to one range, which costs little more than its request */
    NODE_LEAD_FOR_LENGTH = 64,  /* a leaf is far smaller than its pages */
    MOST_SPANS = 16,
    WIDEST_GAP = 64 << 10, /* cheaper to fetch than to ask again */
    SLOW_RANGE_MS = 2000,
    ABANDONED_MS = 100
};

int
fetch_init(struct fetch *self, const struct bucket *bucket, struct trail_state *shown, uint64_t most_bytes)
{
    uint32_t page_bytes = shown->overlay.page_bytes;

    *self =
        (struct fetch){.shown = shown,
                       .ranges = {.bucket = *bucket,
                                  .history = &shown->head.seal.history,
                                  .page_bytes = page_bytes,
                                  .room = min_u64(most_bytes, (uint64_t) RANGES_AHEAD * LARGEST_RANGE_BYTES)},
                       .page_bytes = page_bytes,
                       .most_bytes = most_bytes,
                       .largest_range = LARGEST_RANGE_BYTES};
    return nodes_make(NODE_CACHE_BYTES, &self->nodes);
}

const struct manifest_file *
fetch_find_file(struct trail_state *state, uint64_t id)
{
    const struct manifest_file *file = manifest_find_file(&state->manifest, id);

    return file && file->format.page_bytes == state->overlay.page_bytes ? file : NULL;
}

/* ---- Asking ---- */

/* Pages that are to be asked for. Each base puts those that have changed in other segments than the rest. */
struct wants {
    struct span {
        struct bucket_ref first;
        size_t bytes, gap_bytes;
    } spans[MOST_SPANS];
    size_t count;
    const struct fetch_run *run; /* that they are ahead of, or NULL */
};

static void
flush(struct fetch *self, struct wants *wants)
{
    for (const struct span *span = wants->spans; span < wants->spans + wants->count; span++) {
        struct range *range = ranges_ask(&self->ranges, &span->first, span->bytes);

        if (range)
            range->unread_bytes -= span->gap_bytes;
        if (range && wants->run) {
            range->run = wants->run->id;
            range->end_block = wants->run->ahead;
        }
    }
    wants->count = 0;
}

static void
want(struct fetch *self, struct wants *wants, const struct bucket_ref *ref)
{
    for (struct span *span = wants->spans; span < wants->spans + wants->count; span++) {
        size_t end = span->first.offset + span->bytes;

        if (ref->segment == span->first.segment && ref->offset >= end && ref->offset - end <= WIDEST_GAP) {
            span->gap_bytes += ref->offset - end;
            span->bytes += ref->offset - end + ref->bytes;
            return;
        }
    }
    if (wants->count == MOST_SPANS)
        flush(self, wants);
    wants->spans[wants->count++] = (struct span){*ref, ref->bytes, 0};
}

/* For the node that the block lacks, and those of the blocks before `end` that follow it in its segment. */
static void
ask_for_nodes(struct fetch *self, const struct manifest_file *file, uint64_t block, uint64_t end)
{
    struct bucket_ref refs[RANGE_MOST_NODES];
    size_t count = 0;
    size_t bytes = 0;

    while (count < RANGE_MOST_NODES && (count == 0 || block < end) &&
           nodes_find_page(self->nodes, &file->image, self->page_bytes, block, &refs[count]) ==
               NODES_MISSING &&
           refs[count].segment == refs->segment && refs[count].offset == refs->offset + bytes) {
        bytes += refs[count++].bytes;
        block += BUCKET_NODE_REFS;
    }

    struct range *range = count > 0 ? ranges_ask(&self->ranges, refs, bytes) : NULL;

    if (range) {
        memcpy(range->nodes, refs, count * sizeof *refs);
        range->node_count = count;
    }
}

/*
 * *ref is empty if the image has nothing to give to that page. FETCH_PENDING while a node is on its way. The
 * blocks before `end` are likely to be wanted too.
 */
static int
locate(struct fetch *self, const struct manifest_file *file, uint64_t block, uint64_t end,
       struct bucket_ref *ref)
{
    *ref = (struct bucket_ref){0};
    if (block * self->page_bytes >= file->image_bytes ||
        overlay_covers(&self->shown->overlay, (struct overlay_key){file->id, block}))
        return 0;

    int status = nodes_find_page(self->nodes, &file->image, self->page_bytes, block, ref);

    if (status != NODES_MISSING)
        return status;

    struct range *range = ranges_find(&self->ranges, ref, true);

    if (range && range->has_ended && range->request.status < 0)
        return store_result(&range->request);
    if (!range || range->has_ended)
        ask_for_nodes(self, file, block, end);
    return FETCH_PENDING;
}

/* ---- Reads ---- */

static int
place(struct fetch *self, const struct bucket_ref *ref, struct fetch_page *page, struct wants *wants)
{
    if (page->is_placed && page->checksum == ref->checksum)
        return 0;

    struct range *range = ranges_find(&self->ranges, ref, false);
    int status = FETCH_PENDING;

    if (range && range->has_ended)
        status = ranges_read(&self->ranges, range, ref, page->bytes);
    else if (!range &&
             page_cache_read(&self->ranges.disk, self->shown->head.seal.history, ref->checksum, page->bytes))
        status = 0;
    else if (!range)
        want(self, wants, ref);
    page->is_placed = status == 0;
    page->checksum = ref->checksum;
    return status;
}

int
fetch_try(struct fetch *self, struct fetch_read *read)
{
    const struct manifest_file *file = fetch_find_file(self->shown, read->file);
    struct wants wants = {0};
    bool is_pending = false;
    int status = 0;

    if (!file)
        return fail(ESTALE, "the file is gone");
    for (uint32_t i = 0; i < read->count; i++) {
        struct bucket_ref ref;

        if ((status = locate(self, file, read->block + i, 0, &ref)) == 0 && ref.segment)
            status = place(self, &ref, &read->pages[i], &wants);
        else
            read->pages[i].is_placed = false;
        is_pending |= status == FETCH_PENDING;
        if (status < 0 && i == 0)
            return status;
        if (status < 0)
            read->count = i;
    }
    flush(self, &wants);
    for (uint32_t i = 0; !is_pending && i < read->count; i++)
        overlay_apply(&self->shown->overlay, (struct overlay_key){file->id, read->block + i},
                      read->pages[i].is_placed ? file->image_bytes : 0, file->format.has_checksums,
                      read->pages[i].bytes);
    return is_pending ? FETCH_PENDING : 0;
}

/* ---- Reading ahead ---- */

/* Pages that the pool has cached are not read, so a run may pass over some. */
static bool
leads_to(const struct fetch_run *run, uint64_t file, uint64_t block)
{
    return run->file == file && block >= run->end && block <= max_u64(run->end, run->ahead);
}

/* A read that is further on may be another reader's. It begins a run of its own: see establish(). */
static bool
continues(const struct fetch_run *run, const struct fetch_read *read)
{
    return leads_to(run, read->file, read->block) && read->block <= run->end + MOST_SKIPPED_PAGES;
}

/* One that began in the lead of another, which has been silent since, is taken for the same reader's. */
static void
establish(struct fetch *self, struct fetch_run *run)
{
    for (struct fetch_run *other = self->runs; other < self->runs + FETCH_RUNS; other++) {
        if (other->id && other->used_at <= run->began_at && leads_to(other, run->file, run->first)) {
            run->id = other->id;
            run->first = other->first;
            run->ahead = max_u64(run->ahead, other->ahead);
            *other = (struct fetch_run){0};
            return;
        }
    }
    run->id = ++self->last_run_id;
}

/*
 * Asks for the run's next pages, up to that block. It stops short where a segment does, so that the next
 * range can be a whole one. False if it has to wait for a node.
 */
static bool
ask_ahead(struct fetch *self, const struct manifest_file *file, struct fetch_run *run, uint64_t end)
{
    struct wants wants = {.run = run};
    struct bucket_ref ref;
    int status = 0;

    for (; run->ahead < end && wants.count < MOST_SPANS &&
           (status = locate(self, file, run->ahead, 0, &ref)) == 0;
         run->ahead++) {
        if (wants.count == 1 && ref.offset == 0 && ref.segment == wants.spans->first.segment + 1)
            break;
        if (ref.segment && !ranges_expect(&self->ranges, &ref))
            want(self, &wants, &ref);
    }
    flush(self, &wants);
    run->awaits_node = status == FETCH_PENDING;
    return status == 0;
}

static bool
has_room_ahead(const struct fetch *self)
{
    const struct ranges *ranges = &self->ranges;

    return ranges->bytes - ranges->spent_bytes < self->most_bytes &&
           ranges->under_way < RANGES_MOST_UNDER_WAY / 2;
}

/* The run that it was read ahead for, unless that has lost its place. */
static struct fetch_run *
run_of(struct fetch *self, const struct range *range)
{
    for (struct fetch_run *run = self->runs; range->run && run < self->runs + FETCH_RUNS; run++)
        if (run->id == range->run)
            return run;
    return NULL;
}

/*
 * Nobody tells us that a reader has found pages in the pool, or has closed its stream. We can only guess it
 * of ranges that their run has passed, or whose run has fallen silent, so we guess only when room is short.
 */
static void
give_up_unwanted(struct fetch *self, const struct fetch_run *needy)
{
    uint64_t silent_since = min_u64(needy->began_at, needy->used_at - ABANDONED_MS * NS_PER_MS);

    for (struct range *range = self->ranges.all; range; range = range->next) {
        struct fetch_run *run = run_of(self, range);
        bool is_abandoned = range->run && (run ? run->used_at : range->used_at) < silent_since;

        if (is_abandoned || (run && range->end_block <= run->end))
            range->unread_bytes = 0;
        if (is_abandoned && run)
            run->ahead = run->end;
    }
}

static void
run_ahead(struct fetch *self, struct fetch_run *run)
{
    const struct manifest_file *file = fetch_find_file(self->shown, run->file);
    uint64_t length = (run->end - run->first) * self->page_bytes;
    uint64_t earned =
        max_u64(LEAD_FOR_LENGTH * length, min_u64(EARLY_LEAD_FOR_LENGTH * length, self->largest_range));
    uint64_t lead = min_u64(min_u64(earned, RANGES_AHEAD * self->largest_range), self->most_bytes / 2);

    run->awaits_node = false;
    if (!file)
        return;
    if (!has_room_ahead(self))
        give_up_unwanted(self, run);

    uint64_t pages = min_u64(lead / 4, self->largest_range) / self->page_bytes;
    uint64_t blocks = divide_up(file->image_bytes, self->page_bytes);
    uint64_t end = min_u64(run->end + lead / self->page_bytes, blocks);
    struct bucket_ref ref;

    for (uint64_t block = round_up(run->ahead, BUCKET_NODE_REFS);
         block < min_u64(end + lead / self->page_bytes, blocks); block += BUCKET_NODE_REFS)
        locate(self, file, block, block + NODE_LEAD_FOR_LENGTH * length / self->page_bytes, &ref);
    while (run->ahead < end && has_room_ahead(self) &&
           ask_ahead(self, file, run, min_u64(run->ahead + pages, blocks)))
        continue;
}

void
fetch_note(struct fetch *self, const struct fetch_read *read)
{
    struct fetch_run *run = self->runs;

    for (struct fetch_run *each = self->runs; each < self->runs + FETCH_RUNS && !continues(run, read); each++)
        if (continues(each, read) || each->used_at < run->used_at)
            run = each;

    bool goes_on = continues(run, read);
    uint64_t now = clock_now();

    if (!goes_on)
        *run = (struct fetch_run){.file = read->file, .first = read->block, .began_at = now};
    /* Reads that have overtaken the asking ask for themselves, unless they wait for the same node. */
    if (!run->awaits_node)
        run->ahead = max_u64(run->ahead, read->block);
    run->end = read->block + read->count;
    run->used_at = now;
    if (goes_on && !run->id && (run->end - run->first) * self->page_bytes >= LEAST_RUN_BYTES)
        establish(self, run);
    if (run->id && self->shown->is_there)
        run_ahead(self, run);
    else
        run->ahead = run->end;
}

/* ---- Answers ---- */

/* One that is damaged does not cost us the others. */
static int
keep_nodes(struct fetch *self, const struct range *range)
{
    struct first_error error = {0};
    struct bucket_node node;

    for (const struct bucket_ref *ref = range->nodes; ref < range->nodes + range->node_count; ref++) {
        memcpy(&node, range->bytes + (ref->offset - range->first.offset), ref->bytes);
        if (first_error_note(&error, bucket_decode_node(range->history, ref, &node)) == 0)
            nodes_put(self->nodes, ref, &node);
    }
    return first_error_raise(&error);
}

void
fetch_take(struct fetch *self, struct store_request *request)
{
    const struct range *range = ranges_take(&self->ranges, request);
    uint64_t took_ms = (clock_now() - range->asked_at) / NS_PER_MS;

    if (request->status == 0 && (request->status = keep_nodes(self, range)) < 0)
        (void) snprintf(request->message, sizeof request->message, "%s", error_message());
    if (took_ms > SLOW_RANGE_MS)
        self->largest_range = max_u64(self->largest_range / 2, LEAST_RANGE_BYTES);
    else if (took_ms < SLOW_RANGE_MS / 4 && request->length > self->largest_range / 2)
        self->largest_range = min_u64(self->largest_range * 2, LARGEST_RANGE_BYTES);
    /* Before their reads have a try, in which each would ask for itself. */
    for (struct fetch_run *run = self->runs; run < self->runs + FETCH_RUNS; run++)
        if (run->awaits_node && range->node_count > 0 && self->shown->is_there)
            run_ahead(self, run);
}

bool
fetch_tidy(struct fetch *self)
{
    uint64_t now = clock_now();
    bool has_failure = ranges_have_failure(&self->ranges);

    for (struct fetch_run *run = self->runs; run < self->runs + FETCH_RUNS; run++)
        if (has_failure || now > run->used_at + RANGE_UNUSED_MS * NS_PER_MS)
            *run = (struct fetch_run){0};
    return ranges_tidy(&self->ranges);
}
