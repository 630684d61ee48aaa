/* xxh3_avx2.h - XXH3_64bits_withSeed, for an x86-64 processor that has AVX2. */
#ifndef STORAGE_XXH3_AVX2_H
#define STORAGE_XXH3_AVX2_H

#include <stddef.h>
#include <stdint.h>

uint64_t xxh3_avx2(const void *bytes, size_t length, uint64_t seed);

#endif
