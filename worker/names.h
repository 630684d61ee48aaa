/*
 * names.h - keeps opens, renames and unlinks of one file apart, while those of different files overlap.
 *
 * One file worker runs these calls in turn, but if it gets stuck in one, deputies run the others. So each
 * call claims keys (aio/claim.h): for its names before it looks them up, and for the identity of each file
 * that it finds before it looks that up in the table. Without them, an open could enter a file under a name
 * that a rename is just taking away, and its pages could then never be written.
 *
 * Each function gives -EAGAIN, as in aio/execute.h, if another call is in the way. `which` is an index into
 * the call's paths.
 */
#ifndef WORKER_NAMES_H
#define WORKER_NAMES_H

#include "bufmgr/bufmgr.h"

/* With `segmented`, the names of all its later segments too. */
int names_claim(struct bufmgr *self, struct call *call, unsigned which, bool segmented);
/*
 * Looks the claimed name up, and claims the file that it leads to. If it is a symbolic link that leads to
 * none, the name at its end is claimed instead, with -ENOENT.
 */
int names_examine(struct bufmgr *self, struct call *call, unsigned which, struct file_facts *facts);
/* For a file that the name has turned out to lead to since then. */
int names_claim_identity(struct bufmgr *self, struct call *call, unsigned which,
                         const struct file_identity *identity);
/* Claims the file of an entry that is in use, in exchange for the last one that was claimed so. */
int names_claim_entry(struct bufmgr *self, struct call *call, file_id file);

/* After a rename or an unlink, before its call ends. */
void names_note_change(struct bufmgr *self);

#endif
