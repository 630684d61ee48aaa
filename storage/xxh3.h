/* xxh3.h - XXH3_64bits_withSeed, by the quickest code that this processor can run. */
#ifndef STORAGE_XXH3_H
#define STORAGE_XXH3_H

#include <stddef.h>
#include <stdint.h>
#include <xxhash.h>

uint64_t xxh3_avx2(const void *bytes, size_t length, uint64_t seed);

static inline uint64_t
xxh3(const void *bytes, size_t length, uint64_t seed)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return xxh3_avx2(bytes, length, seed);
#endif
    return XXH3_64bits_withSeed(bytes, length, seed);
}

#endif
