/* cli.h - what the commands share: how one is declared, its arguments, and its output. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include "pinpool.h"

#include <jansson.h>

enum {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_MISUSE = 2,
    EXIT_STOPPED = 3, /* only from `status` */
};

/* ---- Commands and their arguments (arguments.c) ---- */

/* Every command takes --help, and all but one -D. */
enum {
    TAKES_SETTINGS = 1 << 0, /* -c NAME=VALUE */
    TAKES_JOBS = 1 << 1,     /* -j N */
    TAKES_JSON = 1 << 2,     /* --json */
    TAKES_FILE = 1 << 3,     /* exactly one operand */
    TAKES_PROGRAM = 1 << 4,  /* one operand or more; options end at the first */
    NEEDS_NO_DIR = 1 << 5,   /* otherwise it is misuse to give neither -D nor PINPOOL_DIR */
    TAKES_DEST = 1 << 6,     /* exactly one operand */
    TAKES_URL = 1 << 7,      /* one more, before that; and no -D */
};

enum {
    MAX_OPTIONS = 8
};

struct command_option {
    const char *name;  /* without the dashes */
    const char *value; /* its placeholder in the help, or NULL if it takes none */
    const char *help;  /* one line */
    char letter;       /* or 0 */
};

struct arguments {
    const struct command *command;
    const char *dir;       /* -D, else PINPOOL_DIR, else NULL */
    bool dir_given;        /* by -D */
    const char **settings; /* each -c, then NULL */
    int jobs;              /* 1 to MAX_BACKENDS, or 0 without -j */
    bool json;
    char **operands;                  /* NULL-ended */
    const char *options[MAX_OPTIONS]; /* as in command->options: NULL if absent, else its value or "" */
};

struct command {
    const char *name;
    const char *summary; /* one line, for the list of commands */
    const char *details; /* for its --help: lines of at most 80 columns, with no newline after the last */
    const char *example; /* a command line */
    unsigned takes;
    struct command_option options[MAX_OPTIONS];    /* its own */
    int (*run)(const struct arguments *arguments); /* returns the exit code */
};

extern const struct command reload_command;
extern const struct command start_command, stop_command, restart_command, status_command, checkpoint_command,
    run_command, stats_command, check_command, settings_command, buffers_command, ios_command,
    backends_command, top_command, prewarm_command, evict_command, scan_command, replay_command,
    stress_command, files_command, wal_command, backup_command, restore_command;

/* Parses what follows the command's name, which is argv[0], and runs it. Returns the exit code. */
int arguments_dispatch(const struct command *command, int argc, char **argv);

/*
 * Reads the command's own option `index` as a whole number, and leaves *value alone if it is absent.
 * False once it has reported the misuse.
 */
bool arguments_number(const struct arguments *arguments, int index, uint64_t min, uint64_t max,
                      uint64_t *value);
/* The same for a number of seconds, such as 0.5. */
bool arguments_seconds(const struct arguments *arguments, int index, uint64_t *ns);

/* ---- Messages (output.c). Each is one line on stderr, escaped as a whole: pass names as they are. ---- */

void print_note(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Yields EXIT_FAILED. A macro, so that analysers see the value. */
#define print_failure(...) (print_note(__VA_ARGS__), EXIT_FAILED)

static inline int
print_pool_failure(void)
{
    return print_failure("%s", pp_errmsg());
}

/* Also points to the command's --help. Returns EXIT_MISUSE. */
int print_misuse(const struct command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* ---- Results (output.c). main() reports a failed write to stdout. ---- */

/* Prints a user's bytes as inert text, with no newline. */
void print_text(const char *text);
/* A JSON string: `text` itself if it is UTF-8, or else as text_escape() gives it. */
json_t *text_to_json(const char *text);
/* Prints it in ASCII, with no control character but the newlines between its members. */
void print_json_value(const json_t *value);
/* Prints a document and a newline, and frees it. Returns EXIT_OK, or EXIT_FAILED for NULL (no memory). */
int print_json(json_t *document);

struct short_text {
    char text[24];
};
struct short_text format_bytes(double bytes); /* "1.5 GB", in powers of 1024 as the settings have them */
struct short_text format_duration(double ns); /* "830 ns", "4.2 ms", "3.0 h" */
struct short_text format_count(double count); /* "950", "12.3k", "4.1M" */

uint64_t monotonic_ns(void);

/* ---- Listings (listing.c): a table, or a JSON array of objects, printed a row at a time ---- */

struct column {
    const char *key; /* in JSON, and in capitals as the heading; NULL ends the list */
    int width;       /* as for printf: negative aligns left. Users' text goes in the last column. */
};

struct listing {
    const struct column *columns;
    const struct column *next;
    bool json;
    uint64_t rows;
};

void listing_begin(struct listing *listing, const struct column *columns, bool json);
/* Each gives the next cell; the last column's ends the row. */
void listing_text(struct listing *listing, const char *text); /* NULL: none */
void listing_number(struct listing *listing, int64_t number); /* negative: none */
void listing_flag(struct listing *listing, bool flag);
void listing_numbers(struct listing *listing, const int64_t *numbers, size_t count);
void listing_end(struct listing *listing);

#endif
