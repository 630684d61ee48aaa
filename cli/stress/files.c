/* files.c - makes the stress test's files, and verifies them, without the pool. */
#include "cli/stress/stress.h"

#include "storage/page_check.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

static pp_block
segment_pages_of(const struct board *board, unsigned format)
{
    return format & PP_SEGMENTED ? board->settings.segment_size : PP_END;
}

static bool
name_segment(char to[PATH_MAX], const struct board *board, const char *path, uint64_t segment)
{
    if (snprintf(to, PATH_MAX, segment ? "%s/%s.%" PRIu64 : "%s/%s", board->dir, path, segment) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

/* Opens the segment that holds cursor->place, if it begins there. */
static bool
cursor_open(struct cursor *cursor)
{
    const struct board *board = cursor->board;
    const struct stress_file *file = &board->files[cursor->place.file];
    pp_block segment_pages = segment_pages_of(board, file->format);

    if (cursor->place.block % segment_pages != 0)
        return true;
    if (!cursor_close(cursor) ||
        !name_segment(cursor->path, board, file->path, cursor->place.block / segment_pages))
        return false;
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
        *ledger_entry(board, cursor.place) =
            (struct ledger_entry){.lowest = 1, .highest = 1, .unjournalled = 1};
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
verify_file(struct stress *stress, int index, struct horizon *found)
{
    const struct board *board = stress->board;
    struct stress_file *file = &stress->board->files[index];
    struct cursor cursor = {.board = board, .place = {index, 0}, .mode = "re"};
    pp_block most_pages = file->initial_pages + file->growth_asked;
    AO_t least_pages = board->acknowledged.parts[HORIZON_FILES + index];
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
    if (cursor.place.block < least_pages)
        stress_problem(stress, "on disk: %s has %" PRIu64 " pages, not %zu", file->path, cursor.place.block,
                       (size_t) least_pages);
    found->parts[HORIZON_FILES + index] = cursor.place.block;
    stress->pages_verified += cursor.place.block;
    return total;
}

/* ---- Journals ---- */

static bool
append_segment(struct journal_copy *copy, const char *path)
{
    FILE *segment = fopen(path, "re");
    struct stat status;
    char *bytes = NULL;

    if (!segment)
        return false;
    if (fstat(fileno(segment), &status) == 0 &&
        (bytes = realloc(copy->bytes, copy->length + (size_t) status.st_size + 1))) {
        copy->bytes = bytes;
        copy->length += fread(bytes + copy->length, 1, (size_t) status.st_size, segment);
    }

    bool succeeded = bytes && !ferror(segment);

    return fclose(segment) == 0 && succeeded;
}

/* A crash may have come before it was made. Then it is empty. */
struct journal_copy
stress_journal_read(struct stress *stress, const struct journal *journal)
{
    struct journal_copy copy = {0};
    char path[PATH_MAX];
    uint64_t segment = 0;

    while (name_segment(path, stress->board, journal->path, segment) && append_segment(&copy, path))
        segment++;
    if (errno != ENOENT)
        stress_problem(stress, "cannot read %s: %s", path, strerror(errno));
    return copy;
}

void
stress_journal_remove(struct stress *stress, const struct journal *journal)
{
    char path[PATH_MAX];
    uint64_t segment = 0;

    while (name_segment(path, stress->board, journal->path, segment) && unlink(path) == 0)
        segment++;
    if (errno != ENOENT)
        stress_problem(stress, "cannot remove %s: %s", path, strerror(errno));
}

/* ---- Shelves ---- */

/* A later segment counts as the file, so that one which an unlink has left behind shows. */
static uint64_t
audit_size_on_disk(const struct board *board, struct audit *audit, int name)
{
    pp_block segment_pages = segment_pages_of(board, audit->shelf->format);
    char path[PATH_MAX];
    struct stat status;
    bool exists = false;
    uint64_t bytes = 0;

    for (uint64_t segment = 0; segment <= SHELF_MAX_PAGES / segment_pages; segment++) {
        if (name_segment(path, board, audit->shelf->paths[name], segment) && stat(path, &status) == 0) {
            exists = true;
            bytes += (uint64_t) status.st_size;
        }
    }
    audit_size(audit, name, exists, bytes);
    return bytes;
}

static void
audit_page_on_disk(struct stress *stress, struct audit *audit, int name, pp_block block)
{
    const struct shelf *shelf = audit->shelf;
    pp_block segment_pages = segment_pages_of(stress->board, shelf->format);
    char path[PATH_MAX];
    char page[MAX_PAGE_BYTES];
    int fd = name_segment(path, stress->board, shelf->paths[name], block / segment_pages)
                 ? open(path, O_RDONLY | O_CLOEXEC)
                 : -1;
    ssize_t length =
        fd < 0 ? -1 : pread(fd, page, shelf->page_bytes, (off_t) (block % segment_pages * shelf->page_bytes));

    if (length < 0 && errno != ENOENT)
        stress_problem(stress, "cannot read %s: %s", path, strerror(errno));
    audit_page(audit, name, block, page, length < 0 ? 0 : (size_t) length);
    stress->pages_verified += length > 0;
    if (fd >= 0)
        close(fd);
}

/* Several states may look alike. The files have come at least to the earliest, and at most to the latest. */
static void
verify_shelf(struct stress *stress, int index, struct horizon *found, struct horizon *implied)
{
    struct shelf *shelf = &stress->board->shelves[index];
    AO_t earliest;
    char problem[STRESS_PROBLEM_BYTES];
    struct audit audit;

    audit_begin(&audit, shelf);
    audit.first = stress->board->acknowledged.parts[HORIZON_SHELVES + index];
    for (int name = 0; name < SHELF_NAMES; name++) {
        uint64_t blocks = audit_block_count(&audit, audit_size_on_disk(stress->board, &audit, name));

        for (pp_block block = 0; block < blocks; block++)
            audit_page_on_disk(stress, &audit, name, block);
    }
    if (audit_fits(&audit, &earliest, &found->parts[HORIZON_SHELVES + index]) && earliest > audit.first)
        horizon_raise(implied, &shelf->history[earliest % SHELF_HISTORY].horizon);
    if (!audit_end(&audit, problem, sizeof problem))
        stress_problem(stress, "on disk: %s", problem);
}

void
stress_files_verify(struct stress *stress, struct horizon *found, struct horizon *implied)
{
    uint64_t total = 0;

    for (int i = 0; i < STRESS_FILES; i++)
        total += verify_file(stress, i, found);
    for (int i = 0; i < SHELVES; i++)
        verify_shelf(stress, i, found, implied);
    if (total != 0)
        stress_problem(stress, "on disk: the balances add up to %" PRId64 ", not 0", (int64_t) total);
}
