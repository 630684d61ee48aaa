/*
 * pin_evict.pml - a pin and a peek against eviction: bufmgr/pin.h, bufmgr/evict.c, bufmgr/descriptor.h.
 * One buffer holds page A. Two evictors want it for pages of their own. Nobody may read another page's bytes.
 */
#define MORTALS 3
#include "death.pml"

#define A 7
#define NO_TAG 0

byte tag = A, bytes = A, version, header = NOBODY;
bool valid = true;
bool pin[MORTALS];

inline unsettle()
{
    if
    :: version % 2 == 0 -> version++
    :: else
    fi
}

proctype pinner(byte me)
{
    bool usable;
    {
        if
        :: tag == A ->
#ifndef WITHOUT_BARRIER_AFTER_PIN
            pin[me] = true;
#endif
#ifdef WITHOUT_LOOKING_AT_HEADER_LOCK
            usable = valid;
#else
            usable = valid && header == NOBODY;
#endif
#ifndef WITHOUT_CONFIRMING_TAG
            usable = usable && tag == A;
#endif
            pin[me] = true; /* where a plain store could have stayed in the store buffer until */
            assert(!usable || bytes == A);
            pin[me] = false
        :: else
        fi
    } unless { doomed == me };
    gone[me] = true
}

inline look_for_pin(slot)
{
#ifndef WITHOUT_READING_PINS
    pinned = pinned || pin[slot]
#else
    skip
#endif
}

proctype evictor(byte me)
{
    bool pinned;
    {
        d_step { header == NOBODY -> header = me };
        look_for_pin(0);
        look_for_pin(1);
        look_for_pin(2);
        if
        :: pinned -> header = NOBODY
        :: else ->
            valid = false;
#ifndef WITHOUT_VERSION
            unsettle();
#endif
            tag = NO_TAG;
            pin[me] = true;
            header = NOBODY;
            tag = me;
            bytes = me;
            d_step { version = version + version % 2 };
            valid = true;
            assert(tag == me && bytes == me);
            pin[me] = false
        fi
    } unless { doomed == me };
    gone[me] = true
}

proctype peeker()
{
    byte seen, copy;

    seen = version;
    if
    :: seen % 2 == 0 && tag == A ->
        copy = bytes;
        assert(version != seen || (copy == A && tag == A))
    :: else
    fi
}

init
{
    byte victim;

    atomic { run pinner(0); run evictor(1); run evictor(2); run peeker() };
    await_a_death(victim);
    pin[victim] = false;
#ifndef WITHOUT_RECLAIMING_HEADER_LOCK
    if
    :: header == victim -> header = NOBODY
    :: else
    fi
#endif
}
