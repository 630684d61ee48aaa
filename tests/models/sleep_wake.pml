/*
 * sleep_wake.pml - sleeping for a lock, and passing it on: shmem/wait.c, shmem/lwlock.c.
 * Three processes each take one lock, and the first may give up instead of sleeping. Only one that gives way
 * to the waiter named as next has a timer, so a lost wake-up is a deadlock. To keep the search small, a look
 * at all the keys is one step, and so is taking a key down and posting its sleeper.
 */
#define MORTALS 3
#include "death.pml"

/* Keys, and the first three are also what a process wants. */
#define EXCLUDE 1
#define SHARE 2
#define UPGRADE 3
#define READERS 4
#define AGAIN 5 /* no key: try once more */

byte owner = NOBODY, next = NOBODY;
bool sleepers, draining, upgrading;
bool share[MORTALS], posted[MORTALS];
byte key[MORTALS], wanted[MORTALS];
bool names_waiters; /* they have waited long */

#define first_with(test) (test(0) -> 0 : (test(1) -> 1 : (test(2) -> 2 : NOBODY)))
#define is_sleeper(slot) (key[slot] != 0 && key[slot] != READERS)
#define is_writer(slot) (key[slot] == EXCLUDE)
#define is_other_reader(slot) (share[slot] && slot != me)
#define wish_of(slot) (slot == NOBODY -> 0 : wanted[slot])

inline wake(slot, awaited)
{
    if
    :: slot != NOBODY && key[slot] == awaited -> key[slot] = 0; posted[slot] = true
    :: else
    fi
}

inline wake_all(awaited)
{
    wake(0, awaited);
    wake(1, awaited);
    wake(2, awaited)
}

inline find_sleepers()
{
    d_step { oldest = first_with(is_sleeper); writer = first_with(is_writer) }
}

inline pass_on()
{
    do
    :: find_sleepers();
        if
        :: oldest == NOBODY ->
            sleepers = false;
#ifndef WITHOUT_LOOKING_AFTER_LOWERING_THE_FLAG
            find_sleepers();
#endif
            if
            :: oldest == NOBODY -> break
            :: else -> sleepers = true
            fi
        :: else
        fi;
        d_step { next = (names_waiters && !wish_of(next) -> oldest : next); oldest = next };
        d_step {
            wish = wish_of(oldest);
            wake_all(UPGRADE);
            if
            :: wish == 0 || wish == SHARE -> wake_all(SHARE)
            :: else
            fi
        };
        if
        :: d_step { wish -> wake(oldest, wish); skip }; break
        :: d_step { !wish && (writer == NOBODY || is_writer(writer)) -> wake(writer, EXCLUDE); skip }; break
        :: else
        fi
    od;
    atomic { oldest = 0; writer = 0; wish = 0 }
}

inline drop_share()
{
    share[me] = false;
    d_step {
        if
        :: draining -> wake(owner, READERS)
        :: else
        fi
    }
}

inline drop_word()
{
    owner = NOBODY;
    draining = false;
    upgrading = false
}

/* Leaves in `awaited` the key to sleep under, or 0 if it has the lock. */
inline try_lock()
{
    atomic {
        timed = false;
        awaited = 0;
        if
        :: owner == me
        :: owner != me && owner != NOBODY && (mode != UPGRADE || upgrading) -> awaited = mode
        :: owner == NOBODY && next != NOBODY && next != me && !(mode == SHARE && wish_of(next) == SHARE) &&
            !(mode == UPGRADE && wish_of(next) && wish_of(next) != UPGRADE) ->
            if
            :: wish_of(next) && key[me] != mode -> awaited = mode; timed = true
            :: next = NOBODY; ended_a_turn = true
            fi
        :: else
        fi;
        if
        :: !awaited && mode != SHARE && owner != me ->
            if
            :: owner != NOBODY ->
                sleepers = true;
#ifndef WITHOUT_REDIRECTING_A_DISPLACED_WRITER
                key[owner] = (key[owner] == READERS -> EXCLUDE : key[owner])
#endif
            :: else
            fi;
            owner = me;
            upgrading = mode == UPGRADE;
            draining = false;
            shown = 0
        :: else
        fi
    };
    if
    :: !awaited && mode == SHARE ->
        share[me] = true;
        if
        :: owner != NOBODY -> drop_share(); awaited = AGAIN
        :: else
        fi
    :: d_step {
            !awaited && mode != SHARE ->
            awaited = (first_with(is_other_reader) != NOBODY -> READERS : (owner == me -> 0 : AGAIN))
        }
    :: else
    fi
}

inline raise_flag()
{
    d_step { draining = draining || awaited == READERS; sleepers = sleepers || awaited != READERS }
}

proctype locker(byte me; byte mode)
{
    byte awaited, shown, oldest, writer, wish;
    bool timed, ended_a_turn, had_word;
    {
        do
        :: try_lock();
            if
            :: !awaited -> break
            :: awaited == AGAIN
            :: awaited && awaited != AGAIN && shown != awaited ->
#ifdef WITHOUT_KEY_BEFORE_FLAG
                raise_flag();
#endif
                d_step { wanted[me] = mode; key[me] = awaited; shown = awaited };
#ifndef WITHOUT_KEY_BEFORE_FLAG
                raise_flag();
#endif
#ifdef WITHOUT_RECHECK
                posted[me]
#endif
            :: else ->
                if
                :: d_step { posted[me] || timed -> posted[me] = false; shown = 0 }
                :: me == 0 -> break
                fi
            fi
        od;

        atomic { key[me] = 0; wanted[me] = 0; posted[me] = false; shown = 0; timed = false };
        d_step {
            ended_a_turn = ended_a_turn || next == me;
            next = (next == me -> NOBODY : next);
            had_word = awaited && owner == me;
            if
            :: had_word -> drop_word()
            :: else
            fi
        };
#ifdef WITHOUT_PASSING_ON_PAST_A_NEW_OWNER
        had_word = false;
#endif
#ifdef WITHOUT_PASSING_ON_AFTER_A_TURN
        ended_a_turn = false;
#endif
#ifdef WITHOUT_PASSING_ON_AFTER_GIVING_UP
        ended_a_turn = ended_a_turn || had_word;
#define LEFT_OTHERS ended_a_turn
#else
#define LEFT_OTHERS (awaited || ended_a_turn)
#endif
        if
        :: sleepers && (had_word || (LEFT_OTHERS && owner == NOBODY)) -> pass_on()
        :: else
        fi;
        d_step { had_word = !awaited && mode != SHARE; ended_a_turn = false; awaited = 0 };

        if
        :: had_word ->
            assert(owner == me);
#ifndef WITHOUT_BARRIER_AFTER_UNLOCK
            d_step { drop_word() };
            had_word = sleepers;
#else
            had_word = sleepers;
            d_step { drop_word() };
#endif
            if
            :: had_word -> pass_on()
            :: else
            fi
        :: else
        fi;
        if
        :: share[me] -> drop_share()
        :: else
        fi
    } unless { doomed == me };
    gone[me] = true
}

inline start(first, second, third)
{
    share[0] = first == UPGRADE;
    share[1] = second == UPGRADE;
    run locker(0, first);
    run locker(1, second);
    run locker(2, third)
}

/* Either all three live, or there are two and one of them dies. */
init
{
    if
    :: atomic {
            if
            :: names_waiters = true
            :: skip
            fi;
            if
            :: start(EXCLUDE, EXCLUDE, EXCLUDE)
            :: start(EXCLUDE, SHARE, EXCLUDE)
            :: start(UPGRADE, UPGRADE, EXCLUDE)
            fi
        }
    :: atomic { names_waiters = true; run locker(1, EXCLUDE); run locker(2, EXCLUDE) };
        doomed = 1;
        gone[doomed];
        d_step { key[doomed] = 0; wanted[doomed] = 0 };
        d_step {
            next = (next == doomed -> NOBODY : next);
            if
            :: owner == doomed -> drop_word()
            :: else
            fi
        };
#ifndef WITHOUT_WAKING_EVERYONE
        posted[2] = true
#endif
    fi
}
