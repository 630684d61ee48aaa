/*
 * io_handle.pml - one read, finished by whoever needs it: aio/handle.c, aio/method_uring.c, bufmgr/read.c.
 * Its starter queues it or puts it in its ring, and leaves. Two others wait for it and then use the buffer.
 * Nothing may write to the buffer once the handle has let go of it, and both waits must end.
 */
#define MORTALS 3
#include "death.pml"

#define STARTER 0

mtype = { unused, staged, queued, running, in_ring, done, completing, finished };

mtype state = unused;
byte actor = NOBODY;
bool succeeded;              /* the result, which is in the handle's word */
bool reading, valid, filled; /* the buffer */
bool in_submission_queue, consumed, in_completion_queue;

inline fill_buffer()
{
    d_step { assert(reading); filled = true }
}

inline complete()
{
    if
    :: reading -> d_step { assert(!succeeded || filled); valid = succeeded; reading = false }
    :: else
    fi;
    state = finished
}

proctype kernel()
{
end:
    consumed;
    fill_buffer();
    in_completion_queue = true
}

proctype starter(byte me)
{
    {
#ifdef WITHOUT_HANDLE_BEFORE_MARK
        reading = true;
#endif
        d_step { state = staged; actor = me };
        reading = true;
        if
        :: state = queued
        :: state = in_ring;
            in_submission_queue = true;
            d_step { in_submission_queue = false; consumed = true }
        fi
    } unless { doomed == me };
    gone[me] = true
}

inline reap()
{
#ifdef WITHOUT_RESULT_BEFORE_HEAD
    in_completion_queue = false;
#endif
    d_step {
        if
        :: state == in_ring -> state = done; succeeded = true
        :: else
        fi
    };
    in_completion_queue = false
}

proctype waiter(byte me)
{
end:
    reading || state == finished;
    {
        do
        :: state == finished -> break
        :: d_step { state == queued -> state = running; actor = me };
            fill_buffer();
#ifndef WITHOUT_RESULT_BEFORE_COMPLETION
            d_step { state = completing; succeeded = true };
#else
            succeeded = true;
#endif
            complete()
        :: state == in_ring && in_completion_queue -> reap()
        :: d_step { state == done -> state = completing; actor = me };
            complete()
        od;
        assert(!reading)
    } unless { doomed == me };
    gone[me] = true
}

init
{
    byte victim;

    atomic { run starter(STARTER); run waiter(1); run waiter(2); run kernel() };
    await_a_death(victim);
    if
    :: victim == STARTER ->
        d_step {
            if
#ifndef WITHOUT_LEAVING_IT_TO_THE_KERNEL
            :: state == in_ring && !consumed -> state = queued
#else
            :: state == in_ring -> state = queued
#endif
            :: else
            fi
        };
        in_submission_queue = false
    :: else
    fi;
#ifndef WITHOUT_STEPPING_BACK
    d_step {
        if
        :: actor == victim && (state == staged || state == completing) -> state = done
        :: actor == victim && state == running -> state = queued
        :: else
        fi
    }
#endif
}
