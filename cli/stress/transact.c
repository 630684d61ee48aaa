/* transact.c - the stress test's transactions. They lock pages in any order, so that they deadlock. */
#include "cli/stress/actor.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

enum {
    LEAST_KEPT_PAGES = 8, /* that a transaction is allowed, in any pool */
    ROLLBACK_ODDS = 12,
    MEASURE_ODDS = 16
};

/* How a page is first got. One that is got shared and then edited is upgraded. */
enum way {
    WAY_SHARED,
    WAY_EXCLUSIVE,
    WAY_COPY, /* pp_pread and pp_pwrite */
    WAYS
};

struct step {
    struct held held;
    enum way way;
    bool edits;
};

/* Made once, and the same for each try. */
struct plan {
    struct step steps[RECEIPT_MAX_PAGES];
    uint32_t count;
    bool is_range; /* the steps are consecutive blocks, got through a stream */
    bool measures; /* it keeps the journal's end from the start */
    bool rolls_back;
    int journal;
};

/* ---- Reading ---- */

/* Releases the page, so only the transaction keeps its lock. */
static int
see_page(struct actor *actor, struct held *held)
{
    held->before = *(const struct account *) held->page.data;
    return actor_release(&held->page, actor_check_locked(actor, held->place, &held->page));
}

static int
copy_page(struct actor *actor, struct place place)
{
    size_t page_bytes = actor->board->settings.page_size;
    ssize_t length = pp_pread(actor->files[place.file], actor->scratch, page_bytes, place.block * page_bytes);

    if (length >= 0 && (size_t) length != page_bytes)
        return actor_fail(actor, "pp_pread gave %zd bytes of block %" PRIu64, length, place.block);
    return length < 0 ? (int) length : 0;
}

static int
read_step(struct actor *actor, struct step *step)
{
    struct held *held = &step->held;
    int status;

    if (step->way != WAY_COPY) {
        status = pp_pin(actor->files[held->place.file], held->place.block,
                        PP_HOLD | (step->way == WAY_SHARED ? PP_SHARED : PP_EXCLUSIVE), &held->page);
        return status != 0 ? status : see_page(actor, held);
    }
    if ((status = copy_page(actor, held->place)) != 0)
        return status;
    held->before = *(const struct account *) actor->scratch;
    return actor_check_bytes(actor, held->place, actor->scratch, actor_lowest_version(actor, held->place));
}

static int
read_range(struct actor *actor, struct plan *plan)
{
    struct place first = plan->steps[0].held.place;
    pp_stream *stream;
    int status =
        pp_stream_range(actor->files[first.file], first.block, plan->count, PP_EXCLUSIVE | PP_HOLD, &stream);

    if (status != 0)
        return status;
    for (struct step *step = plan->steps; status == 0 && step < plan->steps + plan->count; step++) {
        status = pp_stream_next(stream, &step->held.page, NULL);
        if (status >= 0)
            status = status ? see_page(actor, &step->held) : actor_fail(actor, "a stream ended early");
    }

    int closed = pp_stream_close(stream);

    return status != 0 ? status : closed;
}

/* ---- Writing ---- */

/* A page of zeros belongs to the backend that added it. */
static bool
is_edited(const struct step *step)
{
    return step->edits && step->held.before.version != 0;
}

static int
write_copy(struct actor *actor, const struct held *held, uint64_t amount)
{
    size_t page_bytes = actor->board->settings.page_size;
    uint64_t version = held->before.version + 1;
    struct byte_range cell = cell_range(actor->board, held->place, version);
    int status = copy_page(actor, held->place);

    if (status != 0)
        return status;
    *(struct account *) actor->scratch = account_make(held->place, version, held->before.balance + amount);
    cell_fill(actor->scratch + cell.offset, cell.length, held->place, version);

    ssize_t written =
        pp_pwrite(actor->files[held->place.file], actor->scratch, page_bytes, held->place.block * page_bytes);

    return written < 0 ? (int) written : 0;
}

static int
write_step(struct actor *actor, struct step *step, uint64_t amount)
{
    struct held *held = &step->held;

    if (step->way == WAY_COPY)
        return write_copy(actor, held, amount);

    bool in_place = step->way == WAY_SHARED && actor_one_in(actor, 2);
    int status = pp_pin(actor->files[held->place.file], held->place.block,
                        in_place ? PP_SHARED : PP_EXCLUSIVE, &held->page);

    if (status == 0 && in_place)
        status = pp_lock(&held->page, PP_EXCLUSIVE);
    if (status == 0)
        status = edit_account(actor->board, held, amount);
    return actor_release(&held->page, status);
}

/* The last account pays all the others. */
static int
write_steps(struct actor *actor, struct plan *plan)
{
    uint32_t left = 0;
    uint64_t paid = 0;
    int status = 0;

    for (uint32_t i = 0; i < plan->count; i++)
        left += is_edited(&plan->steps[i]);
    for (struct step *step = plan->steps; status == 0 && left > 0; step++) {
        if (!is_edited(step))
            continue;

        uint64_t amount = --left > 0 ? 1 + actor_below(actor, STRESS_MAX_AMOUNT) : -paid;

        status = write_step(actor, step, amount);
        paid += amount;
    }
    return status;
}

/* ---- Committing ---- */

static void
make_receipt(struct actor *actor, const struct plan *plan, struct receipt *receipt)
{
    receipt->ticket = AO_fetch_and_add1_full(&actor->board->tickets);
    receipt->horizon = horizon_now(actor->board);
    receipt->is_rolled_back = plan->rolls_back;
    receipt->count = 0;
    for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++)
        if (step->held.before.version != 0)
            receipt->pages[receipt->count++] =
                (struct receipt_page){step->held.before.version, (uint32_t) step->held.place.block,
                                      (uint16_t) step->held.place.file, is_edited(step)};
    receipt->seal = receipt_seal(receipt);
}

/* *end is the journal's size with it. */
static int
append_receipt(struct actor *actor, const struct plan *plan, uint64_t measured, uint64_t *end)
{
    struct receipt receipt;
    uint64_t offset;

    make_receipt(actor, plan, &receipt);

    int status = pp_append(actor->journals[plan->journal], &receipt, receipt_bytes(receipt.count), &offset);
    uint64_t expected = plan->measures ? measured : receipt.horizon.parts[HORIZON_JOURNALS + plan->journal];

    if (status == 0 && (plan->measures ? offset != expected : offset < expected))
        return actor_fail(actor, "pp_append wrote at offset %" PRIu64 " of %s, which had %" PRIu64 " bytes",
                          offset, actor->board->journals[plan->journal].path, expected);
    *end = offset + receipt_bytes(receipt.count);
    return status;
}

static void
enter_versions(const struct board *board, const struct plan *plan, bool is_committed)
{
    for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++) {
        struct ledger_entry *entry = ledger_entry(board, step->held.place);

        if (is_edited(step))
            raise_to(is_committed ? &entry->lowest : &entry->highest, step->held.before.version + 1);
    }
}

static int
try_once(struct actor *actor, struct plan *plan)
{
    uint64_t measured = 0, end = 0;
    int status = pp_begin(actor->backend, 0);

    if (status == 0 && plan->measures)
        status = pp_size(actor->journals[plan->journal], &measured);
    if (status == 0 && plan->is_range)
        status = read_range(actor, plan);
    for (uint32_t i = 0; status == 0 && !plan->is_range && i < plan->count; i++)
        status = read_step(actor, &plan->steps[i]);
    if (status == 0)
        status = write_steps(actor, plan);
    if (status == 0)
        status = append_receipt(actor, plan, measured, &end);
    if (status != 0 || plan->rolls_back) {
        int rolled_back = pp_rollback(actor->backend);

        return status != 0 ? status : rolled_back;
    }
    enter_versions(actor->board, plan, false);
    if ((status = pp_commit(actor->backend)) != 0)
        return status;
    enter_versions(actor->board, plan, true);
    raise_to(&actor->board->journals[plan->journal].known_bytes, end);
    actor->seat->transfers++;
    return 0;
}

/* One that never got through would show as a stall. */
static int
carry_out(struct actor *actor, struct plan *plan)
{
    int status;

    plan->journal = (int) actor_below(actor, JOURNALS);
    plan->measures = actor_one_in(actor, MEASURE_ODDS);
    plan->rolls_back = actor_one_in(actor, ROLLBACK_ODDS);
    while ((status = try_once(actor, plan)) == -EDEADLK && actor->board->jobs > 1)
        actor->seat->retries++;
    return status;
}

/* ---- Plans ---- */

static bool
has_place(const struct plan *plan, struct place place)
{
    for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++)
        if (step->held.place.file == place.file && step->held.place.block == place.block)
            return true;
    return false;
}

int
stress_transact(struct actor *actor)
{
    struct plan plan;

    plan.count = 0;
    plan.is_range = false;
    for (uint64_t left = 2 + actor_below(actor, (uint64_t) actor->max_pins - 1); left > 0; left--) {
        struct step step = {.held.place = actor_pick_place(actor), .edits = !actor_one_in(actor, 4)};
        bool can_copy = !(actor->board->files[step.held.place.file].format & PP_CHECKSUM);

        step.way = (enum way) actor_below(actor, can_copy ? WAYS : WAY_COPY);
        if (!has_place(&plan, step.held.place))
            plan.steps[plan.count++] = step;
    }
    return carry_out(actor, &plan);
}

/* With its receipt, it may keep all that a transaction can. It leaves room to spare in the smallest log. */
int
stress_transact_large(struct actor *actor)
{
    const struct settings *settings = &actor->board->settings;
    uint32_t kept = MAX((uint32_t) AO_load_acquire(&actor->board->least_buffers) / 4, LEAST_KEPT_PAGES);
    uint32_t wanted = MIN(MIN(kept, settings->max_wal_size / 4), RECEIPT_MAX_PAGES);
    uint32_t most = wanted - (uint32_t) (receipt_bytes(wanted) / settings->page_size + 2);
    struct plan plan = {.count = most - (uint32_t) actor_below(actor, most / 2 + 1), .is_range = true};
    int file = (int) actor_below(actor, STRESS_FILES);
    pp_block first = actor_below(actor, actor_known_pages(actor, file) - plan.count + 1);

    for (uint32_t i = 0; i < plan.count; i++)
        plan.steps[i] = (struct step){.held.place = {file, first + i}, .way = WAY_EXCLUSIVE, .edits = true};
    return carry_out(actor, &plan);
}
