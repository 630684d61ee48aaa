/* background_writer.h - keeps clean buffers ahead of the clock hand, so that backends need not wait for
 * writes. */
#ifndef WORKER_BACKGROUND_WRITER_H
#define WORKER_BACKGROUND_WRITER_H

#include "bufmgr/vacate.h"

struct background_writer {
    uint64_t cleaned_to;  /* a tick of the clock */
    uint64_t quiet_until; /* after a failure */
    bool found_any;       /* since it was last woken */
    struct vacate_pass vacating;
};

/* It is wanted only once a backend has met a dirty victim, and for as long as it then finds more. */
bool background_writer_is_wanted(const struct bufmgr *self);
void background_writer_round(struct bufmgr *self, struct background_writer *writer);

#endif
