/* options.h - the driver's command line. */
#ifndef BENCH_DRIVER_OPTIONS_H
#define BENCH_DRIVER_OPTIONS_H

#include "bench/driver/rows.h"

struct options {
    const char *rows;  /* comma-separated patterns for the names of rows and groups */
    const char *peers; /* the same for contestants and their programs */
    const char *settings;
    const char *data_dir;
    const char *output_dir;
    const char *pg_config;
    const char *extension; /* the built extension.so */
    const char *base_dir;  /* holds another libpinpool; "" for none */
    const char *commit;
    const char *docs_dir; /* not "": publish the last results there, and measure nothing */
    const char *bucket;   /* an empty one in the store of AWS_ENDPOINT_URL, as "s3://name"; or "" */
    unsigned rounds;      /* 0: each row's default */
    unsigned trial_ms;
    unsigned shrink; /* divides every size */
};

/* Exits with 2 on misuse. */
struct options options_parse(int argc, char **argv);
bool options_want_row(const struct options *options, const struct row *row);
/* Who runs the row, as a set of bits. */
unsigned options_contestants(const struct options *options, const struct row *row);

#endif
