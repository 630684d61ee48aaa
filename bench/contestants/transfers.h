/*
 * transfers.h - the transactions that every store is given: money moves between two records, found by key.
 *
 * A contestant supplies the calls of a struct store. Each of its processes has one connection, so that can be
 * a static variable. None is open across a fork.
 */
#ifndef BENCH_CONTESTANTS_TRANSFERS_H
#define BENCH_CONTESTANTS_TRANSFERS_H

#include "bench/trial/work.h"

/* Keys run from 0 to job.rows. */
struct account {
    int64_t balance; /* begins as 0 */
    char rest[92];
} __attribute__((packed));

struct transfer {
    uint32_t from, to; /* never the same */
    int64_t amount;    /* never 0 */
};

/* Money that is made or lost shows in `total`, and a whole transfer that is lost in `moment`. */
struct books {
    int64_t total;  /* of the balances */
    int64_t moment; /* of each balance times its key */
};

struct store {
    void (*open)(const struct trial *trial, unsigned index);
    void (*close)(void);
    /* Makes the accounts, in the order of their keys, and leaves nothing in the log. */
    void (*load)(uint32_t count);
    /* One transaction, tried until it commits, and as durable as the job says. */
    void (*transfer)(struct transfer transfer);
    int64_t (*balance)(uint32_t key); /* NULL if it keeps no accounts */
};

/* Of a file in the store's directory, or with "" of that directory. Good until the next call. */
const char *store_path(const struct trial *trial, const char *name);

/* Picks one, and enters it in the books. */
struct transfer transfer_next(uint64_t *random, uint32_t accounts, struct books *books);
/* Both open the store, and close it again. */
void transfers_load(const struct trial *trial, const struct store *store);
void transfers_audit(const struct trial *trial, const struct store *store, struct books expected);

/* The whole of WORK_TRANSFER. Records "ns" and "per_second", and returns how many transfers were timed. */
uint64_t transfers_run(struct trial *trial, const struct store *store);

#endif
