/*
 * lineage.h - commits that say which commit they follow, so that any state can be judged.
 *
 * Each is entered in shared memory before it is made, with its parent, and its number goes into "data". With
 * crashes and rival writers they form a tree. A state is a prefix of one writer's commits if all of its
 * bytes, sizes and names are what the path from the root to the commit that it names would leave.
 *
 *     data            scribbled on by each commit, in several places
 *     tail.0, tail.1  one file, to which each appends. Some then cut it, or rename it.
 *     extra           some put a new file in its place, whose contents were never in the log
 */
#ifndef TESTS_REMOTE_LIVE_LINEAGE_H
#define TESTS_REMOTE_LIVE_LINEAGE_H

#include "tests/remote/live/following.h"

typedef uint64_t commit_id; /* 0 is the root */

/* Before any fork. Puts the root's files in the first writer's directory. */
void lineage_begin(const char *dir);
/* Has that directory's pool log them. */
void lineage_log_files(pp_backend *writer);

/* Makes one commit, and what comes after it. The pool runs in `dir`. */
int lineage_commit(pp_backend *writer, const char *dir, commit_id *made);

/* Each reads a whole state, fails the test unless it is a prefix, and tells which. */
int lineage_judge_pool(pp_backend *backend, commit_id *found);
commit_id lineage_judge_files(const char *dir);

commit_id lineage_count(void);
/* The writer's, taken after that commit; 0 if it never got that far. */
uint64_t lineage_mark(commit_id commit);
bool lineage_includes(commit_id state, commit_id commit);

/* The last commit that is known to be in the bucket. */
commit_id lineage_published(void);
/* So is this one. Fails the test unless all such lie on one path. */
void lineage_note_published(commit_id commit);

#endif
