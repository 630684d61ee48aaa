/* options.c - reads the command line, and picks the rows and contestants that it names. */
#include "bench/driver/options.h"

#include "bench/trial/system.h"
#include "bench/trial/trial.h"

#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static noreturn void
misuse(const char *problem, const char *text)
{
    (void) fprintf(stderr, "bench: %s: \"%s\"\nSee \"Running it\" in docs/performance.md.\n", problem, text);
    exit(2);
}

static unsigned
parse_number(const char *text, unsigned greatest)
{
    char problem[NAME_BYTES];
    char *end;
    unsigned long value = strtoul(text, &end, 10);

    if (*end != '\0' || value < 1 || value > greatest)
        misuse(FORMAT(problem, "not a number from 1 to %u", greatest), text);
    return (unsigned) value;
}

static bool
matches(const char *patterns, const char *name, const char *family)
{
    char copy[MESSAGE_BYTES];
    char *rest = FORMAT(copy, "%s", patterns);

    for (const char *pattern; (pattern = strsep(&rest, ",")) != NULL;)
        if (fnmatch(pattern, name, 0) == 0 || strcmp(pattern, family) == 0)
            return true;
    return false;
}

static unsigned
peers_matching(const char *patterns)
{
    unsigned peers = 0;

    for (int i = 0; i < CONTESTANT_COUNT; i++)
        if (matches(patterns, contestants[i].name, contestants[i].program))
            peers |= 1U << i;
    return peers & PEERS;
}

static bool
names_a_peer(const char *pattern)
{
    return strcmp(pattern, "none") == 0 || peers_matching(pattern) != 0;
}

static bool
names_a_row(const char *pattern)
{
    for (size_t i = 0; i < row_count; i++)
        if (matches(pattern, rows[i].name, rows[i].group))
            return true;
    return false;
}

static void
check_patterns(const char *patterns, bool (*is_known)(const char *pattern), const char *problem)
{
    char copy[MESSAGE_BYTES];
    char *rest = FORMAT(copy, "%s", patterns);

    for (const char *pattern; (pattern = strsep(&rest, ",")) != NULL;)
        if (!is_known(pattern))
            misuse(problem, pattern);
}

/* An option with an empty value keeps its default, so that make can pass all of them. */
struct options
options_parse(int argc, char **argv)
{
    struct options options = {"*", "*", "", "", ".", "pg_config", "", "", "", "", "", 0, 250, 1};
    const struct {
        const char *name;
        const char **text;
        unsigned *number;
        unsigned greatest;
    } known[] = {
        {"rows", .text = &options.rows},
        {"peers", .text = &options.peers},
        {"settings", .text = &options.settings},
        {"data", .text = &options.data_dir},
        {"output", .text = &options.output_dir},
        {"pg-config", .text = &options.pg_config},
        {"extension", .text = &options.extension},
        {"base", .text = &options.base_dir},
        {"commit", .text = &options.commit},
        {"publish", .text = &options.docs_dir},
        {"bucket", .text = &options.bucket},
        {"rounds", NULL, &options.rounds, MAX_ROUNDS},
        {"trial-ms", NULL, &options.trial_ms, 60000},
        {"shrink", NULL, &options.shrink, 64},
    };
    struct option long_options[COUNT_OF(known) + 1] = {0};

    for (size_t i = 0; i < COUNT_OF(known); i++)
        long_options[i] = (struct option){known[i].name, required_argument, NULL, (int) i};
    for (int found; (found = getopt_long(argc, argv, ":", long_options, NULL)) != -1;) {
        if ((size_t) found >= COUNT_OF(known))
            misuse("unknown option, or no value", argv[optind - 1]);
        if (*optarg == '\0')
            continue;
        if (known[found].text != NULL)
            *known[found].text = optarg;
        else
            *known[found].number = parse_number(optarg, known[found].greatest);
    }
    if (optind < argc)
        misuse("not an option", argv[optind]);
    if (*options.data_dir == '\0' && *options.docs_dir == '\0')
        misuse("an option is needed", "--data=DIR");
    check_patterns(options.rows, names_a_row, "no row or group has this name");
    check_patterns(options.peers, names_a_peer, "no peer has this name");
    return options;
}

bool
options_want_row(const struct options *options, const struct row *row)
{
    if (row->job.is_remote && *options->bucket == '\0' && strcmp(options->rows, "*") == 0)
        return false;
    return matches(options->rows, row->name, row->group);
}

unsigned
options_contestants(const struct options *options, const struct row *row)
{
    unsigned wanted = PINPOOL_PAIR | PINPOOL_PINNING | peers_matching(options->peers);
    /* The command and the SQLite extension have this version's library inside them. */
    bool needs_this_build = work_needs_internals(row->job.work) || row->job.in_sqlite || row->job.is_remote ||
                            row->job.work == WORK_SQL || row->job.work == WORK_REPLAY;
    bool has_base = *options->base_dir != '\0' && !needs_this_build;

    return PINPOOL | (has_base ? PINPOOL_BASE : 0) | (row->others & wanted);
}
