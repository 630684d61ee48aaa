/* arguments.c - parses a command's arguments, and prints its help, both from its declaration. */
#include "cli/cli.h"

#include "shmem/settings.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An option's id is its index in command->options, or one of these. */
enum {
    OPTION_DIR = MAX_OPTIONS,
    OPTION_SETTING,
    OPTION_JOBS,
    OPTION_JSON,
    OPTION_HELP,
    OPTION_IDS
};

enum {
    FIRST_LONG_CODE = UCHAR_MAX + 1, /* getopt's code for an option with no letter is this plus its id */
    PARSED = -1                      /* not an exit code: the command is to run */
};

/* NULL if the command does not take it. */
static const struct command_option *
option_by_id(const struct command *command, int id)
{
    static const struct {
        unsigned needs;
        struct command_option option;
    } shared[] = {
        {0, {"dir", "DIR", "the pool's directory", 'D'}},
        {TAKES_SETTINGS, {"set", "NAME=VALUE", "a setting, in place of the one in DIR/pinpool.conf", 'c'}},
        {TAKES_JOBS, {"jobs", "N", "how many processes to run", 'j'}},
        {TAKES_JSON, {"json", NULL, "print JSON", 0}},
        {0, {"help", NULL, "print this help", 'h'}},
    };

    if (id < MAX_OPTIONS)
        return command->options[id].name ? &command->options[id] : NULL;
    if (id == OPTION_DIR && (command->takes & TAKES_URL))
        return NULL;
    return shared[id - MAX_OPTIONS].needs & ~command->takes ? NULL : &shared[id - MAX_OPTIONS].option;
}

static void
print_option(const struct command *command, int id)
{
    const struct command_option *option = option_by_id(command, id);
    char spelling[64];

    if (!option)
        return;
    (void) snprintf(spelling, sizeof spelling, "--%s %s", option->name, option->value ? option->value : "");
    if (option->letter)
        printf("  -%c, ", option->letter);
    else
        printf("      ");
    printf("%-19s%s%s\n", spelling, option->help,
           id == OPTION_DIR && !(command->takes & NEEDS_NO_DIR) ? " (default: $PINPOOL_DIR)" : "");
}

/* NULL if it takes none. */
static const char *
operand_name(const struct command *command)
{
    return command->takes & TAKES_FILE      ? "FILE"
           : command->takes & TAKES_DEST    ? "DEST"
           : command->takes & TAKES_PROGRAM ? "COMMAND"
                                            : NULL;
}

static void
print_help(const struct command *command)
{
    printf("Usage: pinpool %s [OPTION]...%s", command->name, command->takes & TAKES_URL ? " URL" : "");
    if (operand_name(command))
        printf(command->takes & TAKES_PROGRAM ? " -- %s..." : " %s", operand_name(command));
    printf("\n\n%s\n\nOptions:\n", command->details);
    for (int id = OPTION_DIR; id < OPTION_HELP; id++)
        print_option(command, id);
    for (int id = 0; id < MAX_OPTIONS; id++)
        print_option(command, id);
    print_option(command, OPTION_HELP);
    printf("\nExample:\n  %s\n", command->example);
}

static bool
parse_number(const struct command *command, const char *name, const char *text, uint64_t min, uint64_t max,
             uint64_t *value)
{
    char *end;

    errno = 0;
    *value = strtoull(text, &end, 10);
    if (isdigit((unsigned char) text[0]) && !*end && errno == 0 && *value >= min && *value <= max)
        return true;
    print_misuse(command, "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", name, min,
                 max, text);
    return false;
}

bool
arguments_number(const struct arguments *arguments, int index, uint64_t min, uint64_t max, uint64_t *value)
{
    const struct command *command = arguments->command;

    return !arguments->options[index] ||
           parse_number(command, command->options[index].name, arguments->options[index], min, max, value);
}

bool
arguments_seconds(const struct arguments *arguments, int index, uint64_t *ns)
{
    const char *text = arguments->options[index];
    char *end;

    if (!text)
        return true;

    double seconds = strtod(text, &end);

    if (!*end && seconds >= 0.01 && seconds <= 1e6) {
        *ns = (uint64_t) (seconds * 1e9);
        return true;
    }
    print_misuse(arguments->command, "--%s takes a number of seconds from 0.01 to 1000000, not \"%s\"",
                 arguments->command->options[index].name, text);
    return false;
}

struct grammar {
    char letters[2 * OPTION_IDS + 3];
    struct option options[OPTION_IDS + 1];
};

static int
option_code(const struct command_option *option, int id)
{
    return option->letter ? option->letter : FIRST_LONG_CODE + id;
}

static void
grammar_fill(struct grammar *zeroed, const struct command *command)
{
    char *letter = stpcpy(zeroed->letters, command->takes & TAKES_PROGRAM ? "+:" : ":");
    struct option *next = zeroed->options;

    for (int id = 0; id < OPTION_IDS; id++) {
        const struct command_option *option = option_by_id(command, id);

        if (!option)
            continue;
        *next++ = (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                                  option_code(option, id)};
        if (option->letter)
            *letter++ = option->letter;
        if (option->letter && option->value)
            *letter++ = ':';
    }
}

/* OPTION_IDS if there is none. */
static int
id_by_code(const struct command *command, int code)
{
    int id = 0;

    for (; id < OPTION_IDS; id++) {
        const struct command_option *option = option_by_id(command, id);

        if (option && option_code(option, id) == code)
            break;
    }
    return id;
}

static int
report_bad_option(const struct command *command, int code, const char *word)
{
    if (code == ':')
        return print_misuse(command, "%s needs a value", word);
    if (id_by_code(command, optopt) != OPTION_IDS)
        return print_misuse(command, "\"%s\": that option takes no value", word);
    if (optopt)
        return print_misuse(command, "unknown option \"-%c\"", optopt);
    return print_misuse(command, "unknown option \"%s\"", word);
}

static int
parse_options(struct arguments *arguments, int argc, char **argv)
{
    const struct command *command = arguments->command;
    const char **next_setting = arguments->settings;
    struct grammar grammar = {0};
    uint64_t jobs;

    grammar_fill(&grammar, command);
    for (int code; (code = getopt_long(argc, argv, grammar.letters, grammar.options, NULL)) != -1;) {
        int id = id_by_code(command, code);

        switch (id) {
        case OPTION_DIR:
            arguments->dir = optarg;
            arguments->dir_given = true;
            break;
        case OPTION_SETTING:
            *next_setting++ = optarg;
            break;
        case OPTION_JOBS:
            if (!parse_number(command, "jobs", optarg, 1, MAX_BACKENDS, &jobs))
                return EXIT_MISUSE;
            arguments->jobs = (int) jobs;
            break;
        case OPTION_JSON:
            arguments->json = true;
            break;
        case OPTION_HELP:
            print_help(command);
            return EXIT_OK;
        case OPTION_IDS:
            return report_bad_option(command, code, argv[optind - 1]);
        default:
            arguments->options[id] = command->options[id].value ? optarg : "";
        }
    }
    arguments->operands = argv + optind;
    return PARSED;
}

static int
check_and_run(const struct arguments *arguments)
{
    const struct command *command = arguments->command;
    char **operands = arguments->operands;

    if ((command->takes & TAKES_URL) && !*operands++)
        return print_misuse(command, "URL is missing");
    if (operand_name(command) && !*operands++)
        return print_misuse(command, "%s is missing", operand_name(command));
    if (*operands && !(command->takes & TAKES_PROGRAM))
        return print_misuse(command, "unexpected argument \"%s\"", *operands);
    if (arguments->dir && !*arguments->dir)
        return print_misuse(command, "the directory given with -D is an empty name");
    if (!arguments->dir && !(command->takes & NEEDS_NO_DIR))
        return print_misuse(command, "no directory: give -D DIR, or set PINPOOL_DIR");
    return command->run(arguments);
}

int
arguments_dispatch(const struct command *command, int argc, char **argv)
{
    const char *dir = getenv("PINPOOL_DIR");
    const char **settings = calloc((size_t) argc, sizeof *settings);
    struct arguments arguments = {
        .command = command, .dir = dir && *dir ? dir : NULL, .settings = settings, .operands = argv + argc};

    if (!settings)
        return print_failure("out of memory");

    int code = parse_options(&arguments, argc, argv);

    if (code == PARSED)
        code = check_and_run(&arguments);
    free(settings);
    return code;
}
