/* top.c - top: samples the pool, and reads keys, until told to quit. */
#include "cli/top.h"

#include <curses.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    TOP_INTERVAL
};

enum {
    FIRST_SAMPLE_NS = 100 * 1000 * 1000, /* short, so that the first screen has rates */
    POLL_MS = 250
};

struct sample {
    uint64_t time_ns;
    uint64_t counts[TOP_RATES];
};

static void
sample_take(struct sample *sample, const struct survey *survey)
{
    static const char *const names[TOP_RATES] = {
        [RATE_HITS] = "hits",
        [RATE_MISSES] = "misses",
        [RATE_EVICTIONS] = "evictions",
        [RATE_READS] = "reads",
        [RATE_BLOCKS_READ] = "blocks_read",
        [RATE_WRITES] = "writes",
        [RATE_BLOCKS_WRITTEN] = "blocks_written",
        [RATE_SYNCS] = "syncs",
        [RATE_COMMITS] = "commits",
        [RATE_LOCK_WAITS] = "lock_waits",
        [RATE_IO_WAITS] = "io_waits",
        [RATE_REMOTE_READS] = "remote_reads",
        [RATE_REMOTE_WRITES] = "remote_writes",
        [RATE_REMOTE_DELETES] = "remote_deletes",
        [RATE_REMOTE_SENT] = "remote_bytes_sent",
        [RATE_REMOTE_RECEIVED] = "remote_bytes_received",
        [RATE_WAL_BYTES] = "wal_bytes",
        [RATE_WAL_SYNCS] = "wal_syncs",
        [RATE_WAL_COMMITS] = "wal_commits",
        [RATE_DEADLOCKS] = "deadlocks",
    };

    sample->time_ns = monotonic_ns();
    for (int i = 0; i < TOP_RATES; i++)
        sample->counts[i] = survey_stat(survey, names[i]);
}

static void
update_rates(struct top_frame *frame, struct sample *last)
{
    struct sample before = *last;

    sample_take(last, frame->survey);
    for (int i = 0; i < TOP_RATES; i++)
        frame->per_second[i] =
            (double) (last->counts[i] - before.counts[i]) * 1e9 / (double) (last->time_ns - before.time_ns);
}

/* False if it ended because the pool closed. */
static bool
watch(struct survey *survey, struct top_frame *frame, uint64_t interval_ns)
{
    struct sample last;

    sample_take(&last, survey);
    for (uint64_t due_ns = last.time_ns + FIRST_SAMPLE_NS;;) {
        uint64_t now_ns = monotonic_ns();

        inspect_pool(survey->inspector, &survey->pool);
        if (!survey->pool.open)
            return false;
        if (now_ns >= due_ns) {
            update_rates(frame, &last);
            top_draw(frame);
            due_ns = monotonic_ns() + interval_ns;
            continue;
        }

        uint64_t wait_ms = (due_ns - now_ns) / 1000000 + 1;

        timeout(wait_ms < POLL_MS ? (int) wait_ms : POLL_MS);

        int key = getch();

        /* A terminal that has gone away gives ERR at once, for ever. */
        if (key == 'q' || key == 'Q' || (key == ERR && !isatty(STDIN_FILENO)))
            return true;
        if (key == KEY_RESIZE)
            top_draw(frame);
    }
}

static int
watch_in_terminal(struct survey *survey, struct top_frame *frame, uint64_t interval_ns)
{
    (void) setlocale(LC_CTYPE, "");

    SCREEN *screen = newterm(NULL, stdout, stdin);

    if (!screen)
        return print_failure("cannot use this terminal: TERM is unset, or names no known type");
    cbreak();
    noecho();
    curs_set(0);
    top_set_colours();

    bool quit = watch(survey, frame, interval_ns);

    endwin();
    delscreen(screen);
    return quit ? EXIT_OK : print_failure("the pool in %s has stopped", frame->dir);
}

static int
top(const struct arguments *arguments)
{
    uint64_t interval_ns = 1000000000;
    struct survey survey;
    struct top_frame frame = {.survey = &survey, .dir = arguments->dir};
    int code;

    if (!arguments_seconds(arguments, TOP_INTERVAL, &interval_ns))
        return EXIT_MISUSE;
    if (survey_open(&survey, arguments->dir) != 0)
        return print_pool_failure();
    frame.usages = calloc(survey.pool.settings.max_files, sizeof *frame.usages);
    if (!frame.usages)
        code = print_failure("out of memory");
    else if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        code = print_failure("top needs a terminal; \"pinpool stats\" gives the figures without one");
    else
        code = watch_in_terminal(&survey, &frame, interval_ns);
    free(frame.usages);
    survey_close(&survey);
    return code;
}

const struct command top_command = {
    .name = "top",
    .summary = "watch the pool, live",
    .details = "Shows rates, the hit ratio, I/Os in flight, the backends, and a map of the\n"
               "buffers. Each of the most cached files has a letter and a colour there, and a\n"
               "dirty page is a capital. Press q to quit.",
    .example = "pinpool top -D data --interval 0.5",
    .options = {[TOP_INTERVAL] = {"interval", "S", "seconds between updates (default: 1)", 0}},
    .run = top,
};
