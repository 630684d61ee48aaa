/* outbox.c - the writer's objects on their way to the store. */
#include "remote/outbox.h"

#include <stdlib.h>
#include <string.h>

enum {
    AFTER_REFUSAL_MS = 1000 /* somebody may mend the credentials, or the bucket's policy */
};

struct upload {
    struct store_request request; /* first, as the store gives it back */
    char *bytes;
    uint64_t log; /* its number, or 0 for a segment */
    struct upload *next;
};

static int
fail_for_memory(void)
{
    return fail_os(ENOMEM, "cannot make an object");
}

bool
outbox_can_follow(const struct bucket_head *head)
{
    return head->span_count < BUCKET_MOST_SPANS || head->spans[1].first_log <= head->first_log;
}

int
outbox_begin(struct outbox *self, struct bucket *bucket, bool afresh)
{
    struct bucket_head *next = &self->next;

    *self = (struct outbox){bucket, bucket->head, bucket->head.last_log + 1, malloc(BUCKET_LARGEST_LOG),
                            .used = sizeof(struct bucket_seal)};
    if (afresh) {
        /* One number is left out, so that no follower's next object is in a span. */
        next->base = next->whole_ns = next->span_count = 0;
        next->whole_log = self->next_log++;
        next->first_log = self->next_log;
    }
    /* A term that published only a base has left a span with no objects. */
    if (next->span_count > 0 && next->spans[next->span_count - 1].first_log == self->next_log)
        next->span_count--;
    if (next->span_count == BUCKET_MOST_SPANS)
        memmove(next->spans, next->spans + 1, --next->span_count * sizeof *next->spans);
    next->spans[next->span_count++] = (struct bucket_span){self->next_log, next->seal.term};
    return self->buffer ? 0 : fail_for_memory();
}

/* ---- Uploads ---- */

static int
send_object(struct outbox *self, const char *key, char *bytes, size_t length, uint64_t log)
{
    struct upload *upload = malloc(sizeof *upload);

    if (!upload) {
        free(bytes);
        return fail_for_memory();
    }
    *upload = (struct upload){
        {STORE_PUT, .body = bytes, .length = length, .deadline = NO_DEADLINE}, bytes, log, self->uploads};
    memcpy(upload->request.key, key, BUCKET_KEY_BYTES);
    self->uploads = upload;
    self->log_bytes += log ? length : 0;
    self->segments += !log;
    store_start(self->bucket->store, &upload->request);
    return 0;
}

static void
forget(struct outbox *self, struct upload *upload)
{
    struct upload **link = &self->uploads;

    while (*link != upload)
        link = &(*link)->next;
    *link = upload->next;
    self->log_bytes -= upload->log ? upload->request.length : 0;
    self->segments -= !upload->log;
    free(upload->bytes);
    free(upload);
}

void
outbox_end(struct outbox *self)
{
    for (struct upload *upload = self->uploads, *next; upload; upload = next) {
        next = upload->next;
        store_abandon(self->bucket->store, &upload->request);
        forget(self, upload);
    }
    if (self->stage == OUTBOX_WRITING_HEAD)
        store_abandon(self->bucket->store, &self->write.request);
    free(self->buffer);
    *self = (struct outbox){0};
}

int
outbox_send_segment(struct outbox *self, uint64_t id, char *bytes, size_t length)
{
    char key[BUCKET_KEY_BYTES] = "";

    return send_object(self, bucket_key(key, BUCKET_SEGMENT_FOLDER, id), bytes, length, 0);
}

/* ---- The log ---- */

static int
seal_up_to(struct outbox *self, size_t end)
{
    struct bucket_head *next = &self->next;
    struct bucket_seal *object = malloc(end);
    char key[BUCKET_KEY_BYTES] = "";
    uint64_t number = self->next_log++;

    if (!object)
        return fail_for_memory();
    *object = (struct bucket_seal){.history = next->seal.history, .number = number, .term = next->seal.term};
    memcpy(object + 1, self->buffer + sizeof *object, end - sizeof *object);
    bucket_seal(object, end, BUCKET_LOG_MAGIC);
    memmove(self->buffer + sizeof *object, self->buffer + end, self->used - end);
    self->used -= end - sizeof *object;
    if (self->moment_end) {
        next->last_log = number;
        next->mark = self->mark;
        next->time_ns = self->time_ns;
    }
    self->moment_end = 0;
    return send_object(self, bucket_log_key(key, number, next->seal.term), (char *) object, end, number);
}

int
outbox_seal(struct outbox *self)
{
    return self->moment_end ? seal_up_to(self, self->moment_end) : 0;
}

int
outbox_put(struct outbox *self, struct bucket_record record, const void *payload)
{
    while (self->used + bucket_record_bytes(record.length) > BUCKET_LARGEST_LOG) {
        int status = seal_up_to(self, self->moment_end ? self->moment_end : self->used);

        if (status < 0)
            return status;
    }
    self->used = (size_t) (bucket_put_record(self->buffer + self->used, record, payload) - self->buffer);
    if (record.kind == BUCKET_MOMENT) {
        self->moment_end = self->used;
        self->mark = record.value;
        self->time_ns = record.file;
    }
    return 0;
}

/* ---- HEAD ---- */

bool
outbox_has_news(const struct outbox *self)
{
    const struct bucket_head *head = &self->bucket->head;

    return self->moment_end || self->next.last_log != head->last_log ||
           (self->next.base && self->next.base != head->base);
}

static void
write_head_if_ready(struct outbox *self)
{
    if (self->stage != OUTBOX_AWAITING_LOGS)
        return;
    for (const struct upload *upload = self->uploads; upload; upload = upload->next)
        if (upload->log && upload->log <= self->write.wanted.last_log)
            return;
    self->stage = OUTBOX_WRITING_HEAD;
    store_start(self->bucket->store, &self->write.request);
}

int
outbox_publish(struct outbox *self)
{
    int status = outbox_seal(self);

    if (status < 0 || (status = head_write_begin(&self->write, self->bucket, &self->next)) < 0)
        return status;
    self->stage = OUTBOX_AWAITING_LOGS;
    write_head_if_ready(self);
    return 0;
}

static void
try_again_later(const struct outbox *self, struct store_request *request)
{
    request->not_before = clock_after_ms(AFTER_REFUSAL_MS);
    store_start(self->bucket->store, request);
}

static int
step_head(struct outbox *self)
{
    int status = head_write_step(&self->write);

    if (status == 0 || status == -ESTALE || status == -EBADMSG || status == -EPROTO) {
        self->stage = OUTBOX_IDLE;
        self->successes += status == 0;
        return status < 0 ? -ESTALE : 0;
    }
    if (status == -EINPROGRESS)
        store_start(self->bucket->store, &self->write.request);
    else
        try_again_later(self, &self->write.request);
    return 0;
}

int
outbox_work(struct outbox *self, uint64_t deadline)
{
    int status = 0;

    for (struct store_request *request; status == 0 && (request = store_next(self->bucket->store, deadline));
         deadline = 0) {
        if (request == &self->write.request) {
            status = step_head(self);
        } else if (request->status < 0) {
            try_again_later(self, request);
        } else {
            self->successes++;
            forget(self, (struct upload *) request);
            write_head_if_ready(self);
        }
    }
    return status;
}
