/* horizon.c - takes and compares horizons. */
#include "cli/stress/stress.h"

struct horizon
horizon_now(const struct board *board)
{
    struct horizon now;

    for (int i = 0; i < STRESS_FILES; i++)
        now.parts[HORIZON_FILES + i] = AO_load_acquire(&board->files[i].known_pages);
    for (int i = 0; i < JOURNALS; i++)
        now.parts[HORIZON_JOURNALS + i] = AO_load_acquire(&board->journals[i].known_bytes);
    for (int i = 0; i < SHELVES; i++)
        now.parts[HORIZON_SHELVES + i] = AO_load_acquire(&board->shelves[i].settled);
    return now;
}

void
horizon_raise(struct horizon *horizon, const struct horizon *to)
{
    for (int part = 0; part < HORIZON_PARTS; part++)
        raise_to(&horizon->parts[part], to->parts[part]);
}

int
horizon_shortfall(const struct horizon *horizon, const struct horizon *goal)
{
    int part = 0;

    while (part < HORIZON_PARTS && horizon->parts[part] >= goal->parts[part])
        part++;
    return part;
}
