/* error.c - the message behind a negative errno, one for each thread. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char message[ERROR_MESSAGE_BYTES];

__attribute__((format(printf, 2, 0))) static void
set_message(int code, const char *format, va_list arguments)
{
    int saved_errno = errno;
    char text[ERROR_MESSAGE_BYTES - 128];
    char cause[96];

    (void) vsnprintf(text, sizeof text, format, arguments);
    (void) snprintf(message, sizeof message, "%s%s%s", text, code ? ": " : "",
                    code ? strerror_r(code, cause, sizeof cause) : "");
    errno = saved_errno;
}

void
error_format(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set_message(0, format, arguments);
    va_end(arguments);
}

void
error_format_os(int code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    set_message(code, format, arguments);
    va_end(arguments);
}

const char *
error_message(void)
{
    return message;
}

int
first_error_note(struct first_error *first, int status)
{
    if (status < 0 && first->status == 0) {
        first->status = status;
        memcpy(first->message, message, sizeof message);
    }
    return status;
}

int
first_error_raise(const struct first_error *first)
{
    if (first->status < 0)
        memcpy(message, first->message, sizeof message);
    return first->status;
}
