/*
 * buffer_table.pml - chains that change under their buckets' locks, and a search that takes none:
 * bufmgr/buftable.c, claim() in bufmgr/evict.c, pin_new_buffer() in bufmgr/pin.c.
 * Two backends each evict a page and bring in another, which may be the same. If one dies, a third takes its
 * buffer. A page that stays must be found all the while, and B2 must hold.
 */
#define MORTALS 2
#include "death.pml"

#define STAYING_BUFFER 2 /* the others each belong to the backend with their number */
#define SUCCESSOR 2
#define NONE 9

#define STAYER 2
#define bucket_of(page) ((page) % 2)

byte first[2], lock[2] = NOBODY;
byte tag[3], next[3], home[3]; /* the last two are one word: the link */
byte visit[3] = NONE;

inline lock_bucket()
{
#ifndef WITHOUT_SHOWING_THE_VISIT_FIRST
    visit[me] = bucket;
#endif
#ifndef WITHOUT_LOCKING
    d_step { lock[bucket] == NOBODY -> lock[bucket] = me };
#endif
    visit[me] = bucket
}

inline unlock_bucket()
{
    lock[bucket] = NOBODY;
    visit[me] = NONE
}

inline find(page)
{
    at = first[bucket];
    do
    :: at == NONE || tag[at] == page -> break
    :: else ->
#ifndef WITHOUT_STARTING_AGAIN
        at = (home[at] == bucket -> next[at] : first[bucket])
#else
        at = next[at]
#endif
    od;
    skip
}

/* A death can leave a buffer with a link, and yet out of its chain. */
inline evict()
{
    bucket = home[buffer];
    if
    :: bucket == NONE
    :: else ->
        lock_bucket();
        d_step {
            before = NONE;
            at = first[bucket];
            do
            :: at == buffer || at == NONE -> break
            :: else -> before = at; at = next[at]
            od;
            skip
        };
#ifndef WITHOUT_UNTAGGING_FIRST
        tag[buffer] = NONE;
#endif
        if
        :: at == buffer && before == NONE -> first[bucket] = next[buffer]
        :: at == buffer && before != NONE -> next[before] = next[buffer]
        :: else
        fi;
        d_step { home[buffer] = NONE; next[buffer] = NONE };
        tag[buffer] = NONE;
        unlock_bucket()
    fi
}

inline insert(page)
{
    bucket = bucket_of(page);
    lock_bucket();
    find(page);
    if
    :: at == NONE ->
#ifdef WITHOUT_TAGGING_LAST
        tag[buffer] = page;
#endif
        d_step { home[buffer] = bucket; next[buffer] = first[bucket] };
        first[bucket] = buffer;
        tag[buffer] = page;
        assert(tag[0] != tag[1])
    :: else
    fi;
    unlock_bucket()
}

proctype backend(byte me, buffer)
{
    byte bucket, at, before, page;
    {
        evict();
        select (page : 3 .. 4);
        insert(page)
    } unless { doomed == me };
    if
    :: me < MORTALS -> gone[me] = true
    :: else
    fi
}

proctype searcher()
{
    byte bucket = bucket_of(STAYER), at;

    find(STAYER);
    assert(at == STAYING_BUFFER)
}

init
{
    byte victim, bucket, at;

    atomic {
        first[0] = 0; next[0] = 1; next[1] = STAYING_BUFFER; next[STAYING_BUFFER] = NONE;
        first[1] = NONE;
        tag[0] = 6; tag[1] = 4; tag[STAYING_BUFFER] = STAYER;
        run backend(0, 0); run backend(1, 1); run searcher()
    };
    await_a_death(victim);
    atomic {
        if
        :: tag[victim] != NONE -> bucket = bucket_of(tag[victim]); find(tag[victim]); assert(at == victim)
        :: else
        fi
    };
    if
    :: visit[victim] != NONE && lock[visit[victim]] == victim -> lock[visit[victim]] = NOBODY
    :: else
    fi;
    run backend(SUCCESSOR, victim)
}
