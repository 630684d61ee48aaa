/* error.h - the message behind a negative errno, one for each thread. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <assert.h>
#include <errno.h>

enum {
    ERROR_MESSAGE_BYTES = 1536
};

/* Sets this thread's message. An argument may be error_message() itself. Keeps errno. */
void error_format(const char *format, ...) __attribute__((format(printf, 1, 2), cold));
/* The same, followed by ": " and the text of `code`. */
void error_format_os(int code, const char *format, ...) __attribute__((format(printf, 2, 3), cold));
const char *error_message(void);

/* -errno, and never 0. */
static inline int
error_from_errno(void)
{
    int status = -errno;

    return status < 0 ? status : -EIO;
}

/* Each sets the message and yields the negative errno. Macros, so that analysers see the value. */
#define fail(code, ...) (error_format(__VA_ARGS__), -(code))
#define fail_os(code, ...) (error_format_os((code), __VA_ARGS__), -(code))
#define fail_errno(...) (error_format_os(errno, __VA_ARGS__), error_from_errno())

/* For work that goes on after a failure, and reports the first. Only `status` needs to start as 0. */
struct first_error {
    int status;
    char message[ERROR_MESSAGE_BYTES];
};

/* Returns `status`. */
int first_error_note(struct first_error *first, int status);
/* Makes it this thread's error again, and returns it; or 0. */
int first_error_raise(const struct first_error *first);

#endif
