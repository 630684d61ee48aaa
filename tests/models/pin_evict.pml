/*
 * pin_evict.pml - a pin and a peek against eviction: bufmgr/pin.h, bufmgr/evict.c, bufmgr/descriptor.h.
 * One buffer holds page A, or by now a page of another file, which a worker is about to drop. Two evictors want
 * it, one of them for page A. Nobody may read another page's bytes.
 */
#define MORTALS 3
#include "death.pml"

#define A 1
#define B 2
#define DOOMED_PAGE 3
#define NO_TAG 0
#define WORKER 3

byte tag, bytes, version;
byte header = NOBODY, visitors; /* these two and `valid` are one word */
bool valid = true;
bool pin[MORTALS];

#define bit(slot) (1 << (slot))

inline forget_page(visitors_left)
{
    d_step { valid = false; visitors = visitors_left };
#ifndef WITHOUT_VERSION
    d_step { version = version | 1 };
#endif
    tag = NO_TAG
}

/* It has found page A in this buffer, any time ago. */
proctype pinner(byte me)
{
    bool usable, has_contents;
    {
#ifndef WITHOUT_BARRIER_AFTER_PIN
        pin[me] = true;
#endif
        visitors = visitors | bit(me);
        d_step {
            usable = true;
            has_contents = valid;
#ifndef WITHOUT_LOOKING_AT_HEADER_LOCK
            usable = usable && header == NOBODY;
#endif
#ifndef WITHOUT_CONFIRMING_VISIT
            usable = usable && (visitors & bit(me));
#endif
        };
#ifndef WITHOUT_CONFIRMING_TAG
        usable = usable && tag == A;
#endif
        pin[me] = true; /* where a plain store could have stayed in the store buffer until */
        assert(!usable || (tag == A && (!has_contents || bytes == A)));
        pin[me] = false
    } unless { doomed == me };
    gone[me] = true
}

inline look_for_pin(slot)
{
#ifndef WITHOUT_READING_PINS
    pinned = pinned || ((suspects & bit(slot)) && pin[slot])
#else
    skip
#endif
}

/* Its slot is also the page that it wants. */
proctype evictor(byte me)
{
    bool pinned;
    byte suspects;
    {
        d_step { header == NOBODY -> header = me };
        suspects = visitors;
        look_for_pin(0);
        look_for_pin(A + B - me);
        if
        :: pinned -> header = NOBODY
        :: else ->
            forget_page(0);
            pin[me] = true;
            visitors = visitors | bit(me);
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

/* It has claimed that file and seen its pins go, so it looks at none. Its claim does not stop a pinner of A. */
proctype dropper()
{
    d_step { header == NOBODY -> header = WORKER };
    if
#ifndef WITHOUT_KEEPING_VISITORS_IN_A_DROP
    :: tag == DOOMED_PAGE -> forget_page(visitors)
#else
    :: tag == DOOMED_PAGE -> forget_page(0)
#endif
    :: else
    fi;
    header = NOBODY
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

    atomic {
        if
        :: tag = A; run peeker()
        :: tag = DOOMED_PAGE; run dropper()
        fi;
        bytes = tag;
        run pinner(0);
        run evictor(A);
        run evictor(B)
    };
    await_a_death(victim);
    pin[victim] = false;
#ifndef WITHOUT_RECLAIMING_HEADER_LOCK
    if
    :: header == victim -> header = NOBODY
    :: else
    fi
#endif
}
