/* pool_settings.h - a trial's pinpool settings: those that its job names, then the user's. */
#ifndef BENCH_CONTESTANTS_POOL_SETTINGS_H
#define BENCH_CONTESTANTS_POOL_SETTINGS_H

#include "bench/trial/trial.h"

/* A NULL-ended list, good until the next call. */
const char *const *pool_settings(const struct trial *trial);

#endif
