/*
 * outside.h - notices what other programs do to a file that the pool knows.
 *
 * While a file is closed they may change it, and the next open must drop its pages. That shows in its length
 * and its ctime, so the pool keeps the last ctime that was its own doing.
 *
 * While it is open they must not, but a change of its length would do lasting harm: lengthening a file that
 * was cut puts zeros in place of the lost blocks, and one that was appended to is written over. So a worker
 * compares the length before it grows the file or writes a page, and refuses with -ESTALE.
 */
#ifndef STORAGE_OUTSIDE_H
#define STORAGE_OUTSIDE_H

#include "storage/measure.h"

/* The file is as the survey found it, and the pool has nothing older of it. */
void outside_trust(struct storage *self, file_id file, const struct file_survey *survey);
/* Has it changed since then, other than through the pool? */
bool outside_has_changed(const struct storage *self, file_id file, const struct file_survey *survey);
/* Makes that true until the next outside_trust(). */
void outside_remember_change(struct storage *self, file_id file);

/* Is that ctime later than any that the pool has caused? */
bool outside_is_newer(const struct storage *self, file_id file, uint64_t changed_ns);
/* The pool has just changed the file through `fd`, or has caused that ctime. */
void outside_note_own_change(struct storage *self, file_id file, int fd);
void outside_note_own_ctime(struct storage *self, file_id file, uint64_t changed_ns);
/*
 * Once its ctime has been asked for, the kernel must give a file a new one at the next write, which makes
 * that a quarter dearer. So all but the last of a series of writes put the note off, where the ctime comes
 * from our own clock. Meanwhile any up to the time of the latest of them counts as ours. If the worker
 * dies, that lasts until the file's next write, or until it is measured afresh.
 */
bool outside_may_put_off_notes(struct storage *self, file_id file);
void outside_put_off_note(struct storage *self, file_id file);
/* After a series, whose last page may not have been written after all. */
void outside_catch_up(struct storage *self, file_id file);

/* Between taking a file's write lock and measuring it again, the last measurement may be another pool's. */
void outside_note_lock(struct storage *self, file_id file, bool unmeasured);
bool outside_is_unmeasured(const struct storage *self, file_id file);

/* Under the file's claim. Checks its length, and notes that any length up to `bytes` may now be ours. */
int outside_begin_growth(struct storage *self, file_id file, uint64_t bytes);
/* The most that the pool can have made of its length, whatever became of that growth. */
uint64_t outside_longest_own_length(const struct storage *self, file_id file);
/* Its length is `disk_bytes` again. */
void outside_end_growth(struct storage *self, file_id file);
/* Does the segment behind `fd` still reach `end`? */
int outside_check_write(const struct storage *self, file_id file, int fd, uint64_t end);

#endif
