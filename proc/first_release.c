/* first_release.c - describes a pool of release 1.0, from its shared memory. */
#include "proc/first_release.h"

#include "base/clock.h"
#include "proc/protocol.h"
#include "shmem/lifeline.h"
#include "shmem/segment.h"

#include <stdalign.h>
#include <string.h>

/* How that release's segment begins. This is a stored format: it must not follow today's structs. */
struct first_segment {
    uint64_t fingerprint, started_ns;
    uint32_t page_size, shared_buffers, max_backends, max_files, io_method, io_workers, io_direct;
    uint32_t other_settings[10];
    bool huge_pages;
    char overrides[4096]; /* strings, ended by an empty one */
    alignas(64) char checkpoint_board[1560];
    alignas(64) struct lifeline succession;
    alignas(64) struct lifeline gate;
    uint64_t slots_used, backends;
};

static void
describe(const struct first_segment *pool, uint64_t bytes, struct fields *fields)
{
    static const char *const io_methods[] = {"auto", "sync", "worker", "io_uring"};

    fields->bytes = 0;
    fields_add(fields, "release", FIRST_RELEASE);
    fields_add(fields, "state", "%s", lifeline_held(&pool->gate) ? "running" : "stopping");
    fields_add_number(fields, "uptime_ms", (clock_now() - pool->started_ns) / NS_PER_MS);
    fields_add_number(fields, "backends", pool->backends);
    fields_add_number(fields, "max_backends", pool->max_backends);
    fields_add_number(fields, "buffers", pool->shared_buffers);
    fields_add_number(fields, "page_size", pool->page_size);
    fields_add_number(fields, "shared_memory_bytes", bytes);
    fields_add_number(fields, "huge_pages", pool->huge_pages);
    fields_add(fields, "io_method", "%s", io_methods[pool->io_method % 4]);
    fields_add_number(fields, "io_direct", pool->io_direct);
    for (const char *option = pool->overrides; *option; option += strlen(option) + 1)
        fields_add(fields, "setting", "%s", option);
}

int
first_release_describe(const char *dir, struct fields *fields)
{
    struct conversation conversation;
    struct segment segment = {0};
    int status =
        protocol_ask(&conversation, dir, &(struct question){ORDER_INSPECT, .as_first_release = true});

    if (status == 0 && (status = segment_map(&segment, conversation.fds[0], false)) == 0)
        describe((const struct first_segment *) segment.base, segment.bytes, fields);
    segment_unmap(&segment);
    protocol_hang_up(&conversation);
    return status;
}
