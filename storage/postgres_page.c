/*
 * postgres_page.c - PostgreSQL's page header and checksum, in this machine's byte order.
 * Other backends may be reading the page, so nothing here writes to it.
 */
#include "storage/postgres_page.h"

#include "storage/page_check.h"

#include <string.h>

struct page_header {
    uint32_t log_position[2];
    uint16_t checksum;
    uint16_t flags;
    uint16_t lower;   /* free space starts here, */
    uint16_t upper;   /* ends here, */
    uint16_t special; /* and an index's own data starts here */
    uint16_t size_and_version;
    uint32_t oldest_prunable;
};

enum {
    KNOWN_FLAGS = 0x7,
    LAYOUT_VERSION = 4,
    SPECIAL_ALIGNMENT = 8,

    /* The checksum reads the page as rows of 32 words, and keeps one sum for each column. */
    COLUMNS = 32,
    ROW_BYTES = COLUMNS * 4,
    ROWS = POSTGRES_PAGE_BYTES / ROW_BYTES,
    CLOSING_ROWS = 2, /* of zeros, after the page */
    MULTIPLIER = 16777619,
    SHIFT = 17,

    LANES = 8,
    VECTORS = COLUMNS / LANES
};

typedef uint32_t vector __attribute__((vector_size(LANES * 4)));

static const uint32_t initial_sums[COLUMNS] = {
    0x5b1f36e9, 0xb8525960, 0x02ab50aa, 0x1de66d2a, 0x79ff467a, 0x9bb9f8a3, 0x217e7cd2, 0x83e13d2c,
    0xf8d4474f, 0xe39eb970, 0x42c6ae16, 0x993216fa, 0x7b093b5d, 0x98daff3c, 0xf718902a, 0x0b1c9cdb,
    0xe58f764b, 0x187636bc, 0x5d7b3bb1, 0xe73de7de, 0x92bec979, 0xcca6c0b2, 0x304a0979, 0x85aa43d4,
    0x783125bb, 0x6ca8eaa2, 0xe407eac6, 0x4b5cfc3e, 0x9fbf8c76, 0x15ca20be, 0xf2ca9fd3, 0x959bd756,
};

/* Inlined, as is fold_page(), so that each caller compiles it for its own instruction set. */
static inline __attribute__((always_inline)) void
mix_row(vector sums[VECTORS], const unsigned char *row)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < VECTORS; i++) {
        vector words;

        memcpy(&words, row + i * sizeof words, sizeof words);
        words ^= sums[i];
        sums[i] = (words * MULTIPLIER) ^ (words >> SHIFT);
    }
}

static inline __attribute__((always_inline)) uint32_t
fold_page(const unsigned char *page)
{
    static const unsigned char zero_row[ROW_BYTES];
    unsigned char first_row[ROW_BYTES];
    vector sums[VECTORS];
    uint32_t folded = 0;

    /* The stored checksum counts as zero. */
    memcpy(first_row, page, sizeof first_row);
    memset(first_row + offsetof(struct page_header, checksum), 0, sizeof(uint16_t));

    memcpy(sums, initial_sums, sizeof sums);
    mix_row(sums, first_row);
    for (size_t row = 1; row < ROWS; row++)
        mix_row(sums, page + row * ROW_BYTES);
    for (int row = 0; row < CLOSING_ROWS; row++)
        mix_row(sums, zero_row);

    vector all = sums[0] ^ sums[1] ^ sums[2] ^ sums[3];

    for (int lane = 0; lane < LANES; lane++)
        folded ^= all[lane];
    return folded;
}

#ifdef __x86_64__
static __attribute__((target("avx2"))) uint32_t
fold_page_avx2(const unsigned char *page)
{
    return fold_page(page);
}
#endif

/* A branch, because an ifunc's resolver would run before a sanitizer is ready. */
static uint32_t
fold_page_fastest(const unsigned char *page)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return fold_page_avx2(page);
#endif
    return fold_page(page);
}

uint16_t
postgres_page_checksum(const void *page, uint32_t block)
{
    return (uint16_t) ((fold_page_fastest(page) ^ block) % UINT16_MAX + 1);
}

static struct page_header
header_of(const void *page)
{
    struct page_header header;

    memcpy(&header, page, sizeof header);
    return header;
}

uint16_t
postgres_page_stored_checksum(const void *page)
{
    return header_of(page).checksum;
}

bool
postgres_page_is_unused(const void *page)
{
    return header_of(page).upper == 0;
}

const char *
postgres_page_check_header(const void *page)
{
    struct page_header header = header_of(page);

    if (header.upper == 0)
        return "the header says the page is unused, but it is not all zeros";
    if (header.size_and_version != (POSTGRES_PAGE_BYTES | LAYOUT_VERSION))
        return "the header is not that of an 8kB PostgreSQL page";
    if (header.flags & ~KNOWN_FLAGS)
        return "the header has unknown flags";
    if (header.lower < sizeof header || header.lower > header.upper || header.upper > header.special ||
        header.special > POSTGRES_PAGE_BYTES || header.special % SPECIAL_ALIGNMENT != 0)
        return "the header has impossible offsets";
    return NULL;
}

const char *
postgres_page_check(const void *page, uint32_t block)
{
    struct page_header header = header_of(page);
    bool has_checksum = header.checksum != 0 && header.upper != 0 &&
                        header.size_and_version == (POSTGRES_PAGE_BYTES | LAYOUT_VERSION);

    if (has_checksum && header.checksum != postgres_page_checksum(page, block))
        return "wrong checksum";
    return postgres_page_check_header(page);
}
