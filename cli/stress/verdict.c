/* verdict.c - judges what the files hold after a stop or a crash, and makes that the next round's beginning.
 */
#include "cli/stress/stress.h"

#include <stdlib.h>

static void
require_reached(struct stress *stress, const struct horizon *found, const struct horizon *goal,
                const char *problem)
{
    const struct board *board = stress->board;
    int part = horizon_shortfall(found, goal);

    if (part == HORIZON_PARTS)
        return;

    const char *path = part >= HORIZON_SHELVES    ? board->shelves[part - HORIZON_SHELVES].paths[0]
                       : part >= HORIZON_JOURNALS ? board->journals[part - HORIZON_JOURNALS].path
                                                  : board->files[part - HORIZON_FILES].path;

    stress_problem(stress, "%s: %s has come to %zu %s, not %zu", problem, path, (size_t) found->parts[part],
                   part >= HORIZON_SHELVES    ? "steps"
                   : part >= HORIZON_JOURNALS ? "bytes"
                                              : "pages",
                   (size_t) goal->parts[part]);
}

static void
verify_journals(struct stress *stress, struct horizon *found, struct horizon *implied)
{
    struct journal_copy copies[JOURNALS];

    for (int i = 0; i < JOURNALS; i++) {
        copies[i] = stress_journal_read(stress, &stress->board->journals[i]);
        found->parts[HORIZON_JOURNALS + i] = copies[i].length;
    }
    journals_replay(stress, copies, implied);
    for (int i = 0; i < JOURNALS; i++)
        free(copies[i].bytes);
}

/* A mark that `found` reaches may still cover a lost commit: one whose backend was killed before it could
 * tell. */
static void
settle_mark(struct kept_mark *kept, const struct horizon *found, bool has_crashed)
{
    if (has_crashed && kept->fate == MARK_SAFE)
        kept->fate = horizon_shortfall(found, &kept->horizon) == HORIZON_PARTS ? MARK_IN_DOUBT : MARK_LOST;
    kept->horizon = (struct horizon){0};
}

/* After a clean stop the journals are removed, so that they stay small. */
static void
begin_again(struct stress *stress, const struct horizon *found)
{
    struct board *board = stress->board;

    for (int i = 0; i < board->jobs; i++)
        settle_mark(&board->seats[i].kept, found, stress->has_crashed);
    for (int i = 0; i < STRESS_FILES; i++)
        board->files[i].known_pages = found->parts[HORIZON_FILES + i];
    for (int i = 0; i < JOURNALS; i++) {
        board->journals[i].known_bytes = stress->has_crashed ? found->parts[HORIZON_JOURNALS + i] : 0;
        if (!stress->has_crashed)
            stress_journal_remove(stress, &board->journals[i]);
    }
    for (struct ledger_entry *entry = board->ledger; entry < board->ledger + board->ledger_entries; entry++) {
        entry->highest = entry->lowest;
        if (!stress->has_crashed)
            entry->unjournalled = entry->lowest;
    }
    board->acknowledged = horizon_now(board);
}

void
stress_verify(struct stress *stress)
{
    struct board *board = stress->board;
    struct horizon before = horizon_now(board);
    struct horizon found = {0};
    struct horizon implied = {0}; /* by the commits that were found */

    if (!stress->has_crashed)
        board->acknowledged = before;
    if (board->logged)
        verify_journals(stress, &found, &implied);
    stress_files_verify(stress, &found, &implied);
    if (!board->logged)
        return;
    require_reached(stress, &found, &board->acknowledged, "an acknowledged commit was lost");
    require_reached(stress, &found, &implied, "not a prefix: a commit was lost, and a later one kept");
    stress->crashes_with_loss += horizon_shortfall(&found, &before) != HORIZON_PARTS;
    if (stress->problem_count == 0)
        begin_again(stress, &found);
}
