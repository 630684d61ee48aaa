/*
 * step.h - takes a follower's cached pages and sizes from one moment to the next, all at once.
 *
 * A step is an operation in the follower's first handle, so its claims outlive a death and end together.
 *
 *   1. Claim the pool against transactions, and the files against pins. If a reader is in the way, give up
 *      within a millisecond, so that nobody else is kept waiting for it.
 *   2. Unsettle the pages that change, which ends their views, and stage the sizes and the moment.
 *   3. Raise the count of steps. That one store makes the step.
 *   4. Adopt the sizes, and patch and settle each page.
 *
 * If the follower dies, any worker completes the handle, and needs nothing from the store for it. Before 3 it
 * settles the pages again. After 3 it adopts the sizes, and leaves the unsettled pages to be read anew.
 *
 * Reads in flight need no care: only the follower completes them, with the bytes of the moment that it then
 * shows.
 */
#ifndef BUFMGR_STEP_H
#define BUFMGR_STEP_H

#include "bufmgr/follow.h"

#define STEP_FILE_GONE UINT64_MAX

struct step_file {
    file_id file;
    uint64_t bytes;  /* or STEP_FILE_GONE */
    bool needs_scan; /* `tags` may lack pages that change. Those past a new end are among them. */
};

struct step {
    const struct moment *moment;
    const struct step_file *files; /* all in the table that change in any way, sorted */
    size_t file_count;
    const page_tag *tags; /* pages that change, cached or not. They may repeat. */
    size_t tag_count;

    void *arg;
    /* Asked of each cached page of a file that needs a scan. */
    bool (*changes)(void *arg, page_tag tag);
    /* Turns the last moment's bytes into this one's. False, and it is left to be read anew. */
    bool (*patch)(void *arg, page_tag tag, char *page);
};

/* What the follower remembers from one try to the next. All zeros at first. */
struct step_tries {
    struct step_page *pages;
    size_t count, capacity;
    uint64_t blocked_since, insist_at;
};

/* Would a try be worth its cost, to us and to the readers? If not, it has them give way. */
bool step_is_worth_trying(struct bufmgr *self, struct step_tries *tries);
/* -EAGAIN, with no message, if a reader is in the way. After any error nothing has changed. */
int step_try(struct bufmgr *self, struct step_tries *tries, const struct step *step);
/* No step is wanted any more. */
void step_withdraw(struct bufmgr *self, struct step_tries *tries);

/* For the table of operations. */
void step_complete(void *context, uint32_t handle, int result);

#endif
