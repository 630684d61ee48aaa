/* publish.h - puts a run's results into the docs. */
#ifndef BENCH_DRIVER_PUBLISH_H
#define BENCH_DRIVER_PUBLISH_H

#include <jansson.h>

/*
 * Merges the run's rows into performance.json in `docs_dir`. From that it draws performance.svg, and rewrites
 * what lies between each "<!-- bench:SECTION -->" and the next "<!-- end -->" in performance.md.
 */
void publish(json_t *run, const char *docs_dir);

#endif
