/* trail.c - see trail.h. */
#include "remote/trail.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_COST_BYTES = 4096, /* of an object, so that countless small ones meet the bound too */
    LONGEST_BRIDGE = 4096    /* log objects. To fetch the pages again is then likely to be quicker. */
};

void
trail_init(struct trail *self, const struct bucket *bucket, uint32_t page_bytes, uint64_t most_bytes)
{
    memset(self, 0, sizeof *self);
    self->bucket = *bucket;
    self->most_bytes = most_bytes;
    self->shown.overlay.page_bytes = self->next.overlay.page_bytes = page_bytes;
}

/* ---- Objects ---- */

static void
drop_object(struct trail *self, struct trail_object *object)
{
    if (object->bytes)
        self->bytes -= object->length + LEAST_COST_BYTES;
    free(object->bytes);
    *object = (struct trail_object){0};
}

static void
drop_objects(struct trail *self, struct trail_object *objects, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        drop_object(self, &objects[i]);
}

static struct trail_object *
log_at(const struct trail *self, uint64_t number)
{
    return &self->logs[number - self->first_log];
}

/* Has `logs` begin at another number. What is shown may still point into those that it has. */
static void
restart_logs(struct trail *self, const struct bucket_head *head)
{
    if (self->old_logs) {
        drop_objects(self, self->logs, self->log_count);
        free(self->logs);
    } else {
        self->old_logs = self->logs;
        self->old_log_count = self->log_count;
        self->bytes = self->base.bytes ? self->base.length + LEAST_COST_BYTES : 0;
    }
    self->logs = NULL;
    self->log_count = 0;
    self->first_log = head->first_log;
    self->history = head->seal.history;
}

static int
fail_too_long(const struct trail *self)
{
    return fail(ENOMEM,
                "the bucket's log takes more than the %" PRIu64
                "MB that this follower keeps; it goes on from the "
                "writer's next base, or with a larger shared_buffers",
                self->most_bytes >> 20);
}

static int
extend_logs(struct trail *self, uint64_t last)
{
    uint64_t count = max_u64(last + 1 - self->first_log, self->log_count);

    if (count > self->most_bytes / LEAST_COST_BYTES)
        return fail_too_long(self);

    struct trail_object *logs = reallocarray(self->logs, count + 1, sizeof *logs);

    if (!logs)
        return fail_os(ENOMEM, "cannot keep the bucket's log");
    memset(logs + self->log_count, 0, (count - self->log_count) * sizeof *logs);
    self->logs = logs;
    self->log_count = count;
    return 0;
}

/* ---- Replaying. Each object's seal was checked as it came. ---- */

static int
replay_logs(const struct trail *self, uint64_t first, struct manifest *manifest, struct overlay *overlay)
{
    struct bucket_entry entry = {.record.kind = BUCKET_MOMENT};
    int status = 0;

    for (uint64_t number = first; status == 0 && number <= self->next.head.last_log; number++) {
        const char *bytes = log_at(self, number)->bytes;
        struct bucket_records records = {bytes + sizeof(struct bucket_seal),
                                         bytes + log_at(self, number)->length};

        while ((status = bucket_next_record(&records, &entry)) > 0 &&
               (!manifest || (status = manifest_apply(manifest, &entry, NULL)) == 0) &&
               (!overlay || (status = overlay_add(overlay, &entry)) == 0))
            continue;
    }
    if (status == 0 && entry.record.kind != BUCKET_MOMENT)
        return fail(EBADMSG, "the bucket's log ends in the middle of a commit");
    return status;
}

static bool
has_same_base(const struct bucket_head *from, const struct bucket_head *to)
{
    return from->seal.history == to->seal.history && from->base == to->base &&
           from->first_log == to->first_log && from->last_log <= to->last_log;
}

/* Brings a manifest, and maybe an overlay, to the next HEAD from the one that is shown, or from nothing. */
static int
bring_up(const struct trail *self, bool goes_on, struct manifest *manifest, struct overlay *overlay)
{
    const char *base = self->base.bytes;

    if (goes_on)
        return replay_logs(self, self->shown.head.last_log + 1, manifest, overlay);
    manifest_clear(manifest);
    if (overlay)
        overlay_clear(overlay);

    int status = base
                     ? manifest_apply_all(manifest, (struct bucket_records){base + sizeof(struct bucket_base),
                                                                            base + self->base.length})
                     : 0;

    if (status == 0)
        status = replay_logs(self, self->next.head.first_log, manifest, overlay);
    return status == 0 && manifest->lacking_images ? fail(EBADMSG, "the bucket has a file without its image")
                                                   : status;
}

static bool
goes_on(const struct trail *self)
{
    return !self->jumps && has_same_base(&self->shown.head, &self->next.head);
}

/* The next manifest is kept level with the one that is shown, so that it too needs only what is new. */
static int
get_ready(struct trail *self)
{
    struct trail_state *next = &self->next;
    int status = bring_up(self, next->is_there && goes_on(self), &next->manifest, NULL);

    overlay_clear(&next->overlay);
    if (status == 0 && !self->jumps)
        status = replay_logs(self, self->shown.head.last_log + 1, NULL, &next->overlay);
    next->is_there = status == 0;
    self->has_failed_to_bridge |= status < 0;
    if (status == 0)
        self->stage = TRAIL_READY;
    return status;
}

int
trail_advance(struct trail *self)
{
    struct trail_state *shown = &self->shown;
    int status = bring_up(self, goes_on(self), &shown->manifest, &shown->overlay);
    uint64_t passed = self->next.head.first_log - self->first_log;

    shown->is_there = status == 0;
    shown->head = self->next.head;
    overlay_clear(&self->next.overlay);
    while (self->old_log_count > 0)
        free(self->old_logs[--self->old_log_count].bytes);
    free(self->old_logs);
    self->old_logs = NULL;
    drop_objects(self, self->logs, passed);
    memmove(self->logs, self->logs + passed, (self->log_count -= passed) * sizeof *self->logs);
    self->first_log += passed;
    self->has_failed_to_bridge = false;
    self->current_polls += status == 0 && *self->bucket.etag;
    self->stage = TRAIL_IDLE;
    return status;
}

/* ---- Requests ---- */

static void
start(struct trail *self, struct trail_request *slot, uint64_t log)
{
    slot->log = log;
    slot->request.context = self;
    store_start(self->bucket.store, &slot->request);
}

/* What has come is kept for the next try. */
static int
give_up_if_failed(struct trail *self, int status)
{
    if (status >= 0)
        return 0;
    for (struct trail_request *slot = self->requests; slot < self->requests + TRAIL_REQUESTS; slot++) {
        if (slot->request.context)
            store_abandon(self->bucket.store, &slot->request);
        slot->request.context = NULL;
    }
    *self->bucket.etag = '\0';
    self->stage = TRAIL_IDLE;
    return status;
}

static int
fetch_more(struct trail *self)
{
    const struct bucket_head *head = &self->next.head;
    bool is_busy = false;

    for (struct trail_request *slot = self->requests; slot < self->requests + TRAIL_REQUESTS; slot++) {
        while (self->next_to_ask <= head->last_log && log_at(self, self->next_to_ask)->bytes)
            self->next_to_ask++;
        if (!slot->request.context && self->next_to_ask <= head->last_log) {
            bucket_ask_for_log(&self->bucket, head, self->next_to_ask, &slot->request);
            start(self, slot, self->next_to_ask++);
        }
        is_busy |= slot->request.context != NULL;
    }
    return is_busy ? 0 : get_ready(self);
}

/* Does the log lead from what is shown to that HEAD, and is it worth fetching? */
static bool
can_bridge_to(const struct trail *self, const struct bucket_head *head)
{
    const struct bucket_head *shown = &self->shown.head;
    uint64_t wanted = shown->last_log + 1;

    return self->shown.is_there && !self->old_logs && head->seal.history == shown->seal.history &&
           head->first_log >= shown->first_log && head->last_log >= shown->last_log &&
           (wanted >= head->first_log || (!self->has_failed_to_bridge && bucket_log_term(head, wanted) != 0 &&
                                          head->first_log - wanted <= LONGEST_BRIDGE));
}

static int
set_out(struct trail *self, const struct bucket_head *head)
{
    bool is_same_history = head->seal.history == self->history;

    self->jumps = !can_bridge_to(self, head);
    if (self->jumps && (!is_same_history || head->first_log != self->first_log))
        restart_logs(self, head);
    if (!is_same_history || head->base != self->base_id)
        drop_object(self, &self->base);
    self->base_id = head->base;
    self->next.head = *head;
    self->next_to_ask = self->first_log;
    self->stage = TRAIL_FETCHING;

    int status = extend_logs(self, head->last_log);

    if (status == 0 && head->base && !self->base.bytes) {
        bucket_ask_for_base(&self->bucket, head->base, &self->requests->request);
        start(self, self->requests, 0);
    }
    return status < 0 ? status : fetch_more(self);
}

int
trail_head_for(struct trail *self, const struct bucket_head *head)
{
    return give_up_if_failed(self, set_out(self, head));
}

void
trail_poll(struct trail *self)
{
    bucket_ask_for_head(&self->bucket, &self->requests->request);
    self->requests->request.if_etag = self->shown.is_there && *self->bucket.etag ? self->bucket.etag : NULL;
    start(self, self->requests, 0);
    self->stage = TRAIL_POLLING;
}

static int
take_head(struct trail *self, struct store_request *request)
{
    const struct bucket_head *shown = &self->shown.head;
    struct bucket_head *head = &self->bucket.head;
    int status = store_result(request);

    if (status == 0)
        status = bucket_decode_head(request->into, request->bytes, head);
    free(request->into);
    if (status < 0)
        return status;
    if (status == 0)
        memcpy(self->bucket.etag, request->etag, sizeof request->etag);
    if (status == STORE_UNCHANGED || (self->shown.is_there && head->seal.checksum == shown->seal.checksum)) {
        self->current_polls++;
        self->stage = TRAIL_IDLE;
        return 0;
    }
    if (head->seal.history == shown->seal.history && head->last_log < shown->last_log)
        return fail(EBADMSG, "the bucket's HEAD is older than one that this follower has seen");
    return set_out(self, head);
}

static int
take_object(struct trail *self, struct trail_request *slot)
{
    const struct bucket_head *head = &self->next.head;
    struct store_request *request = &slot->request;
    struct bucket_records records;
    int status = bucket_result(request);

    if (status == 0)
        status = slot->log ? bucket_decode_log(head, slot->log, request->into, request->bytes, &records)
                           : bucket_decode_base(head, request->into, request->bytes, NULL, &records);
    if (status == 0 && self->bytes + request->bytes > self->most_bytes)
        status = fail_too_long(self);
    if (status < 0) {
        self->has_failed_to_bridge |=
            status == -ENOMEM || (status == -EBADMSG && slot->log && slot->log < head->first_log);
        free(request->into);
        return status;
    }

    void *fitted = realloc(request->into, request->bytes);

    *(slot->log ? log_at(self, slot->log) : &self->base) =
        (struct trail_object){fitted ? fitted : request->into, request->bytes};
    self->bytes += request->bytes + LEAST_COST_BYTES;
    return fetch_more(self);
}

int
trail_take(struct trail *self, struct store_request *request)
{
    request->context = NULL;
    return give_up_if_failed(self, self->stage == TRAIL_POLLING
                                       ? take_head(self, request)
                                       : take_object(self, (struct trail_request *) request));
}
