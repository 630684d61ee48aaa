/* report.h - the results as Markdown, in named sections. A section with no results is empty. */
#ifndef BENCH_DRIVER_REPORT_H
#define BENCH_DRIVER_REPORT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

void report_all(const json_t *results, FILE *out);
/* False if no section has that name. */
bool report_section(const json_t *results, const char *name, FILE *out);

#endif
