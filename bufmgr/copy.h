/*
 * copy.h - reads and writes of any byte range, page by page.
 *
 * Outside a transaction each page is locked, copied, committed and released in turn. Inside one the locks are
 * kept, with that of the file's end if the range reaches past it, and nothing is committed.
 */
#ifndef BUFMGR_COPY_H
#define BUFMGR_COPY_H

#include "bufmgr/open_file.h"

ssize_t copy_out(struct pp_file *file, char *to, size_t length, uint64_t offset);
int copy_in(struct pp_file *file, const char *from, size_t length, uint64_t offset);
/* Outside a transaction it is one. */
int copy_to_end(struct pp_file *file, const char *from, size_t length, uint64_t *offset);

#endif
