/* call.c - the caller's side of a call: claiming, waiting, and trying again. */
#include "aio/call.h"

#include "aio/handle.h"
#include "aio/listen.h"
#include "shmem/bell.h"

/* A lock on a file may be the last trace of a dead process, or of a descriptor about to be closed. */
enum {
    LOCKED_PATIENCE_MS = 1000,
    RETRY_PAUSE_MS = 1,
    LISTENERS_PAUSE_MS = 20
};

int
call_await_holder(struct aio *self, file_id file, AO_t holds)
{
    int status = 0;

    for (aio_ref holder; status == 0 && (holder = call_holding(self, file, holds));)
        status = aio_wait(self, holder, NO_DEADLINE);
    return status;
}

static void
expect_no_answer(struct call *call)
{
    call->answer = 0;
    call->subject = call->victim = call->needs_sync = NO_FILE;
    call->blocker = 0;
    call->pause_ms = RETRY_PAUSE_MS;
    call->message[0] = '\0';
    word_store(&call->logs, false);
    word_store(&call->phase, 0);
}

/* What lasts from one try of a call to the next. */
struct tries {
    file_id synced;
    uint64_t memo[2];
};

/* Leaves the call queued, but tells no worker. */
static int
stage(struct aio *self, struct call *call, const struct request *request, const struct tries *tries)
{
    aio_ref ref;
    int status = aio_acquire_for_call(self, request->op, request->file, &ref);

    if (status < 0)
        return status;
    call->ref = ref;
    call->amount = request->amount;
    call->file = request->file;
    call->flags = request->flags;
    call->synced = tries->synced;
    if (self->operations[request->op].queue == QUEUE_NAMES)
        call->ticket = word_add(&self->storage->table->tickets, 1);
    call->memo[0] = tries->memo[0];
    call->memo[1] = tries->memo[1];
    path_of_segment(call->paths[0], request->path ? request->path : "", 0);
    path_of_segment(call->paths[1], request->second_path ? request->second_path : "", 0);
    expect_no_answer(call);
    claim_no_keys(self, ref);
    handle_queue(self, aio_index(ref), 0);
    return 0;
}

enum {
    SERVED_BY_ANOTHER = 1
};

/*
 * The call is queued before it claims. If we are stopped just after the claim, those who wait for it can then
 * have a worker run the call without us.
 */
static int
stage_and_claim(struct aio *self, struct call *call, const struct request *request, const struct tries *tries)
{
    const struct operation *operation = &self->operations[request->op];
    const struct turn *turn = claim_turn(self, operation->claim, request->file);
    AO_t begun_before = turn ? word_load(&turn->begun) : 0;
    int status = 0;

    if (!operation->claim)
        return stage(self, call, request, tries);
    while (status == 0) {
        aio_ref holder = claim_owner(self, operation->claim, request->file);

        if (turn && word_load(&turn->succeeded) > begun_before)
            return SERVED_BY_ANOTHER;
        if (holder) {
            status = aio_wait(self, holder, NO_DEADLINE);
        } else if ((status = stage(self, call, request, tries)) == 0) {
            if (!claim_take(self, operation->claim, request->file, call->ref, operation->holds))
                break;
            aio_abandon(self, call->ref);
        }
    }
    return status;
}

static int
outcome_of(const struct aio *self, const struct call *call)
{
    int status = aio_result(self, call->ref);

    if (status < 0 && status != -EAGAIN)
        error_format("%s", call->message);
    return status;
}

static int
call_once(struct aio *self, struct call *call, const struct request *request, struct tries *tries)
{
    int status = stage_and_claim(self, call, request, tries);

    if (status == SERVED_BY_ANOTHER)
        return 0;
    if (status < 0 || (status = aio_wait(self, call->ref, NO_DEADLINE)) < 0)
        return status;
    tries->memo[0] = call->memo[0];
    tries->memo[1] = call->memo[1];
    return outcome_of(self, call);
}

static int
sync_first(struct aio *self, struct call *call, const struct request *request, file_id file)
{
    struct request sync = {.op = request->sync_op, .file = file};
    int status;

    do
        status = call_once(self, call, &sync, &(struct tries){.synced = NO_FILE});
    while (status == -EAGAIN);
    return status;
}

int
call_make(struct aio *self, const struct request *request)
{
    struct call *call = call_of(self, self->member->slot);
    struct tries tries = {.synced = NO_FILE};
    file_id unsyncable = NO_FILE;
    uint32_t failed_syncs = 0;
    uint64_t locked_until = 0;

    for (;;) {
        int status = call_once(self, call, request, &tries);

        if (status == -ENOLCK) {
            locked_until = locked_until ? locked_until : clock_after_ms(LOCKED_PATIENCE_MS);
            if (clock_now() >= locked_until)
                return -EBUSY;
            clock_sleep(RETRY_PAUSE_MS * NS_PER_MS);
            continue;
        }
        if (status != -EAGAIN)
            return status;

        /* Waiting may have this process make a call of its own, in the same page. */
        aio_ref blocker = call->blocker;
        file_id needs_sync = call->needs_sync;

        if (blocker && (status = aio_wait(self, blocker, NO_DEADLINE)) < 0)
            return status;
        if (needs_sync == NO_FILE) {
            if (!blocker)
                clock_sleep(call->pause_ms * NS_PER_MS); /* lets in those whom our claim held off */
            continue;
        }
        status = sync_first(self, call, request, needs_sync);
        if (status < 0 && (!request->has_choice_of_syncs || status == -ESHUTDOWN ||
                           needs_sync == unsyncable || ++failed_syncs > self->member->settings.max_files))
            return status;
        *(status < 0 ? &unsyncable : &tries.synced) = needs_sync;
    }
}

int
call_pursue(struct aio *self, const struct request *request, aio_ref *begun)
{
    struct call *call = call_of(self, self->member->slot);
    bool is_put_off = false;
    int status;

    if (*begun && *begun == call->ref && call->file == request->file) {
        if ((status = aio_wait(self, *begun, NO_DEADLINE)) < 0)
            return status;
        status = aio_has_result(self, *begun) ? outcome_of(self, call) : 0;
        *begun = 0;
        if (!(is_put_off = status == -EAGAIN))
            return status;
    }
    if ((status = stage_and_claim(self, call, request, &(struct tries){.synced = NO_FILE})) != 0)
        return status == SERVED_BY_ANOTHER ? 0 : status;
    *begun = call->ref;
    if (!is_put_off)
        return aio_wait(self, *begun, NO_DEADLINE);
    /* It may well be put off again, and to hear of that at once would keep the program's loop spinning. */
    aio_urge(self, aio_index(*begun));
    return bell_listen_for_timer(self->member, clock_after_ms(LISTENERS_PAUSE_MS));
}
