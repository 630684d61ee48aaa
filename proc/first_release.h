/* first_release.h - describes a pool of release 1.0, whose launcher cannot do that itself. */
#ifndef PROC_FIRST_RELEASE_H
#define PROC_FIRST_RELEASE_H

#include "base/fields.h"

int first_release_describe(const char *dir, struct fields *fields);

#endif
