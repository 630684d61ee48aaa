/* files.c - makes the stress test's files, and verifies them, without the pool. */
#include "cli/stress/stress.h"

#include "storage/page_check.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* A file's pages in order, across its segments. */
struct cursor {
    const struct board *board;
    struct place place;
    const char *mode;
    FILE *segment;
    char path[PATH_MAX];
    _Alignas(64) char page[MAX_PAGE_BYTES];
};

static bool
cursor_close(struct cursor *cursor)
{
    FILE *segment = cursor->segment;

    cursor->segment = NULL;
    return !segment || fclose(segment) == 0;
}

/* Opens the segment that holds cursor->place, if it begins there. */
static bool
cursor_open(struct cursor *cursor)
{
    const struct board *board = cursor->board;
    const struct stress_file *file = &board->files[cursor->place.file];
    pp_block segment_pages = file->format & PP_SEGMENTED ? board->settings.segment_size : PP_END;
    char suffix[24] = "";

    if (cursor->place.block % segment_pages != 0)
        return true;
    if (!cursor_close(cursor))
        return false;
    if (cursor->place.block > 0)
        (void) snprintf(suffix, sizeof suffix, ".%" PRIu64, cursor->place.block / segment_pages);
    if (snprintf(cursor->path, sizeof cursor->path, "%s/%s%s", board->dir, file->path, suffix) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    cursor->segment = fopen(cursor->path, cursor->mode);
    return cursor->segment != NULL;
}

static bool
create_file(const struct board *board, int index)
{
    const struct stress_file *file = &board->files[index];
    struct cursor cursor = {.board = board, .place = {index, 0}, .mode = "wxe"};
    size_t page_bytes = board->settings.page_size;

    for (; cursor.place.block < file->initial_pages; cursor.place.block++) {
        page_fill_new(board, cursor.place, cursor.page);
        if (file->format & PP_CHECKSUM)
            page_seal(cursor.page, page_bytes, cursor.place.block);
        *ledger_entry(board, cursor.place) = (struct ledger_entry){1, 1};
        if (!cursor_open(&cursor) || fwrite(cursor.page, page_bytes, 1, cursor.segment) != 1)
            break;
    }
    if (cursor.place.block == file->initial_pages && cursor_close(&cursor))
        return true;
    print_note("cannot write %s: %s", cursor.path, strerror(errno));
    cursor_close(&cursor);
    return false;
}

bool
stress_files_create(const struct board *board)
{
    for (int i = 0; i < STRESS_FILES; i++)
        if (!create_file(board, i))
            return false;
    return true;
}

/* False at the end of the file. */
static bool
read_page(struct stress *stress, struct cursor *cursor)
{
    size_t page_bytes = stress->board->settings.page_size;

    if (!cursor_open(cursor)) {
        if (errno != ENOENT)
            stress_problem(stress, "cannot open %s: %s", cursor->path, strerror(errno));
        return false;
    }

    size_t bytes = fread(cursor->page, 1, page_bytes, cursor->segment);

    if (ferror(cursor->segment))
        stress_problem(stress, "cannot read %s: %s", cursor->path, strerror(errno));
    else if (bytes % page_bytes != 0)
        stress_problem(stress, "on disk: %s ends in part of a page", cursor->path);
    return bytes == page_bytes;
}

/* Returns the total of its balances. */
static uint64_t
verify_file(struct stress *stress, int index)
{
    const struct board *board = stress->board;
    struct stress_file *file = &stress->board->files[index];
    struct cursor cursor = {.board = board, .place = {index, 0}, .mode = "re"};
    pp_block most_pages = file->initial_pages + file->growth_asked;
    char problem[STRESS_PROBLEM_BYTES];
    uint64_t total = 0;

    for (; read_page(stress, &cursor); cursor.place.block++) {
        if (cursor.place.block == most_pages) {
            stress_problem(stress, "on disk: %s has more than %" PRIu64 " pages", file->path, most_pages);
            break;
        }

        const char *fault =
            page_check(file->format, cursor.page, board->settings.page_size, cursor.place.block);
        struct account account;

        if (fault)
            stress_problem(stress, "on disk: %s, block %" PRIu64 ": %s", file->path, cursor.place.block,
                           fault);
        else if (!page_verify(board, cursor.place, cursor.page, ledger_entry(board, cursor.place)->lowest,
                              problem))
            stress_problem(stress, "on disk: %s", problem);
        memcpy(&account, cursor.page, sizeof account);
        total += account.balance;
    }
    cursor_close(&cursor);
    if (cursor.place.block < file->known_pages)
        stress_problem(stress, "on disk: %s has %" PRIu64 " pages, not %zu", file->path, cursor.place.block,
                       (size_t) file->known_pages);
    stress->pages_verified += cursor.place.block;
    return total;
}

void
stress_files_verify(struct stress *stress)
{
    uint64_t total = 0;

    for (int i = 0; i < STRESS_FILES; i++)
        total += verify_file(stress, i);
    if (total != 0)
        stress_problem(stress, "on disk: the balances add up to %" PRId64 ", not 0", (int64_t) total);
}
