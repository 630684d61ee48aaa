/*
 * memory.pml - weakly ordered memory, with the operations of shmem/atomic.h under their own names.
 *
 * A word keeps all the values that were ever stored in it. A view is a place in each word's history, and a load
 * may return any value from the place in its process's view onwards. An old value is what a process gets when
 * its load was served early, or when the other's store shows late. Barriers only pass views around: a store
 * carries one, and a load that acquires takes on the view that its value carries.
 *
 * A model defines WORDS, and HISTORY as the most values that one word ever has. Its words are the numbers below
 * WORDS. Each process opens with VIEWS.
 */
#define VIEWS \
    byte seen[WORDS];     /* no load of ours returns anything older */ \
    byte glimpsed[WORDS]; /* that, and what our plain loads would have acquired */ \
    byte stored[WORDS];   /* our own last stores */ \
    byte ordered[WORDS];  /* what our plain stores carry: all that our last barrier put before them */ \
    byte place, lost

typedef Value { byte value; byte carries[WORDS] }
typedef Word { byte last; Value history[HISTORY] }

Word memory[WORDS];
byte fenced[WORDS]; /* all that any process had seen at a full barrier */
hidden byte each, before;

#define value_at(word, at) memory[word].history[at].value
#define carried_by(word, at) memory[word].history[at].carries
/* For setting a model up, and for assertions about how it ends. */
#define latest(word) value_at(word, memory[word].last)

/*
 * Switches. `ACQUIRE(SWITCH) word_load(...)` is an ordinary word_load(), unless SWITCH is defined: then it does
 * not acquire. RELEASE does the like, and BARRIER takes away a barrier, or the one that ends an operation.
 */
#define LOST_ACQUIRE 1
#define LOST_RELEASE 2
#define LOST_BARRIER 3
#define ACQUIRE(switch) IF_DEFINED(switch, lost = LOST_ACQUIRE;)
#define RELEASE(switch) IF_DEFINED(switch, lost = LOST_RELEASE;)
#define BARRIER(switch) IF_DEFINED(switch, lost = LOST_BARRIER;)
/* A defined switch is 1, and so pastes into a comma that makes `text` the second argument. */
#define IF_DEFINED(switch, text) SECOND_OF(COMMA_IF_##switch text, , )
#define COMMA_IF_1 ,
#define SECOND_OF(...) SECOND(__VA_ARGS__)
#define SECOND(first, second, ...) second

#define catch_up(view, other) \
    for (each : 0 .. WORDS - 1) { view[each] = (view[each] < other[each] -> other[each] : view[each]) }; skip

inline choose_place(word)
{
    place = seen[word];
    do
    :: place < memory[word].last -> place++
    :: break
    od;
    skip
}

inline read_at_place(word, acquires)
{
    seen[word] = place;
    catch_up(glimpsed, carried_by(word, place));
    if
    :: acquires && lost != LOST_ACQUIRE -> catch_up(seen, carried_by(word, place))
    :: else
    fi;
    catch_up(glimpsed, seen);
    place = 0
}

inline append(word, new_value, releases)
{
    value_at(word, memory[word].last + 1) = new_value;
    memory[word].last++;
    seen[word] = memory[word].last;
    stored[word] = seen[word];
    glimpsed[word] = seen[word];
    if
    :: releases && lost != LOST_RELEASE -> catch_up(carried_by(word, seen[word]), seen)
    :: else -> catch_up(carried_by(word, seen[word]), ordered)
    fi
}

inline barrier_full()
{
    d_step {
        if
        :: lost != LOST_BARRIER ->
            catch_up(fenced, glimpsed);
            catch_up(seen, fenced);
            catch_up(glimpsed, fenced);
            catch_up(ordered, fenced)
        :: else
        fi;
        lost = 0
    }
}

inline barrier_read()
{
    d_step {
        if
        :: lost != LOST_BARRIER -> catch_up(seen, glimpsed)
        :: else
        fi;
        lost = 0
    }
}

inline barrier_write()
{
    d_step {
        if
        :: lost != LOST_BARRIER -> catch_up(ordered, stored)
        :: else
        fi;
        lost = 0
    }
}

inline load(word, into, acquires)
{
    atomic {
        choose_place(word);
        d_step { into = value_at(word, place); read_at_place(word, acquires); lost = 0 }
    }
}

/* AO_load() and AO_store(), and any access to a page or a record. */
inline plain_load(word, into) { load(word, into, false) }
inline plain_store(word, new_value) { d_step { append(word, new_value, false) } }

inline word_load(word, into) { load(word, into, true) }
inline word_store(word, new_value) { d_step { append(word, new_value, true); lost = 0 } }

inline word_publish(word, new_value)
{
    d_step { append(word, new_value, true) };
    barrier_full()
}

/* Acquires the last value, and releases one that is worked out from `before`. The barrier is a later step. */
inline update(word, new_value)
{
    before = latest(word);
    place = memory[word].last;
    read_at_place(word, true);
    append(word, new_value, true)
}

inline word_set(word, bits) { d_step { update(word, before | (bits)) }; barrier_full() }
inline word_clear(word, bits) { d_step { update(word, before & ~(bits)) }; barrier_full() }
inline word_add(word, amount) { d_step { update(word, before + (amount)) }; barrier_full() }

/* One that fails is only a load, and so may have failed on an old value. */
inline word_swap_if(word, expected, new_value, swapped)
{
    atomic {
        choose_place(word);
        d_step {
            swapped = value_at(word, place) == (expected) && latest(word) == (expected);
            if
            :: swapped -> update(word, new_value)
            :: else ->
                place = (value_at(word, place) == (expected) -> memory[word].last : place);
                read_at_place(word, true)
            fi
        }
    };
    barrier_full()
}
