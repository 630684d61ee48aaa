/*
 * survey.h - recovery's first pass. It reads the whole log, changes nothing, and learns where that ends, what
 * each number stands for there, and which operations were left half done.
 */
#ifndef WAL_SURVEY_H
#define WAL_SURVEY_H

#include "storage/storage.h"
#include "wal/replay.h"

struct surveyed_file {
    struct replay_file replay; /* as it was when it was bound, but under its last name */
    uint64_t bound_at;         /* a count of records. Those before it are of another file, or are on disk. */
    bool is_being_cut;
    uint64_t cut_to;
};

struct surveyed_intent {
    enum wal_kind kind;
    struct wal_names names;
};

struct wal_survey {
    struct surveyed_file *files[MOST_FILES];                       /* by number; NULL if it is not bound */
    struct surveyed_intent *intents[MAX_BACKENDS + MAX_OWN_SLOTS]; /* by caller; those with no outcome */
    uint32_t numbers_used;                                         /* none from this on has been bound */
    uint64_t records, commits;
};

/* The checkpoint's bindings come first, and then each frame's records. */
int survey_records(struct wal_survey *self, struct wal_records records);
void survey_unbind(struct wal_survey *self, uint32_t number);
void survey_free(struct wal_survey *self);

#endif
