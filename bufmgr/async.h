/*
 * async.h - calls with PP_ASYNC, and what a backend remembers from one try of such a call to the next.
 *
 * Such a call runs the code of any other, with `member->listens` set. Each place that would wait then listens
 * instead (shmem/bell.h) and gives -EINPROGRESS, which unwinds like any error. So the call holds nothing
 * afterwards, and the program may give it up without a word.
 *
 * A *round* lasts from one pp_event_clear to the next. What no call has asked about for a whole round was
 * given up, and is forgotten.
 */
#ifndef BUFMGR_ASYNC_H
#define BUFMGR_ASYNC_H

#include "base/event_descriptor.h"
#include "bufmgr/open_file.h"

enum {
    ASYNC_NET_MS = 20,
    ASYNC_ERRANDS = 8
};

/* A read of one page. A failure leaves no trace in the buffer, so without this it would be tried for ever. */
struct async_read {
    page_tag tag;
    aio_ref io; /* 0 once it is known to have failed */
    uint64_t started_ns;
    uint64_t round;
    bool is_final; /* it was not in a ring, whose failure may only mean that a worker has died */
    int result;
    uint32_t bytes;
};

/* The writing of one file's dirty victims. */
struct async_errand {
    file_id file;
    aio_ref io; /* 0 once it has ended */
    int failure;
    uint64_t round;
};

struct async {
    struct event_descriptor descriptor;
    uint64_t round;
    uint64_t net_at;          /* when this round's net runs out, or NO_DEADLINE */
    uint64_t congested_until; /* a miss had to wait for a handle or a buffer, so the next would too */
    uint64_t lost_at;         /* when such a call lost a deadlock, until the retry has given way */
    uint64_t first_look_at;   /* whether the winner has gone ahead */
    aio_ref call;             /* to a worker, until its outcome has been taken; or 0 */
    uint64_t call_round;
    struct async_errand errands[ASYNC_ERRANDS];
    uint32_t read_count;
    struct async_read reads[];
};

/* Makes `self->async`, unless it is there. */
int async_join(struct bufmgr *self);
void async_leave(struct bufmgr *self);

/* These two go around each such call, whatever the first returns. `flags` are the call's. */
int async_begin(struct bufmgr *self, unsigned flags);
int async_end(struct bufmgr *self, int status);
/* Begins the next round. */
int async_clear(struct bufmgr *self);

/* Before a pin: -EINPROGRESS if the page is on its way, or if it must wait its turn to be read. */
int async_admit(struct pp_file *file, pp_block block);
/* The last read of that page, if it failed. It is forgotten as it is returned. */
bool async_take_failed_read(struct bufmgr *self, page_tag tag, struct async_read *failed);
void async_note_read(struct bufmgr *self, page_tag tag, aio_ref io, bool is_final);

/* The file's errand, or a place for one. If all places are taken, another file's. */
struct async_errand *async_errand_for(struct bufmgr *self, file_id file);
/* call_pursue(), for the one call that a backend can have under way. */
int async_pursue_call(struct bufmgr *self, const struct request *request);
/* Has this round's other misses wait too, rather than each search the pool in vain. */
void async_note_congestion(struct bufmgr *self);

#endif
