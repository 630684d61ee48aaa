/* segment.h - makes and maps the shared memory. It has no name, so it ends with its last user. */
#ifndef SHMEM_SEGMENT_H
#define SHMEM_SEGMENT_H

#include "shmem/settings.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

struct segment {
    char *base;
    uint64_t bytes;
    bool huge_pages;
};

/*
 * Returns a descriptor of zeroed memory, mapped and fully backed, so that no access can raise SIGBUS.
 * Replaces shared_memory_type=auto by its choice.
 */
int segment_create(struct segment *segment, uint64_t bytes, struct settings *settings);
int segment_map(struct segment *segment, int fd, bool writable);
void segment_unmap(struct segment *segment);

#endif
