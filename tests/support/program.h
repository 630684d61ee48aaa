/* program.h - runs any program for a test. */
#ifndef TESTS_SUPPORT_PROGRAM_H
#define TESTS_SUPPORT_PROGRAM_H

#include "tests/support/harness.h"

enum {
    QUOTED_BYTES = 1500
}; /* check limits the length of a message */

/* Its texts, and any JSON read from them, last until the test ends. */
struct outcome {
    int code; /* its exit code, or 128 plus the signal that ended it */
    const char *out;
    const char *err;
};

struct running_command {
    pid_t pid;
    int out_fd, err_fd;
};

/* Its stdin is /dev/null. With `one_output`, stderr goes to stdout. */
struct running_command program_start(const char *const argv[], bool one_output);
struct outcome command_finish(struct running_command command);

/* Asserts the exit code. Gives stdout and stderr as one text. */
const char *program_output(int code, const char *const argv[]);

#define program_exits(code, ...) program_output((code), (const char *const[]){__VA_ARGS__, NULL})

#endif
