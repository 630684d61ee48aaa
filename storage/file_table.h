/*
 * file_table.h - filling and emptying the entries of the file table, and finding them.
 *
 * An entry is filled or emptied only by a call that has claimed both it and its file's identity (see
 * worker/names.h), so several workers can be at it with no lock. Nothing here costs a pass over the table.
 */
#ifndef STORAGE_FILE_TABLE_H
#define STORAGE_FILE_TABLE_H

#include "storage/measure.h"

file_id file_table_find(const struct storage *self, const struct file_identity *identity);

/* The first entry from `first` on that may be free, or NO_FILE. */
file_id file_table_next_vacant(const struct storage *self, file_id first);
/* Under the entry's claim: is it really? */
bool file_table_confirm_vacant(struct storage *self, file_id file);
/* The first entry from `first` on that is in use and closed, or NO_FILE. A death may make it pass over one.
 */
file_id file_table_next_closed(struct storage *self, file_id first);

void file_table_enter(struct storage *self, file_id file, const char *path, unsigned format,
                      const struct file_survey *survey);
void file_table_retire(struct storage *self, file_id file);
/* Under the claim, with no clean page cached: believes the disk again. */
void file_table_adopt_survey(struct storage *self, file_id file, const struct file_survey *survey);

/* A file is looked for under both names, so it can be found on either side of a rename. */
void file_table_offer_name(struct storage *self, file_id file, const char *path);
void file_table_adopt_name(struct storage *self, file_id file, const char *path);

/* Makes it the last to be chosen for reuse. */
void file_table_note_use(struct storage *self, file_id file);

#endif
