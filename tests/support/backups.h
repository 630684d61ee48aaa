/* backups.h - a pool to back up. It is in "data", the working directory, so that backups can lie beside it.
 */
#ifndef TESTS_SUPPORT_BACKUPS_H
#define TESTS_SUPPORT_BACKUPS_H

#include "tests/support/command.h"
#include "tests/support/crashing.h"

/* Attaches `backend`. `setting` may be NULL. */
void source_start(const char *setting);
/* At once, if it still runs. */
void source_stop(void);
/* With that many of the letter. */
pp_file *make_logged(const char *path, unsigned flags, size_t length, char letter);

#endif
