/* holders.c - where the holder bits lie, and searching them. */
#include "shmem/holders.h"

enum {
    LINE_WORDS = CACHE_LINE / sizeof(AO_t)
};

void
holders_layout(struct holders *holders, struct layout *layout, const struct member *member, uint64_t objects)
{
    /* An odd number of lines keeps one object's words out of one cache set, and ends with a spare one. */
    holders->stride = ((divide_up(objects, (uint64_t) OBJECTS_IN_WORD * LINE_WORDS) + 1) | 1) * LINE_WORDS;
    holders->backends = member->max_backends;
    holders->words = layout_region(layout, holders->backends * holders->stride, sizeof(AO_t));
}

bool
holders_any(const struct holders *holders, slot_set set, uint32_t object, unsigned kinds, uint32_t except)
{
    uint64_t places = slot_set_places(set);

    for (uint64_t blocks = slot_set_blocks(set); blocks; blocks &= blocks - 1) {
        for (uint64_t left = places; left; left &= left - 1) {
            uint32_t slot = (uint32_t) (__builtin_ctzll(blocks) * SLOT_SET_BLOCK + __builtin_ctzll(left));

            if (slot >= holders->backends)
                return false;
            if (slot != except && holders_include(holders, object, kinds, slot))
                return true;
        }
    }
    return false;
}
