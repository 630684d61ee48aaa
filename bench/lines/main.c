/*
 * main.c - counts, for each kind of operation, the lines of the segment that it writes and that another
 * backend has touched since it last wrote them. With a processor for each backend, those are the lines that
 * would travel. Usage: lines DIR. Prints a table, and exits with 1 if a kind shares more than it is allowed.
 */
#include "bench/lines/kinds.h"
#include "bench/lines/tracer.h"
#include "proc/backend.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#define RARELY 0.05
#define ONCE_A_STRETCH 0.2

static struct player players[TRACED_BACKENDS];
static unsigned attached;

static void
attach(const char *dir, unsigned count)
{
    for (; attached < count; attached++)
        require(pp_attach(dir, &players[attached].backend));
    word_store(&players->backend->pool.member.roster->processors, TRACED_BACKENDS);
}

/* ---- Playing ---- */

static void
open_files(const struct kind *kind)
{
    for (unsigned i = 0; i < attached; i++) {
        struct player *player = &players[i];
        char name[32];

        *player = (struct player){player->backend, .index = i, .random = i * UINT64_C(0x9e3779b97f4a7c15)};
        (void) snprintf(name, sizeof name, "%td-%u", kind - all_kinds, kind->file_pages ? 0 : i);
        require(pp_open(player->backend, name, PP_CREATE | kind->open_flags, &player->file));
    }
    require(pp_truncate(players->file, (uint64_t) kind->file_pages * PAGE_BYTES));
}

/* The next kind finds the pool empty. */
static void
close_files(void)
{
    for (unsigned i = 0; i < attached; i++)
        require(pp_stream_close(players[i].stream));
    for (unsigned i = 0; i < attached; i++) {
        require(pp_truncate(players[i].file, 0));
        require(pp_close(players[i].file));
    }
}

static void
play(const struct kind *kind)
{
    for (uint32_t step = 0; step < kind->steps; step++) {
        if (kind->cleans && step % OWN_PAGES == 0)
            require(pp_flush(players->file));
        for (unsigned i = 0; i < attached; i++) {
            tracer_enter(i, &players[i].backend->pool.segment);
            kind->step(&players[i]);
            tracer_leave();
            players[i].steps++;
        }
    }
}

/* ---- Counting ---- */

struct region {
    const char *name; /* and of any after it that have none */
    const void *start;
    bool is_victims; /* it has a part for each bucket or buffer */
    double shared;
};

static struct region *
region_of(struct region *regions, const char *address)
{
    struct region *nearest = regions;

    for (struct region *region = regions; region->name; region++)
        if ((uintptr_t) region->start <= (uintptr_t) address &&
            (uintptr_t) region->start > (uintptr_t) nearest->start)
            nearest = region;
    return nearest;
}

static bool
report(const struct kind *kind, const struct trace *trace)
{
    const struct pool *pool = &players->backend->pool;
    const struct bufmgr *bufmgr = &pool->bufmgr;
    struct region regions[] = {
        {"slots", .start = pool->segment.base},
        {"wait keys", .start = pool->member.waits},
        {"file table", .start = pool->storage.table},
        {"I/O handles", .start = pool->aio.handles},
        {"log", .start = pool->wal.state},
        {"hands", .start = bufmgr->clock},
        {"quotas", .start = bufmgr->quotas},
        {"footprints", .start = bufmgr->footprints},
        {"dirty map", .start = bufmgr->dirty_maps},
        {"edit logs", .start = bufmgr->edit_logs},
        {"buckets", bufmgr->table.buckets, .is_victims = true},
        {"descriptors", bufmgr->table.descriptors, .is_victims = true},
        {"holder bits", bufmgr->holders.words, .is_victims = true},
        {"pages", bufmgr->pages, .is_victims = true},
        {"rings", .start = pool->segment.base + pool->segment.bytes},
        {0},
    };
    double each = 1.0 / trace->operations;
    double touched = 0, written = 0, shared = 0, counted = 0;
    const char *separator = "";

    for (uint64_t index = 0; index < trace->line_count; index++) {
        const struct line *line = &trace->lines[index];

        touched += line->touches * each;
        written += line->writes * each;
        if (line->shared_writes > 0) {
            struct region *region = region_of(regions, pool->segment.base + index * CACHE_LINE);

            region->shared += line->shared_writes * each;
            shared += line->shared_writes * each;
            counted +=
                kind->allowance == SHARES_VICTIM && region->is_victims ? 0 : line->shared_writes * each;
        }
    }
    printf("| %s | %.1f | %.1f | %.*f | ", kind->title, touched, written, shared > 0 ? 3 : 0, shared);
    for (const struct region *region = regions; region->name; region++) {
        if (region->shared >= 0.0005) {
            printf("%s%s %.3f", separator, region->name, region->shared);
            separator = ", ";
        }
    }
    printf("%s|\n", *separator ? " " : "");
    if (kind->allowance == SHARES_NOTHING)
        return counted == 0;
    return counted < (kind->allowance == SHARES_VICTIM ? ONCE_A_STRETCH : RARELY);
}

static int
count_all(pp_backend *forked, int index, void *dir)
{
    int failures = 0;

    (void) index;
    require(pp_detach(forked));
    printf("| operation | lines touched | written | written and shared | which |\n|---|---|---|---|---|\n");
    for (const struct kind *kind = all_kinds; kind < all_kinds + kind_count; kind++) {
        struct trace trace;

        attach(dir, kind->is_alone ? 1 : TRACED_BACKENDS);
        open_files(kind);
        tracer_begin(&trace, &players->backend->pool.segment);
        play(kind);
        tracer_count_afresh();
        play(kind);
        if (!report(kind, &trace)) {
            warnx("%s: shares more than it may", kind->title);
            failures++;
        }
        free(trace.lines);
        close_files();
    }
    return failures;
}

/* With so long a delay, the log is written when the rings fill, as it is at full load on any machine. */
int
main(int argc, char **argv)
{
    const char *settings[] = {"shared_buffers=128MB", "wal_delay=1min", NULL};

    if (argc != 2)
        errx(2, "usage: lines DIR");
    return require(pp_run(argv[1], settings, 1, count_all, argv[1])) > 0;
}
