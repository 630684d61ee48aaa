/*
 * results.h - the results as JSON, and the medians and ratios that follow from them.
 *
 *     {"machine": "...",
 *      "rows": {ROW: {"commit", "date", "rounds", "trial_ms", "shrink", "settings",
 *                     "contestants": {NAME: {"figures": {FIGURE: [one value a round]}, "version"}
 *                                           or {"missing": WHY} or {"failed": WHY}},
 *                     "ratios": [{"figure", "against", "median", "min", "max", "target"}]}}}
 */
#ifndef BENCH_DRIVER_RESULTS_H
#define BENCH_DRIVER_RESULTS_H

#include "bench/driver/rows.h"

#include <jansson.h>

/* No rows yet, on this machine. */
json_t *results_new(void);
json_t *results_load(const char *path);
void results_save(const json_t *results, const char *path);
/* A JSON string. Bytes outside printable ASCII become '?'. */
json_t *results_text(const char *text);

/* Takes over `result`, and adds its ratios. */
void results_add_row(json_t *results, const struct row *row, json_t *result);
/* Both NULL if it was not run. */
json_t *results_row(const json_t *results, const struct row *row);
json_t *result_entry(const json_t *result, int contestant);

/* The one of `among` with the least median of the figure, or -1 if none of them has it. */
int result_best(const json_t *result, unsigned among, const char *figure, double *median);

/* Their time over ours, round by round. */
struct ratio {
    const char *figure;
    int against;
    double ours, theirs; /* the medians of the times */
    double median, least, greatest;
};

/* False unless both sides were measured. */
bool result_ratio(const json_t *result, const struct goal *goal, struct ratio *ratio);

#endif
