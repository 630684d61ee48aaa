/* refusal.h - tells the application why a database could not be opened in the pool. */
#ifndef CONTRIB_SQLITE_REFUSAL_H
#define CONTRIB_SQLITE_REFUSAL_H

#include "contrib/sqlite/attachment.h"

/* Makes a database file that holds nothing the stand-in. The cause may lie within it. */
void refusal_open(sqlite3_file *file, const char *cause);

/* An automatic extension: fails the opening of a connection whose database was refused. */
int refusal_report(sqlite3 *connection, char **message, const sqlite3_api_routines *api);

#endif
