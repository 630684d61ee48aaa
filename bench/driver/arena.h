/* arena.h - the data directory, and the running of one trial in it. */
#ifndef BENCH_DRIVER_ARENA_H
#define BENCH_DRIVER_ARENA_H

#include "bench/driver/options.h"
#include "bench/trial/trial.h"

struct arena {
    const struct options *options;
    struct trial blank; /* what all its trials have in common */
    char programs_dir[PATH_MAX];
    char postgres_version[NAME_BYTES];
    uid_t server_user; /* of PostgreSQL */
    gid_t server_group;
    uint32_t file_pages;
    bool has_direct_io;
};

/* Makes the directory if need be, and locks it against other runs. */
void arena_open(struct arena *arena, const struct options *options);

/* Runs the program on the trial, and copies back what it recorded. */
void arena_run(const struct arena *arena, const char *program, const char *library_dir, struct trial *trial);

#endif
