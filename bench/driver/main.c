/* main.c - the benchmark's driver. `make bench` runs it, and docs/performance.md describes it. */
#include "bench/driver/chart.h"
#include "bench/driver/measure.h"
#include "bench/driver/publish.h"
#include "bench/driver/report.h"
#include "bench/driver/results.h"
#include "bench/trial/system.h"

/* Saves after each row, so that an interrupted run keeps those that it has done. */
static bool
measure(const struct options *options, json_t *results, const char *results_path)
{
    struct arena arena;
    bool succeeded = true;

    arena_open(&arena, options);
    for (const struct row *row = rows; row < rows + row_count; row++) {
        if (options_want_row(options, row)) {
            succeeded &= measure_row(&arena, row, results);
            results_save(results, results_path);
        }
    }
    return succeeded;
}

int
main(int argc, char **argv)
{
    struct options options = options_parse(argc, argv);
    char results_path[PATH_MAX];
    char chart_path[PATH_MAX];

    FORMAT(results_path, "%s/results.json", options.output_dir);
    FORMAT(chart_path, "%s/results.svg", options.output_dir);
    if (*options.docs_dir != '\0') {
        json_t *run = results_load(results_path);

        publish(run, options.docs_dir);
        json_decref(run);
        return 0;
    }

    json_t *results = results_new();
    bool succeeded = measure(&options, results, results_path);

    chart_save(results, chart_path);
    printf("\n");
    report_all(results, stdout);
    printf("Saved in %s and %s.\n", results_path, chart_path);
    json_decref(results);
    return succeeded ? 0 : 1;
}
