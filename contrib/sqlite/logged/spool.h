/* spool.h - private bytes that last for one transaction: the first few MB in memory, the rest in a temporary
 * file. */
#ifndef CONTRIB_SQLITE_LOGGED_SPOOL_H
#define CONTRIB_SQLITE_LOGGED_SPOOL_H

#include <sqlite3ext.h>
#include <stddef.h>
#include <stdint.h>

struct spool {
    sqlite3_vfs *vfs; /* makes the file, where SQLite keeps its other temporary files */
    char *memory;
    size_t capacity;
    sqlite3_file *file;
};

/* These return 0 or a negative errno. Only what was written may be read. */
int spool_write(struct spool *self, const void *from, size_t length, uint64_t offset);
int spool_read(const struct spool *self, void *to, size_t length, uint64_t offset);
/* Forgets the bytes, but keeps a little memory for the next transaction. */
void spool_clear(struct spool *self);
void spool_free(struct spool *self);

/* SQLite's code for an errno: `otherwise`, unless it has a more telling one. */
int result_of_status(int status, int otherwise);

#endif
