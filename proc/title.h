/* title.h - a worker's name in `ps` and `top`. */
#ifndef PROC_TITLE_H
#define PROC_TITLE_H

#include "shmem/member.h"

/* Writes over the process's arguments and environment: no pointer into either is good afterwards. */
void title_set(enum role role, const char *dir);

#endif
