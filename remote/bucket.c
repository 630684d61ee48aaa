/* bucket.c - reads a bucket's objects from a store. */
#include "remote/bucket.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LOGS_AT_ONCE = 24
};

_Static_assert((int) BUCKET_KEY_BYTES <= (int) STORE_KEY_BYTES, "keys are made in place");

uint64_t
bucket_deadline(const struct bucket *self)
{
    return self->patience_ms ? clock_after_ms(self->patience_ms) : NO_DEADLINE;
}

void
bucket_ask_for_head(const struct bucket *self, struct store_request *request)
{
    /* Room for a later version's, so that it is refused as that. */
    *request = (struct store_request){
        .key = BUCKET_HEAD_KEY, .length = BUCKET_LARGEST_LOG, .deadline = bucket_deadline(self)};
}

void
bucket_ask_for_base(const struct bucket *self, uint64_t id, struct store_request *request)
{
    *request = (struct store_request){.length = BUCKET_LARGEST_BASE, .deadline = bucket_deadline(self)};
    bucket_key(request->key, BUCKET_BASE_FOLDER, id);
}

void
bucket_ask_for_log(const struct bucket *self, const struct bucket_head *head, uint64_t number,
                   struct store_request *request)
{
    *request = (struct store_request){.length = BUCKET_LARGEST_LOG, .deadline = bucket_deadline(self)};
    bucket_log_key(request->key, number, bucket_log_term(head, number));
}

void
bucket_ask_for_range(const struct bucket *self, const struct bucket_ref *first, size_t bytes, void *into,
                     struct store_request *request)
{
    *request = (struct store_request){.into = into,
                                      .length = bytes,
                                      .is_range = true,
                                      .offset = first->offset,
                                      .deadline = bucket_deadline(self)};
    bucket_key(request->key, BUCKET_SEGMENT_FOLDER, first->segment);
}

static int
missing_is_damage(int status)
{
    return status == -ENOENT ? -EBADMSG : status;
}

int
bucket_result(const struct store_request *request)
{
    return missing_is_damage(store_result(request));
}

int
bucket_read_head(struct bucket *self)
{
    struct store_request request;

    bucket_ask_for_head(self, &request);

    int status = store_do(self->store, &request);

    if (status == -ENOENT)
        return fail(ENOENT, "nothing has been published in %s", self->store->address.name);
    if (status == 0 && (status = bucket_decode_head(request.into, request.bytes, &self->head)) == 0)
        memcpy(self->etag, request.etag, sizeof self->etag);
    free(request.into);
    return status;
}

int
bucket_check_page_size(const struct bucket *self, uint32_t page_bytes)
{
    if (self->head.page_bytes == page_bytes)
        return 0;
    return fail(EINVAL, "the writer of %s has page_size=%ukB, and this pool needs the same",
                self->store->address.name, self->head.page_bytes >> 10);
}

static int
read_base(const struct bucket *self, const struct bucket_head *head, struct bucket_head *previous,
          bucket_visit_fn *visit, void *arg)
{
    struct store_request request;
    struct bucket_records records;

    bucket_ask_for_base(self, head->base, &request);

    int status = missing_is_damage(store_do(self->store, &request));

    if (status == 0)
        status = bucket_decode_base(head, request.into, request.bytes, previous, &records);
    if (status == 0 && visit)
        status = visit(arg, head->base, records);
    free(request.into);
    return status;
}

int
bucket_visit_base(const struct bucket *self, const struct bucket_head *head, bucket_visit_fn *visit,
                  void *arg)
{
    return head->base ? read_base(self, head, NULL, visit, arg) : 0;
}

static int
apply_base(void *manifest, uint64_t id, struct bucket_records records)
{
    (void) id;
    return manifest_apply_all(manifest, records);
}

int
bucket_read_base(const struct bucket *self, const struct bucket_head *head, struct manifest *manifest)
{
    return bucket_visit_base(self, head, apply_base, manifest);
}

int
bucket_read_previous(const struct bucket *self, const struct bucket_head *head, struct bucket_head *previous)
{
    return read_base(self, head, previous, NULL, NULL);
}

int
bucket_read_node(const struct bucket *self, const struct bucket_ref *ref, struct bucket_node *node)
{
    struct store_request request;
    int status = bucket_check_ref(ref, 1, 0);

    bucket_ask_for_range(self, ref, ref->bytes, node, &request);
    if (status < 0 || (status = missing_is_damage(store_do(self->store, &request))) < 0)
        return status;
    return bucket_decode_node(self->head.seal.history, ref, node);
}

int
bucket_read_logs(const struct bucket *self, const struct bucket_head *head, uint64_t first, uint64_t last,
                 bucket_visit_fn *visit, void *arg)
{
    struct store_request *requests = calloc(LOGS_AT_ONCE, sizeof *requests);
    uint64_t asked = first;
    uint64_t number = first;
    int status = requests ? 0 : fail_os(ENOMEM, "cannot read the bucket's log");

    for (; status == 0 && number <= last; number++) {
        for (; asked <= last && asked < number + LOGS_AT_ONCE; asked++) {
            bucket_ask_for_log(self, head, asked, &requests[asked % LOGS_AT_ONCE]);
            store_start_awaited(self->store, &requests[asked % LOGS_AT_ONCE]);
        }

        struct store_request *request = &requests[number % LOGS_AT_ONCE];
        struct bucket_records records;

        if ((status = missing_is_damage(store_await(self->store, request))) == 0 &&
            (status = bucket_decode_log(head, number, request->into, request->bytes, &records)) == 0)
            status = visit(arg, number, records);
        free(request->into);
    }
    for (; number < asked; number++)
        store_abandon(self->store, &requests[number % LOGS_AT_ONCE]);
    free(requests);
    return status;
}
