/*
 * journal.h - what the stress test's transactions say about themselves.
 *
 * Each appends a receipt to one of the journals, which are logged files like the rest. So the journals list
 * exactly the transactions that took effect, whoever died when. A receipt names each page that its
 * transaction kept, with the version that it saw. Its ticket is drawn while all those locks are held, so
 * taking the receipts one at a time in the order of their tickets must explain every version that was seen,
 * and every page on disk.
 */
#ifndef CLI_STRESS_JOURNAL_H
#define CLI_STRESS_JOURNAL_H

#include "cli/stress/horizon.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RECEIPT_MAX_PAGES = 256
};

struct journal {
    char path[64]; /* from the pool's directory */
    unsigned format;
    AO_t known_bytes; /* raised after each commit */
};

struct receipt_page {
    uint64_t version;
    uint32_t block;
    uint16_t file;
    uint16_t is_edited; /* to the next version */
};

/* A journal has only its first receipt_bytes(). */
struct receipt {
    uint64_t seal; /* a hash of the rest */
    uint64_t ticket;
    struct horizon horizon;
    uint32_t is_rolled_back;
    uint32_t count;
    struct receipt_page pages[RECEIPT_MAX_PAGES];
};

size_t receipt_bytes(uint32_t count);
uint64_t receipt_seal(const struct receipt *receipt);

#endif
