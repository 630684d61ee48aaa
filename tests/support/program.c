/* program.c - runs a program, with its output in memory files. */
#include "tests/support/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct running_command
program_start(const char *const argv[], bool one_output)
{
    struct running_command command = {.out_fd = memfd_create("stdout", MFD_CLOEXEC),
                                      .err_fd = memfd_create("stderr", MFD_CLOEXEC)};
    posix_spawn_file_actions_t actions;

    /* Without O_APPEND, two processes that write at once to a memory file overwrite each other. */
    ck_assert_int_eq(fcntl(command.out_fd, F_SETFL, O_APPEND), 0);
    ck_assert_int_eq(fcntl(command.err_fd, F_SETFL, O_APPEND), 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, command.out_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, one_output ? command.out_fd : command.err_fd, STDERR_FILENO);
    ck_assert_msg(posix_spawnp(&command.pid, argv[0], &actions, NULL, (char **) argv, environ) == 0,
                  "cannot run %s", argv[0]);
    posix_spawn_file_actions_destroy(&actions);
    return command;
}

/* Maps the file with a zero byte after it. A mapping is no leak to the sanitizer. */
static const char *
take_text(int fd)
{
    off_t length = lseek(fd, 0, SEEK_END);

    ck_assert_int_eq(ftruncate(fd, length + 1), 0);

    const char *text = mmap(NULL, (size_t) length + 1, PROT_READ, MAP_SHARED, fd, 0);

    ck_assert_ptr_ne(text, MAP_FAILED);
    close(fd);
    return text;
}

struct outcome
command_finish(struct running_command command)
{
    int status;

    ck_assert_int_eq(waitpid(command.pid, &status, 0), command.pid);
    return (struct outcome){.code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
                            .out = take_text(command.out_fd),
                            .err = take_text(command.err_fd)};
}

const char *
program_output(int code, const char *const argv[])
{
    struct outcome outcome = command_finish(program_start(argv, true));

    ck_assert_msg(outcome.code == code, "%s exited with %d, not %d:\n%.*s", argv[0], outcome.code, code,
                  QUOTED_BYTES, outcome.out);
    return outcome.out;
}
