/* main.c - picks the command. */
#include "cli/cli.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const struct command *const commands[] = {
    &start_command,   &stop_command,     &restart_command,    &reload_command,
    &status_command,  &run_command,      &checkpoint_command, &backup_command,
    &restore_command, &prewarm_command,  &evict_command,      &stats_command,
    &top_command,     &files_command,    &buffers_command,    &backends_command,
    &ios_command,     &settings_command, &wal_command,        &check_command,
    &scan_command,    &replay_command,   &stress_command,     NULL};

static void
print_commands(FILE *to)
{
    (void) fputs("pinpool runs a page cache that many processes share.\n\n"
                 "Usage: pinpool COMMAND [-D DIR] [OPTION]...\n"
                 "       pinpool COMMAND --help\n"
                 "       pinpool --version\n\n"
                 "Commands:\n",
                 to);
    for (size_t i = 0; commands[i]; i++)
        (void) fprintf(to, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
    (void) fputs("\nExample:\n  pinpool start -D data -c shared_buffers=1GB\n", to);
}

static int
dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_commands(stderr);
        return EXIT_MISUSE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_commands(stdout);
        return EXIT_OK;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("pinpool %s\n", pp_version());
        return EXIT_OK;
    }
    for (size_t i = 0; commands[i]; i++)
        if (strcmp(argv[1], commands[i]->name) == 0)
            return arguments_dispatch(commands[i], argc - 1, argv + 1);
    if (argv[1][0] == '-')
        return print_misuse(NULL, "the command must come before \"%s\"", argv[1]);
    return print_misuse(NULL, "unknown command \"%s\"", argv[1]);
}

int
main(int argc, char **argv)
{
    int code = dispatch(argc, argv);

    if (fflush(stdout) != 0)
        return print_failure("cannot write the output: %s", strerror(errno));
    if (ferror(stdout))
        return print_failure("cannot write all of the output");
    return code;
}
