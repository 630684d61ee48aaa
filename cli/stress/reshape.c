/* reshape.c - the stress test's ways to write, truncate, rename, unlink and read the files on its shelves. */
#include "cli/stress/actor.h"

#include <errno.h>
#include <inttypes.h>

enum {
    PLAIN_PAGES = 12,
    PAGES_AROUND_SEGMENT_END = 6,
    MOST_WRITES = 4
};

/* A backend's time as a shelf's keeper. */
struct turn {
    struct actor *actor;
    struct shelf *shelf;
    int name;      /* the one to change */
    pp_file *file; /* its handle, or NULL */
    AO_t visits;   /* when the present step began, */
    bool visited;  /* and whether one was under way then */
};

/* The pool's file table must have room for every name at once, or opens would fail by right. */
static struct shelf *
pick_shelf(struct actor *actor)
{
    uint32_t names = STRESS_FILES + SHELVES * SHELF_NAMES + (actor->board->logged ? JOURNALS : 0);

    return actor->board->settings.max_files < names ? NULL
                                                    : &actor->board->shelves[actor_below(actor, SHELVES)];
}

/* Few enough that steps meet on the same pages. In a segmented file, they lie around the segments' ends. */
static pp_block
pick_block(struct actor *actor, const struct shelf *shelf)
{
    pp_block end =
        shelf->format & PP_SEGMENTED ? actor_below(actor, 3) * actor->board->settings.segment_size : 0;
    pp_block block = end + actor_below(actor, PAGES_AROUND_SEGMENT_END) - PAGES_AROUND_SEGMENT_END / 2;

    return end > 0 && block < SHELF_MAX_PAGES - 1 ? block : actor_below(actor, PLAIN_PAGES);
}

static unsigned
open_flags(const struct actor *actor, const struct shelf *shelf)
{
    return shelf->format | actor->open_flags;
}

static int
close_file(pp_file **file, int status)
{
    int closed = pp_close(*file);

    *file = NULL;
    return status != 0 ? status : closed;
}

static ssize_t
read_page(struct actor *actor, const struct shelf *shelf, pp_file *file, pp_block block)
{
    actor->seat->pages_checked++;
    return pp_pread(file, actor->scratch, shelf->page_bytes, block * shelf->page_bytes);
}

/* ---- Audits ---- */

static int
audit_name(struct actor *actor, struct audit *audit, int name)
{
    const struct shelf *shelf = audit->shelf;
    uint64_t bytes = 0;
    pp_file *file;
    int status = pp_open(actor->backend, shelf->paths[name], open_flags(actor, shelf) | PP_RDONLY, &file);

    if (status == -ENOENT) {
        audit_size(audit, name, false, 0);
        return 0;
    }
    if (status == 0 && (status = pp_size(file, &bytes)) == 0)
        audit_size(audit, name, true, bytes);
    for (pp_block block = 0; status == 0 && block < audit_block_count(audit, bytes); block++) {
        ssize_t length = read_page(actor, shelf, file, block);

        if (length < 0)
            status = (int) length;
        else
            audit_page(audit, name, block, actor->scratch, (size_t) length);
    }
    return close_file(&file, status);
}

static int
audit_shelf(struct actor *actor, struct shelf *shelf)
{
    char problem[STRESS_PROBLEM_BYTES];
    struct audit audit;
    int status = 0;

    audit_begin(&audit, shelf);
    for (int name = 0; status == 0 && name < SHELF_NAMES; name++)
        status = audit_name(actor, &audit, name);
    actor->seat->steps_cut_short += status == 0 && audit.first != audit.last;
    if (status != 0 || audit_end(&audit, problem, sizeof problem))
        return status;
    return actor_fail(actor, "%s", problem);
}

/* ---- Steps ---- */

/*
 * A visitor marks its seat, then counts its visit, then opens. So one that is in the way of this step has
 * either moved the count by the step's end, or is still marked when we look here.
 */
static void
step_begin(struct turn *turn)
{
    const struct board *board = turn->actor->board;

    turn->visits = AO_load_acquire(&turn->shelf->visits);
    turn->visited = false;
    for (int i = 0; i < board->jobs; i++)
        turn->visited |= AO_load_acquire(&board->seats[i].visiting) == (AO_t) turn->shelf;
    turn->shelf->history[(turn->shelf->planned + 1) % SHELF_HISTORY].horizon = horizon_now(board);
    shelf_publish(turn->shelf);
}

/* A call that a visitor made busy must have changed nothing. After any other failure, an audit finds out. */
static int
step_end(struct turn *turn, int status)
{
    struct shelf *shelf = turn->shelf;

    if (status == -EBUSY && (turn->visited || AO_load_full(&shelf->visits) != turn->visits)) {
        shelf_settle(shelf, shelf->settled);
        return STRESS_SKIPPED;
    }
    if (status == -EBUSY)
        return actor_fail(turn->actor, "%s was busy, though nobody else had %s or %s open",
                          shelf->history[shelf->planned % SHELF_HISTORY].call, shelf->paths[0],
                          shelf->paths[1]);
    if (status == 0)
        shelf_settle(shelf, shelf->planned);
    return status;
}

static int
open_or_create(struct turn *turn)
{
    struct shelf *shelf = turn->shelf;
    unsigned flags = open_flags(turn->actor, shelf);

    if (shelf_settled(shelf)->files[turn->name].exists)
        return pp_open(turn->actor->backend, shelf->paths[turn->name], flags, &turn->file);
    shelf_draft(shelf, "pp_open")->files[turn->name].exists = true;
    step_begin(turn);
    return step_end(turn,
                    pp_open(turn->actor->backend, shelf->paths[turn->name], flags | PP_CREATE, &turn->file));
}

/* One page, since pp_pwrite is atomic no further. It covers the page's last write, and may leave a hole. */
static int
write_page(struct turn *turn)
{
    struct actor *actor = turn->actor;
    struct shelf *shelf = turn->shelf;
    struct shelf_file *file = &shelf_draft(shelf, "pp_pwrite")->files[turn->name];
    pp_block block = pick_block(actor, shelf);
    struct shelf_page *page = &file->pages[block];
    uint64_t offset = block * shelf->page_bytes;
    size_t length = actor_one_in(actor, 2) ? shelf->page_bytes : 1 + actor_below(actor, shelf->page_bytes);

    page->stamp = stress_random(&actor->random);
    if (page->filled < length)
        page->filled = (uint32_t) length;
    if (file->bytes < offset + page->filled)
        file->bytes = offset + page->filled;
    shelf_page_fill(*page, actor->scratch);
    step_begin(turn);

    ssize_t written = pp_pwrite(turn->file, actor->scratch, page->filled, offset);

    return step_end(turn, written < 0 ? (int) written : 0);
}

/* Later steps should meet pages that are dirty, pages that are clean, and pages that only the disk has. */
static int
write_pages(struct turn *turn)
{
    int status = open_or_create(turn);

    for (uint64_t left = 1 + actor_below(turn->actor, MOST_WRITES); status == 0 && left > 0; left--)
        status = write_page(turn);
    if (status != 0 || !actor_one_in(turn->actor, 4))
        return status;
    return actor_one_in(turn->actor, 2) ? pp_flush(turn->file) : pp_evict(turn->file);
}

/* It lengthens as often as it cuts, which would uncover anything that an earlier cut had left. */
static int
truncate_file(struct turn *turn)
{
    struct actor *actor = turn->actor;
    struct shelf *shelf = turn->shelf;
    uint64_t bytes = pick_block(actor, shelf) * shelf->page_bytes +
                     (actor_one_in(actor, 3) ? 0 : actor_below(actor, shelf->page_bytes));
    int status = open_or_create(turn);

    if (status != 0)
        return status;
    shelf_file_resize(shelf, &shelf_draft(shelf, "pp_truncate")->files[turn->name], bytes);
    step_begin(turn);
    status = pp_truncate(turn->file, bytes);
    /* Visitors use only pp_pread, which it must wait for. */
    if (status == -EBUSY)
        return actor_fail(actor, "pp_truncate was busy, though nobody had a page of %s pinned",
                          shelf->paths[turn->name]);
    return step_end(turn, status);
}

/* Half the time the file is open meanwhile, and the handle must then lead to the file under its new name. */
static int
rename_file(struct turn *turn)
{
    struct shelf *shelf = turn->shelf;
    int from = turn->name;
    int status = actor_one_in(turn->actor, 2) ? open_or_create(turn) : 0;

    if (status != 0 || !shelf_settled(shelf)->files[from].exists)
        return status != 0 ? status : STRESS_SKIPPED;

    struct shelf_state *draft = shelf_draft(shelf, "pp_rename");

    draft->follows_rename = true;
    draft->files[!from] = draft->files[from];
    draft->files[from] = (struct shelf_file){0};
    step_begin(turn);
    status = step_end(turn, pp_rename(turn->actor->backend, shelf->paths[from], shelf->paths[!from]));
    turn->name = !from;
    return status == 0 && turn->file ? write_page(turn) : status;
}

static int
unlink_file(struct turn *turn)
{
    struct shelf *shelf = turn->shelf;

    if (!shelf_settled(shelf)->files[turn->name].exists)
        return STRESS_SKIPPED;
    shelf_draft(shelf, "pp_unlink")->files[turn->name] = (struct shelf_file){0};
    step_begin(turn);
    return step_end(turn, pp_unlink(turn->actor->backend, shelf->paths[turn->name], shelf->format));
}

/* ---- Operations ---- */

/* A crash may go back to the acknowledged state, so a turn's steps must not push that out of the history. */
static int
make_room_in_history(struct actor *actor, const struct shelf *shelf)
{
    const struct board *board = actor->board;
    AO_t acknowledged = AO_load(&board->acknowledged.parts[HORIZON_SHELVES + (shelf - board->shelves)]);

    return board->logged && shelf->planned - acknowledged > SHELF_HISTORY / 2 ? actor_await_latest(actor) : 0;
}

/* Nobody waits for a shelf, so a keeper that is killed holds up nobody. */
static int
take_turn(struct actor *actor, struct shelf *shelf, int (*change)(struct turn *turn))
{
    struct turn turn = {.actor = actor, .shelf = shelf, .name = (int) actor_below(actor, SHELF_NAMES)};
    AO_t self = SHELF_FIRST_SEAT + (AO_t) (actor->seat - actor->board->seats);

    if (!shelf || !AO_compare_and_swap_full(&shelf->keeper, SHELF_FREE, self))
        return STRESS_SKIPPED;

    int status = make_room_in_history(actor, shelf);

    if (status == 0 && shelf->settled != shelf->planned)
        status = audit_shelf(actor, shelf);
    if (status == 0)
        status = change(&turn);
    status = close_file(&turn.file, status);
    /* An audit brings every page into the pool, so none follows a write: that would undo its eviction. */
    if (status == 0 && change != write_pages)
        status = audit_shelf(actor, shelf);
    if (status != STRESS_WRONG)
        AO_store_release(&shelf->keeper, SHELF_FREE);
    return status;
}

int
stress_pwrite(struct actor *actor)
{
    return take_turn(actor, pick_shelf(actor), write_pages);
}

int
stress_truncate(struct actor *actor)
{
    return take_turn(actor, pick_shelf(actor), truncate_file);
}

int
stress_rename(struct actor *actor)
{
    struct shelf *shelf = pick_shelf(actor);

    return shelf && shelf->format & PP_SEGMENTED ? STRESS_SKIPPED : take_turn(actor, shelf, rename_file);
}

int
stress_unlink(struct actor *actor)
{
    return take_turn(actor, pick_shelf(actor), unlink_file);
}

/* Opens a name and reads a page of it, whatever its keeper is doing. */
int
stress_visit(struct actor *actor)
{
    struct shelf *shelf = pick_shelf(actor);
    pp_file *file;

    if (!shelf)
        return STRESS_SKIPPED;
    AO_store(&actor->seat->visiting, (AO_t) shelf);
    AO_fetch_and_add1_full(&shelf->visits);

    struct sighting seen = {.since = AO_load_acquire(&shelf->settled), .bytes = actor->scratch};

    seen.name = (int) actor_below(actor, SHELF_NAMES);
    seen.block = pick_block(actor, shelf);

    int status =
        pp_open(actor->backend, shelf->paths[seen.name], open_flags(actor, shelf) | PP_RDONLY, &file);
    ssize_t length = status == 0 ? read_page(actor, shelf, file, seen.block) : status == -ENOENT ? 0 : status;

    seen.exists = status == 0;
    seen.length = (size_t) length;
    status = close_file(&file, length < 0 ? (int) length : 0);
    AO_store_release(&actor->seat->visiting, 0);
    if (status != 0 || shelf_explains(shelf, &seen))
        return status;
    if (!seen.exists)
        return actor_fail(actor, "wrong file during a visit: %s is missing", shelf->paths[seen.name]);
    return actor_fail(actor,
                      "wrong file during a visit: %s gives %zu bytes of block %" PRIu64 " that it never held",
                      shelf->paths[seen.name], seen.length, seen.block);
}
