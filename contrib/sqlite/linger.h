/*
 * linger.h - keeps a backend for a moment after a process's last connection to a database has closed.
 *
 * It is for programs that open a connection for each query. The backend has no file open, and a thread lets
 * go of it when it has not been wanted for a fifth of a second. Other programs never get that thread.
 */
#ifndef CONTRIB_SQLITE_LINGER_H
#define CONTRIB_SQLITE_LINGER_H

#include "contrib/sqlite/attachment.h"

/* Takes the handles, and zeroes them, if this database was closed a moment ago too. */
void linger_offer(const char *path, struct handles *handles);
/* Gives only a backend, whose pool may have stopped since. False if there is none. */
bool linger_take(const char *path, struct handles *handles);

#endif
