/* calls.h - the rows that compare pinpool's calls on a file with the system calls that they stand in for. */
#ifndef BENCH_CONTESTANTS_CALLS_H
#define BENCH_CONTESTANTS_CALLS_H

#include "bench/trial/work.h"

/* All act on the trial's file. Each process has one `self`. */
struct file_calls {
    void (*open)(void *self);
    void (*close)(void *self);
    work_step_fn *read;
    void (*write)(void *self, const void *bytes, size_t length, uint64_t offset);
    void (*flush)(void *self); /* NULL if a write reaches the kernel by itself */
    void (*sync)(void *self);
};

/* One process's part in a job for which work_is_calls() holds. */
void calls_work(struct trial *trial, unsigned index, const struct file_calls *calls, void *self);

#endif
