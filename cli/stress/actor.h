/* actor.h - one backend of the stress test, and the operations that it mixes. */
#ifndef CLI_STRESS_ACTOR_H
#define CLI_STRESS_ACTOR_H

#include "cli/stress/stress.h"

struct actor {
    struct board *board;
    struct seat *seat;
    pp_backend *backend;
    pp_file *files[STRESS_FILES];
    pp_file *journals[JOURNALS];
    unsigned open_flags; /* PP_NO_FD, PP_LOGGED */
    uint64_t random;
    int max_pins;  /* 2 to STRESS_MAX_PINS */
    char *scratch; /* two pages */
};

/* Results besides 0 and the library's negative errnos. */
enum {
    STRESS_SKIPPED = 1,  /* there was nothing to do */
    STRESS_WRONG = -1000 /* the seat's `problem` says what */
};

/* Returns STRESS_WRONG. */
int actor_fail(struct actor *actor, const char *format, ...) __attribute__((format(printf, 2, 3)));

uint64_t actor_below(struct actor *actor, uint64_t limit);
bool actor_one_in(struct actor *actor, uint64_t odds);
pp_block actor_known_pages(const struct actor *actor, int file);
pp_block actor_pick_block(struct actor *actor, int file);
struct place actor_pick_place(struct actor *actor);

/* Without a lock, take the lowest version first, then copy the bytes, then check them. */
uint64_t actor_lowest_version(const struct actor *actor, struct place place);
int actor_check_bytes(struct actor *actor, struct place place, const void *bytes, uint64_t lowest);
int actor_check_locked(struct actor *actor, struct place place, const pp_page *page);
/* Returns `status`, or else how the release went. */
int actor_release(pp_page *page, int status);

struct held {
    struct place place;
    pp_page page;
    struct account before;
};

/* Takes a page that is locked exclusively to its next version. */
int edit_account(const struct board *board, struct held *held, uint64_t amount);

int actor_await_latest(struct actor *actor);
/* For a new backend: marks from before a restart must tell the truth about it. */
int actor_check_old_marks(struct actor *actor);

/* Each releases all that it takes, unless the result is STRESS_WRONG. */
int stress_read(struct actor *actor);
int stress_peek(struct actor *actor);
int stress_pread(struct actor *actor);
int stress_stream(struct actor *actor);
int stress_prefetch(struct actor *actor);
int stress_transfer(struct actor *actor);
int stress_rollback(struct actor *actor);
int stress_extend(struct actor *actor);
int stress_flush(struct actor *actor);
int stress_sync(struct actor *actor);
int stress_evict(struct actor *actor);
int stress_pwrite(struct actor *actor);
int stress_truncate(struct actor *actor);
int stress_rename(struct actor *actor);
int stress_unlink(struct actor *actor);
int stress_visit(struct actor *actor);
int stress_transact(struct actor *actor);
int stress_transact_large(struct actor *actor);
int stress_mark(struct actor *actor);
int stress_await(struct actor *actor);

#endif
