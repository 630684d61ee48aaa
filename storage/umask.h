/* umask.h - the calling thread's umask, for the worker that makes a file in its stead. */
#ifndef STORAGE_UMASK_H
#define STORAGE_UMASK_H

#include <sys/types.h>

mode_t umask_of_caller(void);

#endif
