/* execute.c - the worker's side of a call. */
#include "aio/execute.h"

#include <stdio.h>

int
call_claim(struct aio *self, struct call *call, file_id file)
{
    call->blocker = claim_take(self, CLAIM_FILE, file, call->ref, HOLD_PINS | HOLD_WRITES | HOLD_END);
    return call->blocker ? -EAGAIN : 0;
}

int
call_claim_key(struct aio *self, struct call *call, unsigned place, uint64_t key)
{
    call->blocker = claim_key(self, call->ref, place, key);
    return call->blocker ? -EAGAIN : 0;
}

/*
 * A caller commits and then reads how many turns have begun. We count ours, with a full barrier, and then
 * look for what was committed. So a turn that the caller did not see begin covers its commits.
 */
static int
run_in_turn(struct aio *self, const struct operation *operation, struct call *call)
{
    struct turn *turn = claim_turn(self, operation->claim, call->file);
    wait_key key = wait_key_of(WAIT_IO, aio_index(call->ref));

    if (!turn)
        return operation->run(self->context, call);
    if (operation->claim == CLAIM_SYNC_TURN)
        gathering_await(&turn->gathering, self->member, key);

    uint64_t began = clock_now();
    AO_t number = word_add(&turn->begun, 1) + 1;
    int status = operation->run(self->context, call);

    if (status == 0)
        word_raise(&turn->succeeded, number);
    if (operation->claim == CLAIM_SYNC_TURN)
        gathering_note_sync(&turn->gathering, clock_now() - began, wait_count(self->member, key));
    return status;
}

int
call_execute(struct aio *self, uint32_t index)
{
    struct call *call = call_of(self, aio_owner(self, index));
    const struct operation *operation = aio_operation(self, index);
    int status;

    /* A stray bit in a queue can bring us here before the caller has claimed. It then calls again. */
    if (operation->claim && claim_owner(self, operation->claim, call->file) != call->ref)
        return -EAGAIN;
    if (operation->needs_open_pool && !word_load(&call->phase) && !member_pool_open(self->member))
        status = member_fail_closed(self->member);
    else
        status = run_in_turn(self, operation, call);
    if (status < 0)
        (void) snprintf(call->message, sizeof call->message, "%s", error_message());
    return status;
}

bool
call_is_begun(const struct aio *self, uint32_t index, AO_t word)
{
    return aio_state_of(word) > AIO_STAGED && aio_operation(self, index)->run &&
           word_load(&call_of(self, aio_owner(self, index))->phase);
}

bool
call_any_begun(const struct aio *self)
{
    for (uint32_t index = 0; index < self->handle_count; index += self->slot_handles)
        if (call_is_begun(self, index, word_load(&self->handles[index].word)))
            return true;
    return false;
}
