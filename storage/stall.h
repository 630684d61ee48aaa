/*
 * stall.h - which workers are stuck, and on what, so that one slow file delays no other.
 *
 * Nothing can take a worker out of a system call that hangs. So each shows its task, and the launcher marks
 * one that has stayed on the same task for a while. The others then keep away from what would only get them
 * stuck too, and if a queue has nobody left to serve it, the launcher starts a deputy (proc/deputies.h).
 *
 * All of this is advice. A stale or torn look at it costs time, and never correctness.
 */
#ifndef STORAGE_STALL_H
#define STORAGE_STALL_H

#include "storage/storage.h"

struct task {
    uint32_t op;
    uint64_t subject; /* a file, or the hash of a path */
    uint64_t place;   /* the same for tasks that are likely to hang together, as on one disk */
};

/* One for each worker. The launcher resets it when that ends. */
struct shown_task {
    alignas(CACHE_LINE) AO_t beat; /* the worker's: moves with each task, and is odd during one */
    AO_t op, subject, place;       /* the worker's */
    AO_t stuck_at;                 /* the launcher's: it is stuck for as long as its beat is this */
};

struct task task_on_file(const struct storage *self, uint32_t op, file_id file);
struct task task_on_path(uint32_t op, const char *path);

/* For a worker. The first task after a quiet time costs a signal, which has the launcher start watching. */
void stall_begin(struct storage *self, struct task task);
void stall_end(struct storage *self);
/* The present task, if there is one, has come to another file. */
void stall_turn_to(struct storage *self, file_id file);
/* For whoever reclaims a worker. */
void stall_reclaim(struct storage *self, uint32_t slot);

/* For anyone. While no worker is stuck, each costs one load. */

/* Is another worker stuck on the same task, or are too many stuck in the same place? */
bool stall_holds_up(const struct storage *self, struct task task);
/* Is another worker stuck on anything to do with the file, or are too many on its disk? */
bool stall_has_file(const struct storage *self, file_id file);
/* Is another worker stuck in that operation, on anything? */
bool stall_has_op(const struct storage *self, uint32_t op);
/* Is another worker stuck on that file's disk? */
bool stall_has_disk_of(const struct storage *self, file_id file);

static inline bool
stall_any(const struct storage *self)
{
    return word_load(&self->table->stuck_workers) > 0;
}

static inline struct shown_task *
stall_task_of(const struct storage *self, uint32_t slot)
{
    return &self->tasks[slot - self->member->max_backends];
}

static inline bool
stall_is_stuck(const struct shown_task *shown)
{
    AO_t beat = word_load(&shown->beat);

    return (beat & 1) && word_load(&shown->stuck_at) == beat;
}

#endif
