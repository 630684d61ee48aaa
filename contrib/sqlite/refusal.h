/* refusal.h - tells the application why a database could not be opened in the pool. */
#ifndef CONTRIB_SQLITE_REFUSAL_H
#define CONTRIB_SQLITE_REFUSAL_H

#include "contrib/sqlite/database.h"

/* For a database that holds nothing but its cache.attachment.message. */
extern const sqlite3_io_methods refusal_methods;

/* An automatic extension: fails the opening of a connection whose database was refused. */
int refusal_report(sqlite3 *connection, char **message, const sqlite3_api_routines *api);

#endif
