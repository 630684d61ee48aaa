/* program.h - runs any program for a test. */
#ifndef TESTS_SUPPORT_PROGRAM_H
#define TESTS_SUPPORT_PROGRAM_H

/* Asserts the exit code. Gives stdout and stderr as one text, which lasts until the next call. */
const char *program_output(int code, const char *const argv[]);

#define program_exits(code, ...) program_output((code), (const char *const[]){__VA_ARGS__, NULL})

#endif
