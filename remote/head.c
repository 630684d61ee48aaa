/* head.c - the conditional write of HEAD. */
#include "remote/head.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum {
    FIRST_PAUSE_MS = 10,
    MOST_DOUBLINGS = 7
};

uint64_t
head_random(void)
{
    uint64_t number = 0;

    while (getrandom(&number, sizeof number, 0) != sizeof number || number == 0)
        continue;
    return number;
}

static void
ask_to_write(struct head_write *self)
{
    const char *etag = self->bucket->etag;

    self->request = (struct store_request){STORE_PUT,
                                           BUCKET_HEAD_KEY,
                                           &self->wanted,
                                           .length = bucket_head_bytes(&self->wanted),
                                           .if_absent = !*etag,
                                           .if_etag = *etag ? etag : NULL,
                                           .deadline = self->deadline};
}

static void
ask_to_read(struct head_write *self)
{
    bucket_ask_for_head(self->bucket, &self->request);
    self->request.deadline = self->deadline;
    if (self->doubts++ > 0)
        self->request.not_before =
            clock_after_ms((uint64_t) FIRST_PAUSE_MS << min_u64(self->doubts, MOST_DOUBLINGS));
}

int
head_write_begin(struct head_write *self, struct bucket *bucket, const struct bucket_head *wanted)
{
    *self = (struct head_write){bucket, *wanted, .deadline = bucket_deadline(bucket)};
    self->wanted.seal.number = head_random();
    bucket_seal(&self->wanted.seal, bucket_head_bytes(wanted), BUCKET_HEAD_MAGIC);
    if (bucket_decode_head(&self->wanted, bucket_head_bytes(wanted), &(struct bucket_head){0}) < 0)
        return fail(EINVAL, "the next HEAD of %s would not be well formed, and is not sent",
                    bucket->store->address.name);
    ask_to_write(self);
    return 0;
}

static int
succeed(struct head_write *self)
{
    self->bucket->head = self->wanted;
    memcpy(self->bucket->etag, self->request.etag, STORE_ETAG_BYTES);
    return 0;
}

static int
after_write(struct head_write *self, int status)
{
    if (status == 0 && *self->request.etag)
        return succeed(self);
    ask_to_read(self);
    if (status < 0 && status != -EAGAIN && status != -ESTALE)
        return status;
    return clock_now() < self->deadline ? -EINPROGRESS : -EIO;
}

static int
after_read(struct head_write *self, int status)
{
    const struct bucket *bucket = self->bucket;
    struct bucket_head found = {0};

    if (status == 0)
        status = bucket_decode_head(self->request.into, self->request.bytes, &found);
    free(self->request.into);
    if (status == 0 && found.seal.number == self->wanted.seal.number)
        return succeed(self);
    if (status < 0 && status != -ENOENT) {
        ask_to_read(self);
        return status;
    }
    if (found.seal.number != (*bucket->etag ? bucket->head.seal.number : 0))
        return fail(ESTALE, "another writer has changed %s", bucket->store->address.name);
    ask_to_write(self);
    return -EINPROGRESS;
}

int
head_write_step(struct head_write *self)
{
    int status = store_result(&self->request);

    return self->request.verb == STORE_PUT ? after_write(self, status) : after_read(self, status);
}

int
head_replace(struct bucket *bucket, const struct bucket_head *wanted)
{
    struct head_write write;
    int status = head_write_begin(&write, bucket, wanted);

    if (status < 0)
        return status;
    do
        status = store_do(bucket->store, &write.request);
    while (status == write.request.status && (status = head_write_step(&write)) == -EINPROGRESS);
    return status;
}
