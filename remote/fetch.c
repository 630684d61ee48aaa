/* fetch.c - see fetch.h. */
#include "remote/fetch.h"

#include "shmem/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_UNDER_WAY = 64,
    NODE_CACHE_BYTES = 64 << 20,
    LEAST_RUN_BYTES = 32 << 10, /* before it is run ahead of */
    LEAST_RANGE_BYTES = 128 << 10,
    LARGEST_RANGE_BYTES = BUCKET_LARGEST_SEGMENT,
    RANGES_AHEAD = 8,
    LEAD_FOR_LENGTH = 4,        /* bounds what is fetched in vain when a run ends */
    EARLY_LEAD_FOR_LENGTH = 16, /* up to one range, which costs little more than its request */
    NODE_LEAD_FOR_LENGTH = 64,  /* a leaf is far smaller than its pages */
    MOST_NODES_IN_RANGE = 64,
    MOST_SPANS = 16,
    WIDEST_GAP = 64 << 10, /* cheaper to fetch than to ask again */
    LONG_RUN_BYTES = 16 << 20,
    SLOW_RANGE_MS = 2000,
    UNUSED_MS = 5000
};

/* Nodes, or pages, that lie close together in a segment. */
struct range {
    struct store_request request; /* first */
    struct bucket_ref first;
    struct bucket_ref nodes[MOST_NODES_IN_RANGE];
    size_t node_count; /* 0 if it is of pages */
    bool has_ended;
    bool may_pass_disk; /* it is of a long run, which the disk must not slow down */
    size_t unread_bytes;
    uint64_t used_at;
    struct range *next;
    char bytes[];
};

int
fetch_init(struct fetch *self, const struct bucket *bucket, struct trail_state *shown, uint64_t most_bytes)
{
    *self = (struct fetch){.bucket = *bucket,
                           .shown = shown,
                           .page_bytes = shown->overlay.page_bytes,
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

/* ---- Ranges ---- */

static bool
holds(const struct range *range, const struct bucket_ref *ref, bool is_node)
{
    return range->first.segment == ref->segment && (range->node_count > 0) == is_node &&
           ref->offset >= range->first.offset &&
           ref->offset + ref->bytes <= range->first.offset + range->request.length;
}

static struct range *
find_range(struct fetch *self, const struct bucket_ref *ref, bool is_node)
{
    struct range *range =
        self->last_found && holds(self->last_found, ref, is_node) ? self->last_found : self->ranges;

    while (range && !holds(range, ref, is_node))
        range = range->next;
    return self->last_found = range;
}

/* NULL if it has to wait for others to end. */
static struct range *
ask(struct fetch *self, const struct bucket_ref *first, size_t bytes)
{
    struct range *range = self->under_way < MOST_UNDER_WAY ? malloc(sizeof *range + bytes) : NULL;

    if (!range)
        return NULL;
    *range =
        (struct range){.first = *first, .unread_bytes = bytes, .used_at = clock_now(), .next = self->ranges};
    bucket_ask_for_range(&self->bucket, first, bytes, range->bytes, &range->request);
    store_start(self->bucket.store, &range->request);
    self->ranges = self->last_found = range;
    self->bytes += bytes;
    self->under_way++;
    return range;
}

/* One that is damaged does not cost us the others. */
static int
keep_nodes(struct fetch *self, const struct range *range)
{
    struct first_error error = {0};
    struct bucket_node node;

    for (const struct bucket_ref *ref = range->nodes; ref < range->nodes + range->node_count; ref++) {
        memcpy(&node, range->bytes + (ref->offset - range->first.offset), ref->bytes);
        if (first_error_note(&error, bucket_decode_node(self->shown->head.seal.history, ref, &node)) == 0)
            nodes_put(self->nodes, ref, &node);
    }
    return first_error_raise(&error);
}

void
fetch_take(struct fetch *self, struct store_request *request)
{
    struct range *range = (struct range *) request;
    uint64_t took_ms = (clock_now() - range->used_at) / NS_PER_MS;

    self->under_way--;
    range->has_ended = true;
    range->may_pass_disk = range->may_pass_disk && page_cache_is_busy(&self->cache);
    range->used_at = clock_now();
    if (request->status == 0 && (request->status = keep_nodes(self, range)) < 0)
        (void) snprintf(request->message, sizeof request->message, "%s", error_message());
    if (took_ms > SLOW_RANGE_MS)
        self->largest_range = max_u64(self->largest_range / 2, LEAST_RANGE_BYTES);
    else if (took_ms < SLOW_RANGE_MS / 4 && request->length > self->largest_range / 2)
        self->largest_range = min_u64(self->largest_range * 2, LARGEST_RANGE_BYTES);
}

/* Pages that are to be asked for. Each base puts those that have changed in other segments than the rest. */
struct wants {
    struct span {
        struct bucket_ref first;
        size_t bytes, gap_bytes;
    } spans[MOST_SPANS];
    size_t count;
    bool is_of_long_run;
};

static void
flush(struct fetch *self, struct wants *wants)
{
    for (const struct span *span = wants->spans; span < wants->spans + wants->count; span++) {
        struct range *range = ask(self, &span->first, span->bytes);

        if (range) {
            range->unread_bytes -= span->gap_bytes;
            range->may_pass_disk = wants->is_of_long_run;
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
    struct bucket_ref refs[MOST_NODES_IN_RANGE];
    size_t count = 0;
    size_t bytes = 0;

    while (count < MOST_NODES_IN_RANGE && (count == 0 || block < end) &&
           nodes_find_page(self->nodes, &file->image, self->page_bytes, block, &refs[count]) ==
               NODES_MISSING &&
           refs[count].segment == refs->segment && refs[count].offset == refs->offset + bytes) {
        bytes += refs[count++].bytes;
        block += BUCKET_NODE_REFS;
    }

    struct range *range = count > 0 ? ask(self, refs, bytes) : NULL;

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

    struct range *range = find_range(self, ref, true);

    if (range && range->has_ended && range->request.status < 0)
        return store_result(&range->request);
    if (!range || range->has_ended)
        ask_for_nodes(self, file, block, end);
    return FETCH_PENDING;
}

/* ---- Reads ---- */

/* Pages of one range that have been checked, on their way to the disk in one write. */
struct batch {
    const char *bytes;
    uint32_t count;
    uint64_t checksums[MAX_COMBINE_PAGES];
};

static void
keep_on_disk(struct fetch *self, struct batch *batch)
{
    page_cache_add(&self->cache, batch->bytes, batch->checksums, batch->count);
    batch->count = 0;
}

static int
copy_from(struct fetch *self, struct range *range, const struct bucket_ref *ref, char *page,
          struct batch *batch)
{
    const char *bytes = range->bytes + (ref->offset - range->first.offset);
    int status = store_result(&range->request);

    if (status < 0)
        return status;
    memcpy(page, bytes, self->page_bytes); /* first, as it is quicker than a hash at reading from memory */
    if ((status = bucket_check_page(self->shown->head.seal.history, ref, page, self->page_bytes)) < 0) {
        range->unread_bytes = 0; /* the next read asks again */
        return status;
    }
    range->unread_bytes -= min_u64(range->unread_bytes, self->page_bytes);
    range->used_at = clock_now();
    if (range->may_pass_disk)
        return 0;
    if (batch->count > 0 && bytes != batch->bytes + (size_t) batch->count * self->page_bytes)
        keep_on_disk(self, batch);
    if (batch->count == 0)
        batch->bytes = bytes;
    batch->checksums[batch->count++] = ref->checksum;
    return 0;
}

static int
place(struct fetch *self, const struct bucket_ref *ref, struct fetch_page *page, struct wants *wants,
      struct batch *batch)
{
    if (page->is_placed && page->checksum == ref->checksum)
        return 0;

    struct range *range = find_range(self, ref, false);
    int status = FETCH_PENDING;

    if (range && range->has_ended)
        status = copy_from(self, range, ref, page->bytes, batch);
    else if (!range &&
             page_cache_read(&self->cache, self->shown->head.seal.history, ref->checksum, page->bytes))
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
    struct batch batch;
    bool is_pending = false;
    int status = 0;

    if (!file)
        return fail(ESTALE, "the file is gone");
    batch.count = 0;
    batch.bytes = NULL;
    for (uint32_t i = 0; i < read->count; i++) {
        struct bucket_ref ref;

        if ((status = locate(self, file, read->block + i, 0, &ref)) == 0 && ref.segment)
            status = place(self, &ref, &read->pages[i], &wants, &batch);
        else
            read->pages[i].is_placed = false;
        is_pending |= status == FETCH_PENDING;
        if (status < 0 && i == 0)
            return status;
        if (status < 0)
            read->count = i;
    }
    flush(self, &wants);
    keep_on_disk(self, &batch);
    for (uint32_t i = 0; !is_pending && i < read->count; i++)
        overlay_apply(&self->shown->overlay, (struct overlay_key){file->id, read->block + i},
                      read->pages[i].is_placed ? file->image_bytes : 0, file->format.has_checksums,
                      read->pages[i].bytes);
    return is_pending ? FETCH_PENDING : 0;
}

/* ---- Reading ahead ---- */

/* Pages that the pool has cached are not read, so a run may pass over some. */
static bool
continues(const struct fetch_run *run, const struct fetch_read *read)
{
    return run->file == read->file && read->block >= run->end && read->block <= max_u64(run->end, run->ahead);
}

/*
 * Asks for the run's next pages, up to that block. It stops short where a segment does, so that the next
 * range can be a whole one. False if it has to wait for a node.
 */
static bool
ask_ahead(struct fetch *self, const struct manifest_file *file, struct fetch_run *run, uint64_t end)
{
    struct wants wants = {.is_of_long_run = (run->ahead - run->first) * self->page_bytes >= LONG_RUN_BYTES};
    struct bucket_ref ref;
    int status = 0;

    for (; run->ahead < end && wants.count < MOST_SPANS &&
           (status = locate(self, file, run->ahead, 0, &ref)) == 0;
         run->ahead++) {
        if (wants.count == 1 && ref.offset == 0 && ref.segment == wants.spans->first.segment + 1)
            break;
        if (ref.segment && !find_range(self, &ref, false) && !page_cache_has(&self->cache, ref.checksum))
            want(self, &wants, &ref);
    }
    flush(self, &wants);
    return status == 0;
}

static void
run_ahead(struct fetch *self, struct fetch_run *run)
{
    const struct manifest_file *file = fetch_find_file(self->shown, run->file);
    uint64_t length = (run->end - run->first) * self->page_bytes;
    uint64_t earned =
        max_u64(LEAD_FOR_LENGTH * length, min_u64(EARLY_LEAD_FOR_LENGTH * length, self->largest_range));
    uint64_t lead = min_u64(min_u64(earned, RANGES_AHEAD * self->largest_range), self->most_bytes / 2);

    if (!file || length < LEAST_RUN_BYTES)
        return;

    uint64_t pages = min_u64(lead / 4, self->largest_range) / self->page_bytes;
    uint64_t blocks = divide_up(file->image_bytes, self->page_bytes);
    uint64_t end = min_u64(run->end + lead / self->page_bytes, blocks);
    struct bucket_ref ref;

    for (uint64_t block = round_up(run->ahead, BUCKET_NODE_REFS);
         block < min_u64(end + lead / self->page_bytes, blocks); block += BUCKET_NODE_REFS)
        locate(self, file, block, block + NODE_LEAD_FOR_LENGTH * length / self->page_bytes, &ref);
    while (run->ahead < end && self->bytes < self->most_bytes && self->under_way < MOST_UNDER_WAY / 2 &&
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

    if (!goes_on)
        *run = (struct fetch_run){.file = read->file, .first = read->block};
    run->ahead = max_u64(run->ahead, read->block);
    run->end = read->block + read->count;
    run->used_at = clock_now();
    if (goes_on && self->shown->is_there)
        run_ahead(self, run);
    else
        run->ahead = run->end;
}

void
fetch_tidy(struct fetch *self)
{
    uint64_t now = clock_now();
    bool has_failure = false;

    self->last_found = NULL;
    for (struct range **link = &self->ranges, *range; (range = *link);) {
        has_failure |= range->has_ended && range->request.status < 0;
        if (range->has_ended && (range->request.status < 0 || range->node_count > 0 ||
                                 range->unread_bytes == 0 || now > range->used_at + UNUSED_MS * NS_PER_MS)) {
            *link = range->next;
            self->bytes -= range->request.length;
            free(range);
        } else {
            link = &range->next;
        }
    }
    for (struct fetch_run *run = self->runs; run < self->runs + FETCH_RUNS; run++)
        if (has_failure || now > run->used_at + UNUSED_MS * NS_PER_MS)
            *run = (struct fetch_run){0};
}
