/* segment.h - makes and maps the shared memory. It has no name, so it ends with its last user. */
#ifndef SHMEM_SEGMENT_H
#define SHMEM_SEGMENT_H

#include "shmem/backing.h"

struct segment {
    char *base;
    uint64_t bytes;
    bool huge_pages;
    /* A part past its end, for what most pools never use. It has memory only where that has been asked for.
     */
    char *annex;
    uint64_t annex_offset, annex_bytes;
};

struct segment_size {
    uint64_t bytes;       /* of memory */
    uint64_t least_bytes; /* with the fewest shared_buffers: for the advice in a refusal */
};

/*
 * Returns a descriptor of zeroed memory for that layout, mapped, and backed for shared_buffers (backing.h).
 * Replaces shared_memory_type=auto by its choice.
 */
int segment_create(struct segment *segment, struct layout layout, struct segment_size size,
                   struct settings *settings);
/* The mapping stays out of core dumps: it is large, and holds every other backend's data. */
int segment_map(struct segment *segment, int fd, bool writable);
/*
 * Takes the segment out of this process's resident size, by which the OOM killer chooses. No byte changes,
 * and what is touched afterwards counts again.
 */
void segment_disown(const struct segment *segment);
/* The caller has set `annex_offset`. */
int segment_map_annex(struct segment *segment, int fd, uint64_t bytes);
int segment_back_annex(const struct segment *segment, int fd, uint64_t offset, uint64_t bytes);
void segment_unmap(struct segment *segment);

/* A new, empty file in /dev/shm, which can be opened a second time for reading. Returns -1 and errno. */
int segment_open_nameless(int *second);

#endif
