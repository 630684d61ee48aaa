/*
 * sealing.pml - commits against the WAL writer's seal: wal/append.c, wal/frame.c, bufmgr/redo.c.
 * Two backends each commit one change to the same page, and the writer makes frames until both are durable. Any of
 * the three may die. Each commit must be in exactly the frame of its epoch, after the commit that it followed (G1).
 * A frame that a successor writes again must be the same, and the page must wait for its frame (G2).
 */
#define MORTALS 3
#include "death.pml"

#define WRITER 2
#define LAST_EPOCH 3

byte epoch = 1, durable, page_owner = NOBODY;
bool sealed[2], in_ring[2];     /* the commit word: its flag, and its head */
byte commit_epoch[2], commit_number[2];
byte page_epoch, page_number;   /* the page's stamp */
byte made, turn[2];             /* the true order of the commits, from 1 */
bool is_logged[2];              /* in a durable frame */
byte logged, first_try = NOBODY;

inline stamp_page()
{
    d_step { page_epoch = commit_epoch[me]; page_number = commit_number[me] }
}

proctype backend(byte me)
{
    {
        d_step { page_owner == NOBODY; page_owner = me };
        do
        ::
#ifdef WITHOUT_CLEARING_BEFORE_READING_THE_EPOCH
            commit_epoch[me] = epoch;
            sealed[me] = false;
#else
            sealed[me] = false;
            commit_epoch[me] = epoch;
#endif
#ifndef WITHOUT_COUNTING_ABOVE_THE_STAMP
            commit_number[me] = (page_epoch == commit_epoch[me] -> page_number + 1 : 1);
#endif
#ifndef WITHOUT_STAMPING_BEFORE_THE_SWAP
            stamp_page();
#endif
            if
            :: d_step { !sealed[me]; in_ring[me] = true; made++; turn[me] = made }; break
            :: sealed[me]
            fi
        od;
#ifdef WITHOUT_STAMPING_BEFORE_THE_SWAP
        stamp_page();
#endif
        page_owner = NOBODY
    } unless { doomed == me };
    gone[me] = true
}

#define is_in_frame(slot) (heads >> slot & 1)

inline seal(slot)
{
#ifdef WITHOUT_FLAGGING_BEFORE_READING_THE_HEAD
    heads = heads | (in_ring[slot] && commit_epoch[slot] == durable + 1) << slot;
    sealed[slot] = true
#else
    sealed[slot] = true;
    heads = heads | (in_ring[slot] && commit_epoch[slot] == durable + 1) << slot
#endif
}

inline replay(slot)
{
    if
    :: is_in_frame(slot) -> logged++; assert(turn[slot] == logged); is_logged[slot] = true
    :: else
    fi
}

inline raise_epoch()
{
    if
#ifndef WITHOUT_FINISHING_A_SEALED_EPOCH
    :: epoch > durable + 1
#endif
    :: else -> epoch++
    fi
}

proctype writer(byte me)
{
    byte heads;
    {
        do
        :: durable < LAST_EPOCH ->
#ifdef WITHOUT_RAISING_BEFORE_FLAGGING
            seal(0);
            seal(1);
            raise_epoch();
#else
            raise_epoch();
            seal(0);
            seal(1);
#endif
            d_step { assert(first_try == NOBODY || first_try == heads); first_try = heads };
            d_step {
                if
                :: commit_number[0] <= commit_number[1] -> replay(0); replay(1)
                :: else -> replay(1); replay(0)
                fi;
                durable++;
                /* Recovery counts on there being no mark beyond the two epochs after its last frame. */
                assert(epoch <= durable + 1);
                first_try = NOBODY;
                heads = 0
            }
        :: else -> break
        od
    } unless { doomed == me };
    gone[WRITER] = true
}

#define is_safe(slot, up_to) (!in_ring[slot] || commit_epoch[slot] > up_to || is_logged[slot])

/* Once an epoch is durable no commit of it is missing. A copy of the page waits for the stamp that is read after it. */
proctype onlooker()
{
    d_step {
        assert(is_safe(0, durable) && is_safe(1, durable));
        assert(page_epoch > durable || logged == made)
    }
}

init
{
    byte victim;

    atomic { run backend(0); run backend(1); run writer(WRITER); run onlooker() };
    await_a_death(victim);
    if
    :: victim == WRITER -> run writer(NOBODY - 1)
    :: victim != WRITER && page_owner == victim -> page_owner = NOBODY
    :: else
    fi
}
