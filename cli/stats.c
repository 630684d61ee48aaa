/* stats.c - stats and check: the pool as a whole. */
#include "cli/survey.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    STATS_PROMETHEUS
};

/* Prometheus wants times in seconds, and "_total" after a counter's name. */
static void
print_metric(const struct stat_info *stat)
{
    size_t length = strlen(stat->name);
    bool is_time = length > 3 && strcmp(stat->name + length - 3, "_ns") == 0;
    char name[96];

    (void) snprintf(name, sizeof name, "pinpool_%.*s%s%s", (int) (is_time ? length - 3 : length), stat->name,
                    is_time ? "_seconds" : "", stat->is_counter ? "_total" : "");
    printf("# HELP %s %s\n# TYPE %s %s\n", name, stat->help, name, stat->is_counter ? "counter" : "gauge");
    if (is_time)
        printf("%s %" PRIu64 ".%09" PRIu64 "\n", name, stat->value / 1000000000, stat->value % 1000000000);
    else
        printf("%s %" PRIu64 "\n", name, stat->value);
}

/* Frees the object and returns NULL if memory ran out, now or earlier. */
static json_t *
with_member(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static void
print_labelled(const char *name, const char *text)
{
    printf("%-22s ", name);
    print_text(text);
    putchar('\n');
}

static int
show_stats(const struct survey *survey, const struct arguments *arguments)
{
    json_t *object = arguments->json ? json_object() : NULL;
    struct stat_info stat;
    struct remote_info remote;

    for (size_t i = 0; inspect_stat(survey->inspector, i, &stat); i++) {
        if (arguments->json)
            object = with_member(object, stat.name, json_integer((json_int_t) stat.value));
        else if (arguments->options[STATS_PROMETHEUS])
            print_metric(&stat);
        else
            printf("%-22s %16" PRIu64 "\n", stat.name, stat.value);
    }
    if (!arguments->options[STATS_PROMETHEUS] && inspect_remote(survey->inspector, &remote) &&
        *remote.last_error) {
        if (arguments->json)
            object = with_member(object, "remote_last_error", text_to_json(remote.last_error));
        else
            print_labelled("remote_last_error", remote.last_error);
    }
    return arguments->json ? print_json(object) : EXIT_OK;
}

static int
stats(const struct arguments *arguments)
{
    if (arguments->json && arguments->options[STATS_PROMETHEUS])
        return print_misuse(arguments->command, "give --json or --prometheus, not both");
    return survey_run(arguments, show_stats);
}

const struct command stats_command = {
    .name = "stats",
    .summary = "print the pool's counters",
    .details = "Prints hits, reads, writes, evictions, syncs, waits, deadlocks and the log's\n"
               "traffic since the pool started, and how many buffers, backends and I/Os it has\n"
               "now.",
    .example = "pinpool stats -D data --json",
    .takes = TAKES_JSON,
    .options = {[STATS_PROMETHEUS] = {"prometheus", NULL, "print Prometheus's text format", 0}},
    .run = stats,
};

static void
print_problem(void *unused, const char *problem)
{
    (void) unused;
    print_text(problem);
    putchar('\n');
}

static void
collect_problem(void *problems, const char *problem)
{
    json_array_append_new(problems, text_to_json(problem));
}

static int
show_problems(const struct survey *survey, const struct arguments *arguments)
{
    json_t *problems = arguments->json ? json_array() : NULL;
    unsigned count =
        inspect_check(survey->inspector, arguments->json ? collect_problem : print_problem, problems);

    if (arguments->json &&
        print_json(json_pack("{sb so}", "ok", count == 0, "problems", problems)) != EXIT_OK)
        return EXIT_FAILED;
    if (count > 0)
        return print_failure("the pool's shared structures are damaged (problems found: %u)", count);
    if (!arguments->json)
        puts("ok");
    return EXIT_OK;
}

static int
check(const struct arguments *arguments)
{
    return survey_run(arguments, show_problems);
}

const struct command check_command = {
    .name = "check",
    .summary = "verify the pool's shared structures",
    .details = "Verifies the invariants of the shared structures while the pool runs. Prints\n"
               "each one that is broken, and then exits with 1. To verify the pages of a file,\n"
               "use \"pinpool scan\".",
    .example = "pinpool check -D data",
    .takes = TAKES_JSON,
    .run = check,
};
