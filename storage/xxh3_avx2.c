/*
 * xxh3_avx2.c - libxxhash's own code, which xxh3_avx2.mk compiles with -mavx2.
 * The library can choose at run time too, but only in some builds, and not in Debian's static one.
 */
#define XXH_INLINE_ALL
#include "storage/xxh3.h"

uint64_t
xxh3_avx2(const void *bytes, size_t length, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, length, seed);
}
