/* control.h - what a PostgreSQL cluster's global/pg_control says about its relation files. */
#ifndef CLI_SCAN_CONTROL_H
#define CLI_SCAN_CONTROL_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

struct pg_control {
    uint32_t catalog_version; /* ends the name of its subdirectory in each tablespace */
    uint32_t segment_pages;
    uint32_t crc; /* moves whenever a server starts, stops or makes a checkpoint */
    bool has_checksums;
    bool is_shut_down; /* cleanly: not running, not crashed, and no base backup that awaits recovery */
};

/* Refuses a damaged file, a version other than 12 to 18, and pages other than 8kB. */
int pg_control_read(const char *data_dir, struct pg_control *control);
/* Was it shut down when `before` was read, and has no server started since? */
bool pg_control_stayed_at_rest(const char *data_dir, const struct pg_control *before);

enum relation_home {
    HOME_NONE,       /* a copy, on its own */
    HOME_TABLESPACE, /* named by a tablespace's own location, from which nothing leads to the cluster */
    HOME_CLUSTER
};

/* Where the relation file at `path` lies. Fills `data_dir` for HOME_CLUSTER. */
enum relation_home pg_control_find(const char *path, char data_dir[PATH_MAX]);

#endif
