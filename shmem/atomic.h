/*
 * atomic.h - the few operations that shared words need, over libatomic_ops.
 *
 * A load acquires and a store releases. Every read-modify-write is a full barrier, also against the loads
 * that follow it: that is what lets two processes each "set my flag, then read yours".
 *
 * Acquire and release each hold in one direction only. A plain store can show before the word_store() above
 * it, and a plain load can be served after the word_load() below it. So bytes that are copied without a lock
 * and then checked against a word need barrier_write() in their writer and barrier_read() in their reader.
 *
 * docs/memory-order.md lists the pairs, and tests/models/weak/memory.pml models each operation here.
 */
#ifndef SHMEM_ATOMIC_H
#define SHMEM_ATOMIC_H

#include <atomic_ops.h>
#include <stdbool.h>
#include <stdint.h>

_Static_assert(sizeof(AO_t) == 8, "pinpool needs 64-bit words");

enum {
    CACHE_LINE = 64
};

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* Nothing passes it, in either direction. */
static inline void
barrier_full(void)
{
    AO_nop_full();
}

/* The loads before it are served before those after it. On x86 it only restrains the compiler. */
static inline void
barrier_read(void)
{
    AO_nop_read();
}

/* The stores before it show before those after it. On x86 it only restrains the compiler. */
static inline void
barrier_write(void)
{
    AO_nop_write();
}

/* Keeps the order of the instructions, which the processor need not. */
static inline void
barrier_compiler(void)
{
    AO_compiler_barrier();
}

/*
 * Despite their names, the AO_*_full updates only acquire and release. On x86 the locked instruction is a
 * full barrier anyway. On ARM64 they can be a load and a store, and what follows can pass that store.
 */
static inline void
barrier_after_update(void)
{
#ifndef __x86_64__
    barrier_full();
#endif
}

static inline AO_t
word_load(const AO_t *word)
{
    return AO_load_acquire(word);
}

static inline void
word_store(AO_t *word, AO_t value)
{
    AO_store_release(word, value);
}

/* A store that no later load passes. */
static inline void
word_publish(AO_t *word, AO_t value)
{
    AO_store_release(word, value);
    barrier_full();
}

static inline bool
word_swap_if(AO_t *word, AO_t expected, AO_t value)
{
    bool swapped = AO_compare_and_swap_full(word, expected, value);

    barrier_after_update();
    return swapped;
}

static inline bool
half_swap_if(uint32_t *half, uint32_t expected, uint32_t value)
{
    bool swapped = AO_int_compare_and_swap_full(half, expected, value);

    barrier_after_update();
    return swapped;
}

static inline void
word_set(AO_t *word, AO_t bits)
{
    AO_or_full(word, bits);
    barrier_after_update();
}

static inline void
word_clear(AO_t *word, AO_t bits)
{
    AO_and_full(word, ~bits);
    barrier_after_update();
}

/* Returns the value before. */
static inline AO_t
word_add(AO_t *word, AO_t amount)
{
    AO_t before = AO_fetch_and_add_full(word, amount);

    barrier_after_update();
    return before;
}

/* No barrier if the word is high enough already. */
static inline void
word_raise(AO_t *word, AO_t least)
{
    AO_t value;

    do
        value = word_load(word);
    while (value < least && !word_swap_if(word, value, least));
}

static inline void
cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ __volatile__("yield");
#endif
}

#endif
