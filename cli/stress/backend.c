/* backend.c - the life of one backend of the stress test: it picks operations, and times them. */
#include "cli/stress/actor.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

enum use {
    USE_ALWAYS,
    USE_UNLOGGED, /* it changes accounts and leaves no receipt */
    USE_LOGGED
};

/* To add an operation, number it in stress.h and give it a row. */
static const struct operation {
    const char *name;
    unsigned weight;         /* how often it is picked, beside the others */
    unsigned killing_weight; /* the same with --kill */
    int (*run)(struct actor *actor);
    enum use use;
} operations[STRESS_OPERATIONS] = {
    [STRESS_READ] = {"read", 3500, 1500, stress_read, USE_ALWAYS},
    [STRESS_PEEK] = {"peek", 1500, 500, stress_peek, USE_ALWAYS},
    [STRESS_PREAD] = {"pread", 500, 200, stress_pread, USE_ALWAYS},
    [STRESS_STREAM] = {"stream", 300, 200, stress_stream, USE_ALWAYS},
    [STRESS_PREFETCH] = {"prefetch", 100, 100, stress_prefetch, USE_ALWAYS},
    [STRESS_TRANSFER] = {"transfer", 3500, 7000, stress_transfer, USE_UNLOGGED},
    [STRESS_ROLLBACK] = {"rollback", 500, 400, stress_rollback, USE_ALWAYS},
    [STRESS_EXTEND] = {"extend", 90, 90, stress_extend, USE_ALWAYS},
    [STRESS_FLUSH] = {"flush", 5, 5, stress_flush, USE_ALWAYS},
    [STRESS_SYNC] = {"sync", 3, 3, stress_sync, USE_ALWAYS},
    [STRESS_EVICT] = {"evict", 2, 2, stress_evict, USE_ALWAYS},
    [STRESS_PWRITE] = {"pwrite", 40, 120, stress_pwrite, USE_ALWAYS},
    [STRESS_TRUNCATE] = {"truncate", 20, 80, stress_truncate, USE_ALWAYS},
    [STRESS_RENAME] = {"rename", 6, 40, stress_rename, USE_ALWAYS},
    [STRESS_UNLINK] = {"unlink", 4, 20, stress_unlink, USE_ALWAYS},
    [STRESS_VISIT] = {"visit", 50, 120, stress_visit, USE_ALWAYS},
    [STRESS_TRANSACT] = {"transact", 3500, 7000, stress_transact, USE_LOGGED},
    [STRESS_TRANSACT_LARGE] = {"large", 8, 30, stress_transact_large, USE_LOGGED},
    [STRESS_MARK] = {"mark", 100, 300, stress_mark, USE_LOGGED},
    [STRESS_AWAIT] = {"await", 30, 100, stress_await, USE_LOGGED},
};

const char *
stress_operation_name(enum stress_operation operation)
{
    return operations[operation].name;
}

bool
stress_operation_is_used(const struct board *board, enum stress_operation operation)
{
    return operations[operation].use != (board->logged ? USE_UNLOGGED : USE_LOGGED);
}

static unsigned
weight_of(const struct board *board, int operation)
{
    if (!stress_operation_is_used(board, (enum stress_operation) operation))
        return 0;
    return board->killing ? operations[operation].killing_weight : operations[operation].weight;
}

static enum stress_operation
pick_operation(struct actor *actor)
{
    uint64_t total = 0;
    int picked = 0;

    for (int operation = 0; operation < STRESS_OPERATIONS; operation++)
        total += weight_of(actor->board, operation);
    for (uint64_t left = actor_below(actor, total); left >= weight_of(actor->board, picked); picked++)
        left -= weight_of(actor->board, picked);
    return (enum stress_operation) picked;
}

/* Buckets are like floating-point numbers, with LATENCY_STEPS mantissas. */
static unsigned
latency_bucket(uint64_t ns)
{
    unsigned bucket = 0;

    for (; ns >= 2 * LATENCY_STEPS; ns /= 2)
        bucket += LATENCY_STEPS;
    bucket += (unsigned) ns;
    return bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1;
}

uint64_t
latency_bucket_ns(unsigned bucket)
{
    if (bucket < LATENCY_STEPS)
        return bucket;
    return (uint64_t) (LATENCY_STEPS + bucket % LATENCY_STEPS) << (bucket / LATENCY_STEPS - 1);
}

/* A transaction also keeps two pages of a journal, and may need a shadow for each page. */
static AO_t
most_pins(const struct actor *actor, enum stress_operation operation)
{
    if (operation == STRESS_TRANSACT_LARGE)
        return MAX_SHARED_BUFFERS;
    if (operation == STRESS_TRANSACT)
        return 2 * ((AO_t) actor->max_pins + 2);
    return operation == STRESS_READ || operation == STRESS_PEEK ? 1 : (AO_t) actor->max_pins;
}

void
stress_count_crowding(struct board *board)
{
    AO_t pins = 0;

    for (int i = 0; i < board->jobs; i++)
        pins += AO_load(&board->seats[i].pins);
    if (pins > AO_load(&board->least_buffers) / 2)
        AO_fetch_and_add1_full(&board->crowdings);
}

/*
 * Look-ahead leaves half the pool to explicit pins, so ENOBUFS is excused only if those came to more at some
 * time during the operation. Whoever declared last before that time, or shrank the pool, saw them all, and
 * counted a crowding.
 */
static void
declare_pins(struct actor *actor, enum stress_operation operation)
{
    struct board *board = actor->board;
    AO_t half = board->settings.shared_buffers / 2;

    if (!board->logged && !board->resizing && (AO_t) board->jobs * (AO_t) actor->max_pins <= half)
        return;
    AO_store_full(&actor->seat->pins, most_pins(actor, operation));
    stress_count_crowding(board);
}

static int
run_operation(struct actor *actor, enum stress_operation operation)
{
    struct seat *seat = actor->seat;
    AO_t crowdings = AO_load_acquire(&actor->board->crowdings);
    AO_t shrinks = AO_load_acquire(&actor->board->shrinks);

    declare_pins(actor, operation);

    uint64_t start_ns = monotonic_ns();
    int status = operations[operation].run(actor);

    if (status == STRESS_SKIPPED || (status == -ETIMEDOUT && actor->board->settings.lock_timeout != 0))
        return 0;
    /* A large transaction was planned for the pool's size at its start. */
    if ((status == -ENOBUFS && AO_load_acquire(&actor->board->crowdings) != crowdings) ||
        (status == -E2BIG && operation == STRESS_TRANSACT_LARGE &&
         AO_load_acquire(&actor->board->shrinks) != shrinks)) {
        seat->shortages++;
        AO_store_full(&seat->pins, 0);
        sched_yield();
        return 0;
    }
    if (status != 0)
        return status == STRESS_WRONG ? status
                                      : actor_fail(actor, "%s: %s", operations[operation].name, pp_errmsg());
    seat->latency[operation][latency_bucket(monotonic_ns() - start_ns)]++;
    AO_store(&seat->operations, AO_load(&seat->operations) + 1);
    return 0;
}

static int
open_files(struct actor *actor)
{
    for (int i = 0; i < STRESS_FILES; i++) {
        const struct stress_file *file = &actor->board->files[i];

        if (pp_open(actor->backend, file->path, file->format | actor->open_flags, &actor->files[i]) != 0)
            return actor_fail(actor, "open: %s", pp_errmsg());
    }
    for (int i = 0; actor->board->logged && i < JOURNALS; i++) {
        const struct journal *journal = &actor->board->journals[i];

        if (pp_open(actor->backend, journal->path, journal->format | actor->open_flags | PP_CREATE,
                    &actor->journals[i]) != 0)
            return actor_fail(actor, "open: %s", pp_errmsg());
    }
    return 0;
}

/* Stays attached for a while after its work, since detaching would hide a leaked pin. */
static int
work(struct actor *actor)
{
    int status = open_files(actor);

    if (status == 0 && actor->board->logged)
        status = actor_check_old_marks(actor);
    while (status == 0 && AO_load(&actor->board->phase) == PHASE_WORK)
        status = run_operation(actor, pick_operation(actor));
    if (status != 0)
        return status;
    AO_store_release(&actor->seat->finished, true);
    while (AO_load(&actor->board->phase) != PHASE_DISMISS)
        usleep(1000);
    for (int i = 0; i < STRESS_FILES; i++)
        if (pp_close(actor->files[i]) != 0)
            return actor_fail(actor, "leak: %s", pp_errmsg());
    for (int i = 0; i < JOURNALS; i++)
        if (pp_close(actor->journals[i]) != 0)
            return actor_fail(actor, "leak: %s", pp_errmsg());
    return 0;
}

static int
pins_for_each(const struct board *board)
{
    uint32_t least = board->resizing ? MIN_SHARED_BUFFERS : board->settings.shared_buffers;
    uint32_t share = least / 2 / (uint32_t) board->jobs;

    return share < 2 ? 2 : share > STRESS_MAX_PINS ? STRESS_MAX_PINS : (int) share;
}

int
stress_backend_main(struct board *board, int seat, pp_backend *backend)
{
    struct actor actor = {.board = board,
                          .seat = &board->seats[seat],
                          .backend = backend,
                          .open_flags = (seat % 4 == 3 ? PP_NO_FD : 0) | (board->logged ? PP_LOGGED : 0),
                          .random = board->seats[seat].seed,
                          .max_pins = pins_for_each(board),
                          .scratch = malloc(2 * (size_t) board->settings.page_size)};
    int status;

    if (!actor.scratch)
        status = actor_fail(&actor, "out of memory");
    else if (!backend && pp_attach(board->dir, &actor.backend) != 0)
        status = actor_fail(&actor, "attach: %s", pp_errmsg());
    else
        status = work(&actor);
    if (status == 0 && !backend && pp_detach(actor.backend) != 0)
        status = actor_fail(&actor, "detach: %s", pp_errmsg());
    free(actor.scratch);
    return status == 0 ? EXIT_OK : EXIT_FAILED;
}
