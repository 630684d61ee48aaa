/* kinds.c - one operation of each kind. */
#include "bench/lines/kinds.h"

#include "bench/lines/tracer.h"

#include <err.h>

enum {
    CACHED_PAGES = TRACED_BACKENDS * OWN_PAGES,
    MISSING_PAGES = 256 * POOL_PAGES,
    RECORD_BYTES = 100
};

static char record[RECORD_BYTES];

int
require(int status)
{
    if (status < 0)
        errx(1, "%s", pp_errmsg());
    return status;
}

static pp_block
own_block(const struct player *player)
{
    return player->steps % OWN_PAGES * TRACED_BACKENDS + player->index;
}

static void
read_page(const struct player *player, pp_block block)
{
    pp_page page;

    require(pp_pin(player->file, block, PP_SHARED, &page));
    require(pp_release(&page));
}

static void
hit_own(struct player *player)
{
    read_page(player, own_block(player));
}

static void
hit_same(struct player *player)
{
    read_page(player, 0);
}

static void
peek_same(struct player *player)
{
    pp_view view;

    require(pp_peek(player->file, 0, &view));
    pp_view_valid(&view);
}

static void
copy_same(struct player *player)
{
    require((int) pp_pread(player->file, record, sizeof record, 0));
}

static void
stream_same(struct player *player)
{
    pp_page page;

    if (!player->stream)
        require(pp_stream_range(player->file, 0, PP_END, PP_SHARED, &player->stream));
    while (require(pp_stream_next(player->stream, &page, NULL)) == 0)
        require(pp_stream_reset(player->stream));
    require(pp_release(&page));
}

static void
edit_own(struct player *player)
{
    pp_page page;
    void *word;

    require(pp_pin(player->file, own_block(player), PP_EXCLUSIVE, &page));
    require(pp_edit(&page, 0, sizeof(uint64_t), &word));
    ++*(uint64_t *) word;
    require(pp_commit(player->backend));
    require(pp_release(&page));
}

static void
transact_own(struct player *player)
{
    require(pp_begin(player->backend, 0));
    require((int) pp_pread(player->file, record, sizeof record, own_block(player) * PAGE_BYTES));
    require((int) pp_pwrite(player->file, record, sizeof record, own_block(player) * PAGE_BYTES));
    require(pp_commit(player->backend));
}

static void
append_own(struct player *player)
{
    require(pp_append(player->file, record, sizeof record, NULL));
}

static void
miss(struct player *player)
{
    player->random = player->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    read_page(player, (player->random >> 32) % MISSING_PAGES);
}

/* clang-format off */
const struct kind all_kinds[] = {
    {"edit, with no other backend", edit_own, SHARES_NOTHING, CACHED_PAGES, .steps = 512, .is_alone = true},
    {"edit, each of its own pages", edit_own, SHARES_NOTHING, CACHED_PAGES, .steps = 512},
    {"the same, of pages just written", edit_own, SHARES_RARELY, CACHED_PAGES, .steps = 256, .cleans = true},
    {"logged commit, each of its own pages", edit_own, SHARES_RARELY, CACHED_PAGES, PP_LOGGED, .steps = 8192},
    {"logged transaction of `pp_pread` and `pp_pwrite`", transact_own, SHARES_RARELY, CACHED_PAGES, PP_LOGGED, .steps = 4096},
    {"`pp_append`, each to its own file", append_own, SHARES_RARELY, .steps = 4096},
    {"hit, each on its own pages", hit_own, SHARES_NOTHING, CACHED_PAGES, .steps = 512},
    {"hit, all on one page", hit_same, SHARES_NOTHING, 1, .steps = 512},
    {"`pp_peek`, all on one page", peek_same, SHARES_NOTHING, 1, .steps = 512},
    {"`pp_pread`, all on one page", copy_same, SHARES_NOTHING, 1, .steps = 512},
    {"cached stream, all over the same pages", stream_same, SHARES_NOTHING, 256, .steps = 2048},
    {"miss", miss, SHARES_VICTIM, MISSING_PAGES, .steps = 1024},
};
/* clang-format on */

const size_t kind_count = sizeof all_kinds / sizeof *all_kinds;
