/* output.c - messages, JSON and figures. Users' bytes reach a terminal only through text_escape(). */
#include "cli/cli.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum {
    LINE_BYTES = 4096,
    ESCAPED_BYTES = 4 * LINE_BYTES
};

__attribute__((format(printf, 1, 0))) static void
print_line(const char *format, va_list values)
{
    char line[LINE_BYTES];
    char escaped[ESCAPED_BYTES];

    (void) vsnprintf(line, sizeof line, format, values);
    (void) fprintf(stderr, "pinpool: %s\n", text_escape(escaped, sizeof escaped, line));
}

void
print_note(const char *format, ...)
{
    va_list values;

    va_start(values, format);
    print_line(format, values);
    va_end(values);
}

int
print_misuse(const struct command *command, const char *format, ...)
{
    va_list values;

    va_start(values, format);
    print_line(format, values);
    va_end(values);
    (void) fprintf(stderr, "Try \"pinpool %s%s--help\".\n", command ? command->name : "", command ? " " : "");
    return EXIT_MISUSE;
}

void
print_text(const char *text)
{
    char escaped[ESCAPED_BYTES];

    (void) fputs(text_escape(escaped, sizeof escaped, text), stdout);
}

json_t *
text_to_json(const char *text)
{
    char escaped[ESCAPED_BYTES];
    json_t *exact = json_string(text);

    return exact ? exact : json_string(text_escape(escaped, sizeof escaped, text));
}

/* JSON allows a bare DEL in a string, and jansson leaves it so. */
static int
write_json_piece(const char *bytes, size_t length, void *unused)
{
    (void) unused;
    for (size_t i = 0; i < length; i++) {
        if (bytes[i] == '\x7f')
            (void) fputs("\\u007F", stdout);
        else
            putchar(bytes[i]);
    }
    return 0;
}

void
print_json_value(const json_t *value)
{
    json_dump_callback(value, write_json_piece, NULL,
                       JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
}

int
print_json(json_t *document)
{
    if (!document)
        return print_failure("out of memory");
    print_json_value(document);
    putchar('\n');
    json_decref(document);
    return EXIT_OK;
}

struct unit {
    const char *suffix;
    double next; /* how many of it make the next unit; 0 for the last */
};

static struct short_text
format_scaled(double value, const struct unit *units)
{
    const struct unit *unit = units;
    struct short_text result;

    for (; unit->next > 0 && value >= unit->next - 0.05; unit++)
        value /= unit->next;
    (void) snprintf(result.text, sizeof result.text, "%.*f%s", unit == units ? 0 : 1, value, unit->suffix);
    return result;
}

struct short_text
format_bytes(double bytes)
{
    static const struct unit units[] = {
        {" B", 1024}, {" kB", 1024}, {" MB", 1024}, {" GB", 1024}, {" TB", 0}};

    return format_scaled(bytes, units);
}

struct short_text
format_duration(double ns)
{
    static const struct unit units[] = {{" ns", 1000}, {" us", 1000}, {" ms", 1000}, {" s", 60},
                                        {" min", 60},  {" h", 24},    {" d", 0}};

    return format_scaled(ns, units);
}

struct short_text
format_count(double count)
{
    static const struct unit units[] = {{"", 1000}, {"k", 1000}, {"M", 1000}, {"G", 0}};

    return format_scaled(count, units);
}

uint64_t
monotonic_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t) now.tv_sec * 1000000000 + (uint64_t) now.tv_nsec;
}
