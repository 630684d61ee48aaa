/*
 * stress.h - the parts of `pinpool stress`.
 *
 * Every page is an account, and all its bytes follow from its place, its version and its balance. A ledger
 * outside the pool bounds each page's version, whoever dies when. Balances start at zero and only move
 * between pages, so their total stays zero. Other files, which come and go, are described in shelf.h.
 *
 * The command's own process supervises and never attaches. It keeps one backend in each of N seats; even
 * seats are forked by the launcher, and odd ones attach. A round is the life of one pool, and ends with the
 * files verified from disk. Without --logged there is more than one only when kills use up a pool's forked
 * backends.
 *
 * With --logged all the files are logged, and transactions make the transfers: see journal.h. With kills too,
 * most rounds end in a crash of the whole pool. The next pool recovers, and the files are verified before its
 * work begins: see horizon.h.
 */
#ifndef CLI_STRESS_STRESS_H
#define CLI_STRESS_STRESS_H

#include "cli/stress/journal.h"
#include "cli/stress/shelf.h"
#include "cli/survey.h"

#include <atomic_ops.h>
#include <signal.h>

enum {
    STRESS_MAX_PINS = 4,
    STRESS_MAX_AMOUNT = 1000000,
    STRESS_GROWTH_PAGES = 1024, /* what extends add to each file over the whole run */
    STRESS_PROBLEM_BYTES = 2048,
    LATENCY_STEPS = 8, /* buckets to each power of two */
    LATENCY_BUCKETS = 40 * LATENCY_STEPS
};

enum stress_operation {
    STRESS_READ,
    STRESS_PEEK,
    STRESS_PREAD,
    STRESS_STREAM,
    STRESS_PREFETCH,
    STRESS_TRANSFER,
    STRESS_ROLLBACK,
    STRESS_EXTEND,
    STRESS_FLUSH,
    STRESS_SYNC,
    STRESS_EVICT,
    STRESS_PWRITE,
    STRESS_TRUNCATE,
    STRESS_RENAME,
    STRESS_UNLINK,
    STRESS_VISIT,
    STRESS_TRANSACT,
    STRESS_TRANSACT_LARGE,
    STRESS_MARK,
    STRESS_AWAIT,
    STRESS_OPERATIONS
};

/* ---- Shared with the backends. Each store leaves a true statement, since the writer may die after it. ----
 */

struct ledger_entry {
    AO_t lowest;  /* a version that was acknowledged or seen: the page is never older again */
    AO_t highest; /* set before each commit: the page is never newer */
    /* The supervisor's, with --logged. */
    uint64_t unjournalled; /* its version when the journals were empty */
    uint64_t replayed;     /* ... and after their receipts */
};

struct stress_file {
    char path[64]; /* from the pool's directory */
    unsigned format;
    size_t usable_bytes; /* of a page */
    pp_block initial_pages;
    AO_t growth_asked; /* pages, added before each pp_extend */
    AO_t known_pages;  /* raised after each */
    struct ledger_entry *ledger;
};

enum mark_fate {
    MARK_NONE,
    MARK_SAFE,     /* no crash has come since */
    MARK_IN_DOUBT, /* one has */
    MARK_LOST      /* ... and has lost some of its commits */
};

struct kept_mark {
    AO_t fate; /* MARK_NONE while the rest is written */
    uint64_t mark;
    struct horizon horizon;
};

/* Written by the seat's backend, and by the supervisor only while it is empty. The counts carry on. */
struct seat {
    _Alignas(64) AO_t pid;
    AO_t pins;     /* the most that the present operation takes */
    AO_t visiting; /* the address of a shelf whose file it may have open, or 0 */
    AO_t finished; /* it holds nothing, and waits to be dismissed */
    AO_t failed;   /* set before `problem` is written, in case a kill comes between */
    AO_t operations;
    struct kept_mark kept;
    uint64_t seed;
    uint64_t pages_checked;
    uint64_t transfers;
    uint64_t retries;
    uint64_t shortages;
    uint64_t steps_cut_short; /* those of others, which it found whole or not begun */
    uint64_t latency[STRESS_OPERATIONS][LATENCY_BUCKETS];
    char problem[STRESS_PROBLEM_BYTES];
};

enum stress_phase {
    PHASE_WORK,
    PHASE_FINISH,
    PHASE_DISMISS
};

struct board {
    const char *dir;
    struct settings settings;
    int jobs;
    bool killing, logged, resizing;
    AO_t phase;
    AO_t growth_allowed; /* pages; follows the run's progress, so that extends last to its end */
    AO_t least_buffers;  /* the pool has no fewer. It is lowered before a shrink is asked for, */
    AO_t shrinks;        /* ... and then this counts that */
    AO_t crowdings;      /* times that the seats' pins came to more than half the pool */
    AO_t tickets;        /* drawn by transactions */
    AO_t latest_mark;
    AO_t acknowledged_mark;      /* the latest for which pp_await has returned 0 */
    struct horizon acknowledged; /* raised after each such return */
    struct ledger_entry *ledger; /* of all the files */
    size_t ledger_entries;
    struct stress_file files[STRESS_FILES];
    struct journal journals[JOURNALS];
    struct shelf shelves[SHELVES];
    struct seat seats[];
};

/* ---- Pages (page.c) ---- */

struct place {
    int file;
    pp_block block;
};

/* A page begins with this. Version 0 is a page of zeros, as pp_extend leaves it. */
struct account {
    uint64_t version;
    uint64_t balance;
    uint64_t tag;  /* its place */
    uint64_t seal; /* a hash of the rest */
};

struct byte_range {
    size_t offset, length;
};

struct account account_make(struct place place, uint64_t version, uint64_t balance);
/* Besides its account, each version rewrites one cell of the page. */
struct byte_range cell_range(const struct board *board, struct place place, uint64_t version);
void cell_fill(void *to, size_t length, struct place place, uint64_t version);
/* The whole page, at version 1 and with no balance. */
void page_fill_new(const struct board *board, struct place place, void *page);

struct ledger_entry *ledger_entry(const struct board *board, struct place place);
void raise_to(AO_t *shared, AO_t value);
/*
 * Checks every byte. `lowest` is the ledger's, from before the bytes were obtained. If they are wrong it says
 * how in `problem`.
 */
bool page_verify(const struct board *board, struct place place, const void *page, uint64_t lowest,
                 char problem[STRESS_PROBLEM_BYTES]);

uint64_t stress_random(uint64_t *state);

/* ---- Backends (backend.c) ---- */

/* Works in a seat until dismissed, or until something fails. NULL: attach first. Returns an exit code. */
int stress_backend_main(struct board *board, int seat, pp_backend *backend);
/* Counts one if the seats' pins come to more than half the pool. */
void stress_count_crowding(struct board *board);
const char *stress_operation_name(enum stress_operation operation);
bool stress_operation_is_used(const struct board *board, enum stress_operation operation);
/* The least latency that falls into `bucket`. */
uint64_t latency_bucket_ns(unsigned bucket);

/* ---- The supervisor ---- */

/* Pool counters, added up over the rounds. */
enum {
    STRESS_COUNTERS = 16
};
extern const char *const stress_counter_names[STRESS_COUNTERS];

struct stress {
    struct board *board;
    const char *const *settings;
    uint64_t seed, random;
    uint64_t duration_ns, kill_target; /* 0: no limit of that kind */
    uint64_t stall_ns;
    struct settings in_force;

    bool has_crashed; /* and the files are not yet verified */
    uint64_t worked_ns;
    uint64_t rounds;
    uint64_t pages_verified; /* from disk */
    uint64_t forked_kills, attached_kills, worker_kills;
    uint64_t wal_writer_kills; /* among those of workers */
    uint64_t crashes, crashes_with_loss, starts_killed;
    uint64_t transactions_verified;
    uint64_t resizes, resizes_given_up;
    uint32_t smallest_size, largest_size; /* in buffers, of those that resizes have reached */
    uint64_t counters[STRESS_COUNTERS];
    unsigned problem_count;
    json_t *problems; /* the first few */
};

extern volatile sig_atomic_t stress_interrupted;

struct journal_copy {
    char *bytes; /* for the caller to free */
    size_t length;
};

/* files.c: these go around the pool, while none runs, or one that has only recovered. */
bool stress_files_create(const struct board *board); /* false with the reason printed */
/* Sets the files' and shelves' parts of `found`, and raises `implied` to the horizons of the shelves' steps.
 */
void stress_files_verify(struct stress *stress, struct horizon *found, struct horizon *implied);
struct journal_copy stress_journal_read(struct stress *stress, const struct journal *journal);
void stress_journal_remove(struct stress *stress, const struct journal *journal);

/* journal.c. Narrows the ledger to what the receipts say, and raises `implied` to their horizons. */
void journals_replay(struct stress *stress, const struct journal_copy copies[JOURNALS],
                     struct horizon *implied);

/* verdict.c */
void stress_verify(struct stress *stress);

/* round.c. False if the pool did not start. */
bool stress_round(struct stress *stress);
/* From 0 to 1, with `round_ns` of work not yet in worked_ns. */
double stress_progress(const struct stress *stress, uint64_t round_ns);

/* report.c */
void stress_problem(struct stress *stress, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Prints who waits for what, and the I/Os in flight, to explain a problem. */
void stress_describe_waits(const struct survey *survey);
uint64_t stress_kills(const struct stress *stress);
uint64_t stress_operations_done(const struct board *board);
int stress_report(const struct stress *stress, bool json);

#endif
