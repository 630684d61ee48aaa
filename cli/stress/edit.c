/* edit.c - the stress test's ways to write. Pages are locked in order of file and block. */
#include "cli/stress/actor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_EXTEND_PAGES = 4
};

static int
compare_held(const void *left, const void *right)
{
    struct place a = ((const struct held *) left)->place;
    struct place b = ((const struct held *) right)->place;

    return a.file != b.file ? a.file - b.file : (a.block > b.block) - (a.block < b.block);
}

/* Locks and checks a few accounts, and keeps those that are not zeros. *count is for release_all(), always.
 */
static int
lock_accounts(struct actor *actor, struct held held[STRESS_MAX_PINS], size_t *count)
{
    struct held wanted[STRESS_MAX_PINS] = {0};
    size_t wanted_count = 2 + actor_below(actor, (uint64_t) actor->max_pins - 1);

    for (size_t i = 0; i < wanted_count; i++)
        wanted[i].place = actor_pick_place(actor);
    qsort(wanted, wanted_count, sizeof *wanted, compare_held);
    *count = 0;
    for (size_t i = 0; i < wanted_count; i++) {
        struct held *next = &held[*count];

        if (i > 0 && compare_held(&wanted[i - 1], &wanted[i]) == 0)
            continue;
        *next = wanted[i];

        int status = pp_pin(actor->files[next->place.file], next->place.block, PP_EXCLUSIVE, &next->page);

        if (status != 0)
            return status;
        status = actor_check_locked(actor, next->place, &next->page);
        next->before = *(const struct account *) next->page.data;
        if (status == 0 && next->before.version != 0)
            ++*count;
        else if ((status = actor_release(&next->page, status)) != 0)
            return status;
    }
    return 0;
}

/* Releasing an edited page would fail too, and its message would replace that of the first failure. */
static int
release_all(struct actor *actor, struct held *held, size_t count, int status)
{
    if (status != 0)
        pp_rollback(actor->backend);
    for (size_t i = 0; i < count; i++)
        status = actor_release(&held[i].page, status);
    return status;
}

int
edit_account(const struct board *board, struct held *held, uint64_t amount)
{
    uint64_t version = held->before.version + 1;
    struct byte_range cell = cell_range(board, held->place, version);
    void *bytes;
    int status = pp_edit(&held->page, 0, sizeof(struct account), &bytes);

    if (status != 0)
        return status;
    *(struct account *) bytes = account_make(held->place, version, held->before.balance + amount);
    status = pp_edit(&held->page, cell.offset, cell.length, &bytes);
    if (status == 0)
        cell_fill(bytes, cell.length, held->place, version);
    return status;
}

/* The last account pays all the others. */
static int
edit_accounts(struct actor *actor, struct held *held, size_t count)
{
    uint64_t paid = 0;
    int status = 0;

    for (size_t i = 0; status == 0 && i < count; i++) {
        uint64_t amount = i + 1 < count ? 1 + actor_below(actor, STRESS_MAX_AMOUNT) : -paid;

        status = edit_account(actor->board, &held[i], amount);
        paid += amount;
    }
    return status;
}

static int
commit_accounts(struct actor *actor, const struct held *held, size_t count)
{
    for (size_t i = 0; i < count; i++)
        raise_to(&ledger_entry(actor->board, held[i].place)->highest, held[i].before.version + 1);

    int status = pp_commit(actor->backend);

    for (size_t i = 0; status == 0 && i < count; i++)
        raise_to(&ledger_entry(actor->board, held[i].place)->lowest, held[i].before.version + 1);
    return status;
}

int
stress_transfer(struct actor *actor)
{
    struct held held[STRESS_MAX_PINS];
    size_t count;
    int status = lock_accounts(actor, held, &count);

    if (status == 0 && count > 1) {
        status = edit_accounts(actor, held, count);
        if (status == 0)
            status = commit_accounts(actor, held, count);
        actor->seat->transfers += status == 0;
    }
    return release_all(actor, held, count, status);
}

static int
roll_back_zeroing(struct actor *actor)
{
    struct place place = actor_pick_place(actor);
    pp_page page;
    int status = pp_pin(actor->files[place.file], place.block, PP_ZERO, &page);

    return status != 0 ? status : actor_release(&page, pp_rollback(actor->backend));
}

int
stress_rollback(struct actor *actor)
{
    if (actor_one_in(actor, 4))
        return roll_back_zeroing(actor);

    struct held held[STRESS_MAX_PINS];
    size_t count;
    int status = lock_accounts(actor, held, &count);

    if (status == 0)
        status = edit_accounts(actor, held, count);
    if (status == 0)
        status = pp_rollback(actor->backend);
    for (size_t i = 0; status == 0 && i < count; i++)
        if (memcmp(held[i].page.data, &held[i].before, sizeof held[i].before) != 0)
            status = actor_fail(actor, "a rollback left block %" PRIu64 " changed", held[i].place.block);
    return release_all(actor, held, count, status);
}

/* Only the backend that added a page takes it from version 0 to 1. */
static int
open_account(struct actor *actor, struct place place)
{
    const struct stress_file *file = &actor->board->files[place.file];
    struct ledger_entry *entry = ledger_entry(actor->board, place);
    size_t page_bytes = actor->board->settings.page_size;
    struct held held;
    void *bytes;

    if (!AO_compare_and_swap_full(&entry->highest, 0, 1))
        return actor_fail(actor, "pp_extend gave out block %" PRIu64 " of %s twice", place.block, file->path);
    page_fill_new(actor->board, place, actor->scratch);
    if (!(file->format & PP_CHECKSUM)) {
        ssize_t written =
            pp_pwrite(actor->files[place.file], actor->scratch, page_bytes, place.block * page_bytes);

        if (written >= 0)
            raise_to(&entry->lowest, 1);
        return written < 0 ? (int) written : 0;
    }

    int status = pp_pin(actor->files[place.file], place.block, PP_ZERO, &held.page);

    if (status == 0)
        status = pp_edit(&held.page, 0, file->usable_bytes, &bytes);
    if (status == 0) {
        memcpy(bytes, actor->scratch, file->usable_bytes);
        status = pp_commit(actor->backend);
    }
    if (status == 0)
        raise_to(&entry->lowest, 1);
    return release_all(actor, &held, 1, status);
}

int
stress_extend(struct actor *actor)
{
    int index = (int) actor_below(actor, STRESS_FILES);
    struct stress_file *file = &actor->board->files[index];
    uint32_t count = 1 + (uint32_t) actor_below(actor, MAX_EXTEND_PAGES);
    AO_t asked = AO_load(&file->growth_asked);
    pp_block known = actor_known_pages(actor, index);
    pp_block first;

    if (asked + count > AO_load(&actor->board->growth_allowed) ||
        !AO_compare_and_swap_full(&file->growth_asked, asked, asked + count))
        return STRESS_SKIPPED;

    int status = pp_extend(actor->files[index], count, &first);

    if (status != 0)
        return status;
    if (first < known || first + count > file->initial_pages + AO_load(&file->growth_asked))
        return actor_fail(actor, "pp_extend gave block %" PRIu64 " of %s, which had %" PRIu64 " pages", first,
                          file->path, known);
    raise_to(&file->known_pages, first + count);
    for (uint32_t i = 0; status == 0 && i < count; i++)
        status = open_account(actor, (struct place){index, first + i});
    return status;
}

int
stress_flush(struct actor *actor)
{
    return pp_flush(actor->files[actor_below(actor, STRESS_FILES)]);
}

int
stress_sync(struct actor *actor)
{
    return actor_one_in(actor, 8) ? pp_checkpoint(actor->backend)
                                  : pp_sync(actor->files[actor_below(actor, STRESS_FILES)]);
}

int
stress_evict(struct actor *actor)
{
    int status = pp_evict(actor->files[actor_below(actor, STRESS_FILES)]);

    return status == -EBUSY && actor->board->jobs > 1 ? 0 : status;
}
