/* program.c - runs a program with its output in a pipe. */
#include "tests/support/program.h"

#include "tests/support/harness.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

const char *
program_output(int code, const char *const argv[])
{
    static char text[2048];
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t child;
    int status;

    ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    ck_assert_msg(posix_spawnp(&child, argv[0], &actions, NULL, (char **) argv, environ) == 0,
                  "cannot run %s", argv[0]);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);

    FILE *output = fdopen(ends[0], "r");

    ck_assert_ptr_nonnull(output);
    text[fread(text, 1, sizeof text - 1, output)] = '\0';
    ck_assert_int_eq(fclose(output), 0);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) == code, "%s ended with status %#x:\n%s", argv[0],
                  status, text);
    return text;
}
