/* actor.c - how a backend of the stress test picks pages, and checks them. */
#include "cli/stress/actor.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    HOT_PAGES = 4,   /* of each file: where backends meet on locks */
    WARM_PAGES = 128 /* where they meet on reads, and where streams find pages cached */
};

int
actor_fail(struct actor *actor, const char *format, ...)
{
    va_list values;

    AO_store_full(&actor->seat->failed, true);
    va_start(values, format);
    (void) vsnprintf(actor->seat->problem, sizeof actor->seat->problem, format, values);
    va_end(values);
    return STRESS_WRONG;
}

uint64_t
actor_below(struct actor *actor, uint64_t limit)
{
    return stress_random(&actor->random) % limit;
}

bool
actor_one_in(struct actor *actor, uint64_t odds)
{
    return actor_below(actor, odds) == 0;
}

pp_block
actor_known_pages(const struct actor *actor, int file)
{
    return AO_load_acquire(&actor->board->files[file].known_pages);
}

pp_block
actor_pick_block(struct actor *actor, int file)
{
    switch (actor_below(actor, 8)) {
    case 0:
    case 1:
        return actor_below(actor, HOT_PAGES);
    case 2:
        return actor_below(actor, WARM_PAGES);
    case 3: /* where the file grows */
        return actor_known_pages(actor, file) - 1 - actor_below(actor, WARM_PAGES);
    default:
        return actor_below(actor, actor_known_pages(actor, file));
    }
}

struct place
actor_pick_place(struct actor *actor)
{
    int file = (int) actor_below(actor, STRESS_FILES);

    return (struct place){file, actor_pick_block(actor, file)};
}

uint64_t
actor_lowest_version(const struct actor *actor, struct place place)
{
    return AO_load_acquire(&ledger_entry(actor->board, place)->lowest);
}

int
actor_check_bytes(struct actor *actor, struct place place, const void *bytes, uint64_t lowest)
{
    char problem[STRESS_PROBLEM_BYTES];

    actor->seat->pages_checked++;
    return page_verify(actor->board, place, bytes, lowest, problem) ? 0 : actor_fail(actor, "%s", problem);
}

int
actor_check_locked(struct actor *actor, struct place place, const pp_page *page)
{
    if (page->block != place.block)
        return actor_fail(actor, "asked for block %" PRIu64 ", and got %" PRIu64, place.block, page->block);
    return actor_check_bytes(actor, place, page->data, actor_lowest_version(actor, place));
}

int
actor_release(pp_page *page, int status)
{
    int released = pp_release(page);

    return status != 0 ? status : released;
}
