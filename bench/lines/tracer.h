/*
 * tracer.h - notes which cache lines of the segment each backend reads and writes.
 *
 * The library is compiled as for ThreadSanitizer, so that it calls a function at each access to memory, and
 * tracer.c stands in for that runtime. One thread plays all the backends in turn. What the kernel copies into
 * a page is not seen.
 */
#ifndef BENCH_LINES_TRACER_H
#define BENCH_LINES_TRACER_H

#include "shmem/segment.h"

enum {
    TRACED_BACKENDS = 64
};

struct line {
    uint64_t users; /* a bit for the backend that wrote it last, and for each that has touched it since */
    /* These count operations. */
    uint32_t touches, writes;
    uint32_t shared_writes; /* that had to take it from another backend */
    uint32_t last_touch, last_write;
};

struct trace {
    struct line *lines; /* the segment's, and then its annex's */
    uint64_t line_count;
    uint32_t operations;
};

void tracer_begin(struct trace *new_trace, const struct segment *segment);
/* Zeroes the counts, and remembers who has each line. */
void tracer_count_afresh(void);
/* What follows is one operation, by the backend that has the segment mapped there. */
void tracer_enter(unsigned backend, const struct segment *segment);
void tracer_leave(void);

#endif
