/* page.c - what a page of the stress test must hold. */
#include "cli/stress/stress.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    CELLS = 8
};

static uint64_t
mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27) * 0x94d049bb133111ebU;
    return value ^ value >> 31;
}

/* SplitMix64. */
uint64_t
stress_random(uint64_t *state)
{
    return mix(*state += 0x9e3779b97f4a7c15U);
}

static uint64_t
place_tag(struct place place)
{
    return place.block * STRESS_FILES + (uint64_t) place.file;
}

struct account
account_make(struct place place, uint64_t version, uint64_t balance)
{
    uint64_t tag = place_tag(place);

    return (struct account){version, balance, tag, mix(mix(mix(~tag) + version) + balance)};
}

struct byte_range
cell_range(const struct board *board, struct place place, uint64_t version)
{
    size_t words = (board->files[place.file].usable_bytes - sizeof(struct account)) / sizeof(uint64_t);
    size_t first = words * (version % CELLS) / CELLS;
    size_t end = words * (version % CELLS + 1) / CELLS;

    return (struct byte_range){sizeof(struct account) + first * sizeof(uint64_t),
                               (end - first) * sizeof(uint64_t)};
}

/* The words of a cell count up from this. */
static uint64_t
cell_base(struct place place, uint64_t version)
{
    return mix(mix(place_tag(place) + 1) + version);
}

void
cell_fill(void *to, size_t length, struct place place, uint64_t version)
{
    uint64_t *words = to;
    uint64_t base = cell_base(place, version);

    for (size_t i = 0; i < length / sizeof *words; i++)
        words[i] = base + i;
}

/* A page at version V has the cells of V, V - 1, and so on, which wrap below zero for a new one. */
void
page_fill_new(const struct board *board, struct place place, void *page)
{
    *(struct account *) page = account_make(place, 1, 0);
    for (uint64_t age = 0; age < CELLS; age++) {
        struct byte_range cell = cell_range(board, place, 1 - age);

        cell_fill((char *) page + cell.offset, cell.length, place, 1 - age);
    }
}

/* The offset of the first wrong word after the account, or 0. */
static size_t
find_wrong_word(const struct board *board, struct place place, const char *page, uint64_t version)
{
    for (uint64_t age = 0; age < CELLS; age++) {
        struct byte_range cell = cell_range(board, place, version - age);
        const uint64_t *words = (const uint64_t *) (page + cell.offset);
        uint64_t base = cell_base(place, version - age);

        for (size_t i = 0; i < cell.length / sizeof *words; i++)
            if (words[i] != base + i)
                return cell.offset + i * sizeof *words;
    }
    return 0;
}

struct ledger_entry *
ledger_entry(const struct board *board, struct place place)
{
    return &board->files[place.file].ledger[place.block];
}

void
raise_to(AO_t *shared, AO_t value)
{
    for (AO_t seen = AO_load(shared); seen < value; seen = AO_load(shared))
        AO_compare_and_swap_full(shared, seen, value);
}

/* NULL if the bytes are right for their own account. */
static const char *
find_damage(const struct board *board, struct place place, const char *page, struct account account,
            size_t *offset)
{
    struct account expected = account_make(place, account.version, account.balance);

    *offset = 0;
    if (page[0] == 0 && memcmp(page, page + 1, board->files[place.file].usable_bytes - 1) == 0)
        return NULL;
    if (account.tag != expected.tag)
        return "it is not this block's page";
    if (account.seal != expected.seal)
        return "its account is damaged";
    *offset = find_wrong_word(board, place, page, account.version);
    return *offset ? "its bytes do not match its version" : NULL;
}

bool
page_verify(const struct board *board, struct place place, const void *page, uint64_t lowest,
            char problem[STRESS_PROBLEM_BYTES])
{
    struct ledger_entry *entry = ledger_entry(board, place);
    struct account account = *(const struct account *) page;
    uint64_t highest = AO_load_acquire(&entry->highest);
    size_t offset;
    const char *fault = find_damage(board, place, page, account, &offset);

    if (!fault && account.version < lowest)
        fault = "a committed edit was lost";
    if (!fault && account.version > highest)
        fault = "it has an edit that was never committed";
    if (!fault) {
        raise_to(&entry->lowest, account.version);
        return true;
    }
    (void) snprintf(problem, STRESS_PROBLEM_BYTES,
                    "wrong page: %s, block %" PRIu64 ": %s (offset %zu; it says file %d, block %" PRIu64
                    ", version %" PRIu64 "; expected file %d, version %" PRIu64 " to %" PRIu64 ")",
                    board->files[place.file].path, place.block, fault, offset,
                    (int) (account.tag % STRESS_FILES), account.tag / STRESS_FILES, account.version,
                    place.file, lowest, highest);
    return false;
}
