/* read.c - the stress test's ways to read. */
#include "cli/stress/actor.h"

#include <errno.h>
#include <string.h>

enum {
    MAX_STREAM_PAGES = 96
};

int
stress_read(struct actor *actor)
{
    struct place place = actor_pick_place(actor);
    unsigned lock = actor_one_in(actor, 8) ? PP_SHARED | PP_NOWAIT : PP_SHARED;
    pp_page page;

    if (actor_one_in(actor, 64))
        lock = PP_CLEANUP;

    int status = pp_pin(actor->files[place.file], place.block, lock, &page);

    if ((status == -EAGAIN && (lock & PP_NOWAIT)) || (status == -EDEADLK && lock == PP_CLEANUP))
        return 0;
    return status != 0 ? status : actor_release(&page, actor_check_locked(actor, place, &page));
}

int
stress_peek(struct actor *actor)
{
    struct place place = actor_pick_place(actor);
    uint64_t lowest = actor_lowest_version(actor, place);
    pp_view view;
    int status = pp_peek(actor->files[place.file], place.block, &view);

    if (status != 0)
        return status;
    memcpy(actor->scratch, view.data, actor->board->settings.page_size);
    return pp_view_valid(&view) ? actor_check_bytes(actor, place, actor->scratch, lowest) : 0;
}

int
stress_pread(struct actor *actor)
{
    size_t page_bytes = actor->board->settings.page_size;
    pp_block block = actor_pick_block(actor, 0);
    struct place places[2] = {{0, block ? block - 1 : 0}, {0, block ? block : 1}};
    uint64_t lowest[2] = {actor_lowest_version(actor, places[0]), actor_lowest_version(actor, places[1])};
    ssize_t copied = pp_pread(actor->files[0], actor->scratch, 2 * page_bytes, places[0].block * page_bytes);

    if (copied < 0)
        return (int) copied;
    if ((size_t) copied != 2 * page_bytes)
        return actor_fail(actor, "pp_pread gave %zd bytes of %zu", copied, 2 * page_bytes);

    int status = actor_check_bytes(actor, places[0], actor->scratch, lowest[0]);

    return status != 0 ? status : actor_check_bytes(actor, places[1], actor->scratch + page_bytes, lowest[1]);
}

int
stress_prefetch(struct actor *actor)
{
    struct place place = actor_pick_place(actor);
    pp_block left = actor_known_pages(actor, place.file) - place.block;

    return pp_prefetch(actor->files[place.file], place.block,
                       1 + (uint32_t) actor_below(actor, left < 16 ? left : 16));
}

struct route {
    int file;
    pp_block blocks[MAX_STREAM_PAGES];
    size_t length;
    size_t asked;
};

/* Runs of neighbours, with jumps and repeats between them unless it is to be a range. */
static void
route_plan(struct actor *actor, struct route *route, bool is_range)
{
    struct place start = actor_pick_place(actor);
    pp_block end = actor_known_pages(actor, start.file);
    pp_block block = start.block;
    size_t length = 1 + actor_below(actor, MAX_STREAM_PAGES);

    *route = (struct route){.file = start.file};
    while (route->length < length && block < end) {
        route->blocks[route->length++] = block;
        if (is_range || !actor_one_in(actor, 6))
            block++;
        else if (!actor_one_in(actor, 4))
            block = actor_pick_block(actor, start.file);
    }
}

static pp_block
route_next(void *arg, void *extra)
{
    struct route *route = arg;

    if (route->asked == route->length)
        return PP_END;
    memcpy(extra, &route->asked, sizeof route->asked);
    return route->blocks[route->asked++];
}

static int
follow_route(struct actor *actor, pp_stream *stream, const struct route *route, size_t steps, bool has_extra)
{
    for (size_t step = 0; step < steps; step++) {
        pp_page page;
        void *extra;
        int status = pp_stream_next(stream, &page, &extra);

        if (status < 0)
            return status;
        if ((status == 0) != (step == route->length))
            return actor_fail(actor, "a stream of %zu pages gave %d at step %zu", route->length, status,
                              step);
        if (status == 0)
            break;
        if (has_extra && memcmp(extra, &step, sizeof step) != 0)
            return actor_fail(actor, "a stream gave another block's data at step %zu", step);
        status = actor_release(
            &page, actor_check_locked(actor, (struct place){route->file, route->blocks[step]}, &page));
        if (status != 0)
            return status;
    }
    return 0;
}

int
stress_stream(struct actor *actor)
{
    bool is_range = actor_one_in(actor, 2);
    unsigned flags =
        (actor_one_in(actor, 8) ? PP_EXCLUSIVE : PP_SHARED) | (actor_one_in(actor, 4) ? PP_BULK : 0);
    struct route route;
    pp_stream *stream;

    route_plan(actor, &route, is_range);

    pp_file *file = actor->files[route.file];
    int status = is_range ? pp_stream_range(file, route.blocks[0], route.length, flags, &stream)
                          : pp_stream_open(file, route_next, &route, sizeof route.asked, flags, &stream);

    if (status != 0)
        return status;
    if (actor_one_in(actor, 8)) {
        status = follow_route(actor, stream, &route, actor_below(actor, route.length), !is_range);
        route.asked = 0;
        if (status == 0)
            status = pp_stream_reset(stream);
    }

    /* Some are closed early. The rest go one step further than their last page, to see the end. */
    size_t steps = actor_one_in(actor, 8) ? actor_below(actor, route.length) : route.length + 1;

    if (status == 0)
        status = follow_route(actor, stream, &route, steps, !is_range);

    int closed = pp_stream_close(stream);

    return status != 0 ? status : closed;
}
