/*
 * slot_set.h - a set of backends' slots in 24 bits, so that it fits beside a lock in the lock's own word.
 *
 * A slot's number is cut into four digits, and each digit sets one bit in a field of its own. Sets are joined
 * with `|`. A set of one slot is exact. A larger one also has the slots whose digits each occur in some
 * member, so it never lacks a member, and its size depends on its members and not on how many backends there
 * are.
 */
#ifndef SHMEM_SLOT_SET_H
#define SHMEM_SLOT_SET_H

#include <stdint.h>

typedef uint32_t slot_set;

enum {
    SLOT_SET_BITS = 24,
    SLOT_SET_ALL = (1 << SLOT_SET_BITS) - 1,
    SLOT_SET_BLOCK = 64,                 /* the two low digits, in base 8, give a slot's place in its block */
    SLOT_SET_SLOTS = 16 * SLOT_SET_BLOCK /* and the two high ones, in base 4, give the block */
};

static inline slot_set
slot_set_of(uint32_t slot)
{
    return 1U << slot % 8 | 1U << (8 + slot / 8 % 8) | 1U << (16 + slot / 64 % 4) |
           1U << (20 + slot / 256 % 4);
}

/* A bit for each two-digit number that the lowest two fields, of `base` bits each, allow. */
static inline uint64_t
slot_set_combine(uint32_t fields, unsigned base)
{
    uint32_t all = (1U << base) - 1;
    uint64_t numbers = 0;

    for (uint32_t high = fields >> base & all; high; high &= high - 1)
        numbers |= (uint64_t) (fields & all) << base * (unsigned) __builtin_ctz(high);
    return numbers;
}

/* The set has each of these places in each of these blocks. */

static inline uint64_t
slot_set_places(slot_set set)
{
    return slot_set_combine(set, 8);
}

static inline uint64_t
slot_set_blocks(slot_set set)
{
    return slot_set_combine(set >> 16, 4);
}

#endif
