/* results.c - keeps the results, and works out medians and ratios. */
#include "bench/driver/results.h"

#include "bench/trial/system.h"
#include "bench/trial/trial.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

json_t *
results_text(const char *text)
{
    char copy[MESSAGE_BYTES];

    for (char *at = FORMAT(copy, "%s", text); *at != '\0'; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    return json_string(copy);
}

json_t *
results_new(void)
{
    const char *ask[] = {"sed", "-n", "/^model name/{s/.*: //p;q}", "/proc/cpuinfo", NULL};
    double gigabytes = (double) sysconf(_SC_PHYS_PAGES) * getpagesize() / (1 << 30);
    char processor[2 * NAME_BYTES];
    char machine[MESSAGE_BYTES];
    struct utsname system;

    uname(&system);
    if (!process_capture(ask, processor, sizeof processor) || *processor == '\0')
        FORMAT(processor, "%s", system.machine);
    FORMAT(machine, "%s, %ld cores, %.0fGB of memory, Linux %.*s", processor, sysconf(_SC_NPROCESSORS_ONLN),
           gigabytes, (int) strspn(system.release, "0123456789."), system.release);
    return json_pack("{s:o, s:{}}", "machine", results_text(machine), "rows");
}

json_t *
results_load(const char *path)
{
    json_error_t error;
    json_t *results = json_load_file(path, 0, &error);

    if (results == NULL)
        trial_fail("cannot read the results in %s: %s", path, error.text);
    if (!json_is_string(json_object_get(results, "machine")) ||
        !json_is_object(json_object_get(results, "rows")))
        trial_fail("%s does not hold this benchmark's results", path);
    return results;
}

void
results_save(const json_t *results, const char *path)
{
    char draft[PATH_MAX];

    if (json_dump_file(results, FORMAT(draft, "%s.new", path), JSON_INDENT(1) | JSON_REAL_PRECISION(6)) !=
            0 ||
        rename(draft, path) != 0)
        trial_fail("cannot write %s", path);
}

void
results_add_row(json_t *results, const struct row *row, json_t *result)
{
    json_t *ratios = json_array();
    struct ratio ratio;

    for (const struct goal *goal = row->goals; goal < row->goals + MAX_GOALS; goal++)
        if (result_ratio(result, goal, &ratio))
            json_array_append_new(ratios,
                                  json_pack("{s:s, s:s, s:f, s:f, s:f, s:o}", "figure", ratio.figure,
                                            "against", contestants[ratio.against].name, "median",
                                            ratio.median, "min", ratio.least, "max", ratio.greatest, "target",
                                            goal->target > 0 ? json_real(goal->target) : json_null()));
    json_object_set_new(result, "ratios", ratios);
    json_object_set_new(json_object_get(results, "rows"), row->name, result);
}

json_t *
results_row(const json_t *results, const struct row *row)
{
    return json_object_get(json_object_get(results, "rows"), row->name);
}

json_t *
result_entry(const json_t *result, int contestant)
{
    return json_object_get(json_object_get(result, "contestants"), contestants[contestant].name);
}

/* Returns how many rounds there are. */
static size_t
read_series(const json_t *result, int contestant, const char *figure, double values[MAX_ROUNDS])
{
    const json_t *series =
        json_object_get(json_object_get(result_entry(result, contestant), "figures"), figure);
    size_t count = 0;

    for (; count < json_array_size(series) && count < MAX_ROUNDS; count++)
        values[count] = json_number_value(json_array_get(series, count));
    return count;
}

int
result_best(const json_t *result, unsigned among, const char *figure, double *median)
{
    double values[MAX_ROUNDS];
    int best = -1;

    *median = 0;
    for (int i = 0; i < CONTESTANT_COUNT; i++) {
        size_t count = (among & 1U << i) != 0 ? read_series(result, i, figure, values) : 0;

        if (count > 0 && (best < 0 || quantile(values, count, 0.5) < *median)) {
            best = i;
            *median = quantile(values, count, 0.5);
        }
    }
    return best;
}

bool
result_ratio(const json_t *result, const struct goal *goal, struct ratio *ratio)
{
    double ours[MAX_ROUNDS] = {0};
    double ratios[MAX_ROUNDS];

    *ratio = (struct ratio){.figure = goal->figure != NULL ? goal->figure : "ns"};
    ratio->against = result_best(result, goal->against, ratio->figure, &ratio->theirs);

    int pinpool = result_best(result, PINPOOL, ratio->figure, &ratio->ours);

    if (pinpool < 0 || ratio->against < 0)
        return false;

    size_t count = read_series(result, ratio->against, ratio->figure, ratios);

    read_series(result, pinpool, ratio->figure, ours);
    for (size_t round = 0; round < count; round++) {
        if (ours[round] <= 0)
            return false;
        ratios[round] /= ours[round];
    }
    ratio->median = quantile(ratios, count, 0.5);
    ratio->least = quantile(ratios, count, 0);
    ratio->greatest = quantile(ratios, count, 1);
    return true;
}
