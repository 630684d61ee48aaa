/* publish.c - merges results into the docs. A refusal changes no file. */
#include "bench/driver/publish.h"

#include "bench/driver/chart.h"
#include "bench/driver/report.h"
#include "bench/driver/results.h"
#include "bench/driver/table.h"
#include "bench/trial/system.h"
#include "bench/trial/trial.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The page says that its figures are at full size and default settings, with every peer that is there. */
static void
check_row(const struct row *row, const json_t *result)
{
    if (json_integer_value(json_object_get(result, "shrink")) != 1 ||
        json_string_length(json_object_get(result, "settings")) != 0)
        trial_fail("%s was run with SHRINK or SETTINGS, so it is not for the docs", row->name);
    for (int i = 0; i < CONTESTANT_COUNT; i++) {
        const json_t *entry = result_entry(result, i);

        if (entry == NULL && (row->others & 1U << i) != 0)
            trial_fail("%s was run without %s, so it is not for the docs", row->name, contestants[i].name);
        if (json_object_get(entry, "failed") != NULL)
            trial_fail("%s failed in %s, so it is not for the docs", contestants[i].name, row->name);
    }
}

static bool
has_every_row(const json_t *run)
{
    for (const struct row *row = rows; row < rows + row_count; row++)
        if (results_row(run, row) == NULL && !row->job.is_remote)
            return false;
    return true;
}

/* A whole run replaces what was there, but for the rows that need a store, which have a run of their own. */
static json_t *
merge(json_t *run, const char *path)
{
    json_t *old = access(path, F_OK) == 0 ? results_load(path) : json_copy(run);
    json_t *merged = has_every_row(run) ? json_deep_copy(run) : json_incref(old);
    bool is_same_machine = json_equal(json_object_get(old, "machine"), json_object_get(run, "machine"));

    if (!is_same_machine && merged == old)
        trial_fail("%s is from another machine: run every row to replace it", path);
    for (const struct row *row = rows; row < rows + row_count; row++) {
        json_t *result = results_row(run, row);

        if (result != NULL)
            check_row(row, result);
        else if (row->job.is_remote && is_same_machine)
            result = results_row(old, row);
        if (result != NULL)
            json_object_set(json_object_get(merged, "rows"), row->name, result);
    }
    json_decref(old);
    return merged;
}

/* Returns the name of a section that is unknown or has no end, or NULL. */
static const char *
rewrite_sections(const json_t *results, FILE *in, FILE *out)
{
    static char section[NAME_BYTES];
    bool is_inside = false;
    char *line = NULL;
    size_t line_bytes = 0;

    while (getline(&line, &line_bytes, in) >= 0) {
        if (is_inside && strncmp(line, "<!-- bench:", 11) == 0)
            break;
        if (is_inside && strcmp(line, "<!-- end -->\n") != 0)
            continue;
        print(out, "%s", line);
        is_inside = sscanf(line, "<!-- bench:%63[a-z]", section) == 1;
        if (is_inside) {
            print(out, "\n");
            if (!report_section(results, section, out))
                break;
        }
    }
    free(line);
    return is_inside ? section : NULL;
}

static void
rewrite_page(const json_t *results, const char *path)
{
    char draft[PATH_MAX];
    FILE *in = fopen(path, "r");
    FILE *out = in != NULL ? fopen(FORMAT(draft, "%s.new", path), "w") : NULL;

    if (out == NULL)
        trial_fail("cannot rewrite %s: %s", path, strerror(errno));

    const char *bad_section = rewrite_sections(results, in, out);

    if (bad_section != NULL) {
        unlink(draft);
        trial_fail("the section \"%s\" in %s is unknown, or has no end", bad_section, path);
    }
    if (ferror(in) || fclose(in) != 0 || ferror(out) || fclose(out) != 0 || rename(draft, path) != 0)
        trial_fail("cannot rewrite %s: %s", path, strerror(errno));
}

void
publish(json_t *run, const char *docs_dir)
{
    char json_path[PATH_MAX];
    char path[PATH_MAX];
    json_t *merged = merge(run, FORMAT(json_path, "%s/performance.json", docs_dir));

    rewrite_page(merged, FORMAT(path, "%s/performance.md", docs_dir));
    rewrite_page(merged, FORMAT(path, "%s/../README.md", docs_dir));
    chart_save(merged, FORMAT(path, "%s/performance.svg", docs_dir));
    results_save(merged, json_path);
    json_decref(merged);
}
