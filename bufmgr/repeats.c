/* repeats.c - the table of buffers that a backend holds more than once. */
#include "bufmgr/repeats.h"

#include "base/error.h"

#include <stdlib.h>

enum {
    FIRST_CAPACITY = 256
};

static int
resize(struct repeats *repeats, uint32_t capacity)
{
    struct repeats grown = {calloc(capacity, sizeof *grown.entries), capacity - 1, repeats->count};

    if (!grown.entries)
        return fail_os(ENOMEM, "cannot count pins");
    for (uint32_t at = 0; repeats->entries && at <= repeats->mask; at++)
        if (repeats->entries[at].key)
            *repeats_probe(&grown, repeats->entries[at].key) = repeats->entries[at];
    free(repeats->entries);
    *repeats = grown;
    return 0;
}

int
repeats_init(struct repeats *repeats)
{
    return resize(repeats, FIRST_CAPACITY);
}

void
repeats_free(struct repeats *repeats)
{
    free(repeats->entries);
    *repeats = (struct repeats){0};
}

int
repeats_make_room(struct repeats *repeats)
{
    return repeats->count > repeats->mask / 2 ? resize(repeats, 2 * (repeats->mask + 1)) : 0;
}

int
repeats_add(struct repeats *repeats, buffer_id buffer, struct repeat **entry)
{
    int status = repeats_make_room(repeats);

    if (status < 0)
        return status;
    *entry = repeats_probe(repeats, buffer + 1);
    (*entry)->key = buffer + 1;
    repeats->count++;
    return 0;
}

void
repeats_remove(struct repeats *repeats, struct repeat *entry)
{
    /* Later entries of the cluster move into the hole, unless that would put them before their home. */
    uint32_t hole = (uint32_t) (entry - repeats->entries);

    for (uint32_t at = (hole + 1) & repeats->mask; repeats->entries[at].key; at = (at + 1) & repeats->mask) {
        uint32_t home = repeats_home(repeats, repeats->entries[at].key);

        if (((at - home) & repeats->mask) >= ((at - hole) & repeats->mask)) {
            repeats->entries[hole] = repeats->entries[at];
            hole = at;
        }
    }
    repeats->entries[hole] = (struct repeat){0};
    repeats->count--;
}
