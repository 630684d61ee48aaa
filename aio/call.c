/* call.c - file operations that a worker does for another process. */
#include "aio/call.h"

#include "aio/handle.h"
#include "aio/queue.h"

#include <stdio.h>
#include <string.h>

/* A lock on a file may be the last trace of a dead process, or of a descriptor about to be closed. */
enum {
    LOCKED_PATIENCE_MS = 1000,
    RETRY_PAUSE_MS = 1
};

static bool
needs_claim(enum aio_op op)
{
    return op >= AIO_GROW && op <= AIO_EVICT;
}

static AO_t
holds_of(enum aio_op op)
{
    return op == AIO_TRUNCATE ? HOLD_PINS | HOLD_WRITES : op == AIO_EVICT ? HOLD_PINS : 0;
}

aio_ref
call_holding(const struct aio *self, file_id file, AO_t holds)
{
    AO_t *operation = &self->storage->files[file].operation;

    for (AO_t claim; (claim = word_load(operation)) & holds;) {
        if (!aio_finished(self, claim & AIO_REF_MASK))
            return claim & AIO_REF_MASK;
        word_swap_if(operation, claim, 0); /* so that hits take the fast path again */
    }
    return 0;
}

int
call_await_holder(struct aio *self, file_id file, AO_t holds)
{
    int status = 0;

    for (aio_ref holder; status == 0 && (holder = call_holding(self, file, holds));)
        status = aio_wait(self, holder, NO_DEADLINE);
    return status;
}

/* Returns 0, or the operation that has the claim. The swap is the barrier between the claim and its checks.
 */
static aio_ref
try_claim(struct aio *self, file_id file, aio_ref ref, AO_t holds)
{
    AO_t *operation = &self->storage->files[file].operation;

    for (;;) {
        AO_t claim = word_load(operation);
        aio_ref holder = claim & AIO_REF_MASK;

        if (holder && holder != ref && !aio_finished(self, holder))
            return holder;
        if (word_swap_if(operation, claim, ref | holds))
            return 0;
    }
}

int
call_claim(struct aio *self, struct call *call, file_id file)
{
    call->blocker = try_claim(self, file, call->ref, HOLD_PINS | HOLD_WRITES);
    return call->blocker ? -EAGAIN : 0;
}

static void
fill_in(struct aio *self, struct call *call, aio_ref ref, const struct request *request)
{
    call->ref = ref;
    call->amount = request->amount;
    call->file = request->file;
    call->flags = request->flags;
    call->answer = 0;
    call->subject = call->victim = call->needs_sync = NO_FILE;
    call->blocker = 0;
    call->pause_ms = RETRY_PAUSE_MS;
    call->message[0] = '\0';
    word_store(&call->phase, 0);
    if (request->path)
        path_of_segment(call->paths[0], request->path, 0);
    if (request->second_path)
        path_of_segment(call->paths[1], request->second_path, 0);
    if (request->buffers)
        memcpy(aio_list(self, aio_index(ref)), request->buffers, request->amount * sizeof *request->buffers);
}

static int
call_once(struct aio *self, struct call *call, const struct request *request, file_id synced)
{
    aio_ref ref;
    int status = aio_acquire_first(self, request->op, request->file, &ref);

    if (status < 0)
        return status;
    fill_in(self, call, ref, request);
    call->synced = synced;

    /* Queued before it claims: whoever then waits for the claim can have the call run, should we be stopped.
     */
    handle_queue(self, aio_index(ref), 0);
    for (aio_ref holder; status == 0 && needs_claim(request->op) &&
                         (holder = try_claim(self, request->file, ref, holds_of(request->op)));)
        status = aio_wait(self, holder, NO_DEADLINE);
    if (status == 0)
        status = aio_wait(self, ref, NO_DEADLINE);
    if (status < 0)
        return status;
    status = aio_result(self, ref);
    if (status < 0 && status != -EAGAIN)
        error_format("%s", call->message);
    return status;
}

int
call_make(struct aio *self, const struct request *request)
{
    struct call *call = call_of(self, self->member->slot);
    file_id synced = NO_FILE;
    file_id unsyncable = NO_FILE;
    uint32_t failed_syncs = 0;
    uint64_t locked_until = 0;

    call->memo[0] = call->memo[1] = 0;
    for (;;) {
        int status = call_once(self, call, request, synced);

        if (status == -ENOLCK) {
            locked_until = locked_until ? locked_until : clock_after_ms(LOCKED_PATIENCE_MS);
            if (clock_now() >= locked_until)
                return -EBUSY;
            clock_sleep(RETRY_PAUSE_MS * NS_PER_MS);
            continue;
        }
        if (status != -EAGAIN)
            return status;
        if (call->blocker && (status = aio_wait(self, call->blocker, NO_DEADLINE)) < 0)
            return status;

        struct request sync = {.op = AIO_SYNC, .file = call->needs_sync};

        if (sync.file == NO_FILE) {
            if (!call->blocker)
                clock_sleep(call->pause_ms * NS_PER_MS); /* lets in those whom our claim held back */
            continue;
        }
        status = call_once(self, call, &sync, NO_FILE);
        /* An open that only needs room in the table can make it from some other file. */
        if (status < 0 && (request->op != AIO_OPEN || status == -ESHUTDOWN || sync.file == unsyncable ||
                           ++failed_syncs > self->member->settings.max_files))
            return status;
        *(status < 0 ? &unsyncable : &synced) = sync.file;
    }
}

int
call_execute(struct aio *self, uint32_t index)
{
    struct call *call = call_of(self, aio_owner(self, index));
    enum aio_op op = self->handles[index].op;
    const struct aio_callbacks *callbacks = &self->callbacks[op];
    bool changes_files = op >= AIO_EXTEND && op != AIO_SWEEP;
    int status;

    /* A stray hint can bring us here before the caller has claimed. */
    if (needs_claim(op) &&
        (word_load(&self->storage->files[call->file].operation) & AIO_REF_MASK) != call->ref)
        return -EAGAIN;
    if (changes_files && !word_load(&call->phase) && !member_pool_open(self->member))
        status = member_fail_closed(self->member);
    else
        status = callbacks->run(callbacks->context, call);
    if (status < 0)
        (void) snprintf(call->message, sizeof call->message, "%s", error_message());
    return status;
}

static bool
is_begun(const struct aio *self, uint32_t index, AO_t word)
{
    return aio_state_of(word) > AIO_STAGED && AO_int_load(&self->handles[index].op) > AIO_WRITE &&
           word_load(&call_of(self, aio_owner(self, index))->phase);
}

bool
call_any_begun(const struct aio *self)
{
    for (uint32_t index = 0; index < self->handle_count; index += self->slot_handles)
        if (is_begun(self, index, word_load(&self->handles[index].word)))
            return true;
    return false;
}

void
call_resume_begun(struct aio *self, enum aio_queue queue)
{
    for (uint32_t index = 0; index < self->handle_count; index += self->slot_handles) {
        AO_t word = word_load(&self->handles[index].word);

        if (aio_state_of(word) == AIO_QUEUED && is_begun(self, index, word) &&
            queue_of(self, index) == queue && handle_take(self, index, word, AIO_RUNNING))
            handle_run(self, index);
    }
}
