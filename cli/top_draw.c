/* top_draw.c - draws one frame of `pinpool top`, to fit the terminal. */
#include "cli/top.h"

#include "base/text.h"

#include <curses.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    FILE_COLOURS = 6,    /* and so the most files that get a letter */
    MAX_SAMPLED = 65536, /* buffers looked at for the legend; a larger pool's figures are estimates */
    RATE_ROWS = 7,
    LINE_BYTES = 2048
};

struct legend {
    const struct file_usage *files;
    int count;
    uint32_t scale; /* buffers that each sampled one stands for */
};

void
top_set_colours(void)
{
    static const short colours[FILE_COLOURS] = {COLOR_GREEN,   COLOR_CYAN, COLOR_YELLOW,
                                                COLOR_MAGENTA, COLOR_BLUE, COLOR_RED};

    start_color();
    use_default_colors();
    for (int i = 0; i < FILE_COLOURS; i++)
        init_pair((short) (i + 1), colours[i], -1);
}

/* Inert, and cut at the right edge: no character is wider in columns than in bytes. */
__attribute__((format(printf, 2, 3))) static void
draw_line(int row, const char *format, ...)
{
    char line[LINE_BYTES];
    char escaped[LINE_BYTES];
    va_list values;

    va_start(values, format);
    (void) vsnprintf(line, sizeof line, format, values);
    va_end(values);
    mvaddstr(row, 0, text_escape(escaped, COLS < LINE_BYTES ? (size_t) COLS + 1 : LINE_BYTES, line));
}

static void
highlight(int row, attr_t attributes)
{
    mvchgat(row, 0, -1, attributes, 0, NULL);
}

static void
draw_title(const struct top_frame *frame)
{
    const struct pool_info *pool = &frame->survey->pool;
    const struct settings *settings = &pool->settings;

    draw_line(0, "pinpool  up %s  %s  %s%s  %s", format_duration((double) pool->uptime_ms * 1e6).text,
              format_bytes((double) settings->shared_buffers * settings->page_size).text,
              settings_io_method_name(settings->io_method), settings->io_direct ? ", direct" : "",
              frame->dir);
    highlight(0, A_REVERSE);
}

static struct short_text
format_share(double part, double whole)
{
    struct short_text share = {"-"};

    if (whole > 0)
        (void) snprintf(share.text, sizeof share.text, "%.1f%%", 100 * part / whole);
    return share;
}

static void
draw_rates(const struct top_frame *frame)
{
    const struct survey *survey = frame->survey;
    const double *rate = frame->per_second;
    double page_bytes = survey->pool.settings.page_size;
    double buffers = survey->pool.settings.shared_buffers;

    draw_line(1, "hits    %7s/s   misses  %9s/s   hit ratio  %6s    evicted %7s/s",
              format_count(rate[RATE_HITS]).text, format_count(rate[RATE_MISSES]).text,
              format_share(rate[RATE_HITS], rate[RATE_HITS] + rate[RATE_MISSES]).text,
              format_count(rate[RATE_EVICTIONS]).text);
    draw_line(2, "reads   %7s/s   read    %9s/s   I/O depth  %6" PRIu64 "    syncs   %7s/s",
              format_count(rate[RATE_READS]).text, format_bytes(rate[RATE_BLOCKS_READ] * page_bytes).text,
              survey_stat(survey, "ios_in_flight"), format_count(rate[RATE_SYNCS]).text);
    draw_line(3, "writes  %7s/s   written %9s/s   I/O waits  %6s/s  commits %7s/s",
              format_count(rate[RATE_WRITES]).text, format_bytes(rate[RATE_BLOCKS_WRITTEN] * page_bytes).text,
              format_count(rate[RATE_IO_WAITS]).text, format_count(rate[RATE_COMMITS]).text);
    draw_line(4, "used    %7s     dirty   %9s     lock waits %6s/s  pinned  %7" PRIu64,
              format_share((double) survey_stat(survey, "used_buffers"), buffers).text,
              format_share((double) survey_stat(survey, "dirty_buffers"), buffers).text,
              format_count(rate[RATE_LOCK_WAITS]).text, survey_stat(survey, "pinned_buffers"));
}

static void
draw_log(const struct top_frame *frame)
{
    const double *rate = frame->per_second;
    struct short_text group = {"-"};

    if (rate[RATE_WAL_SYNCS] > 0)
        (void) snprintf(group.text, sizeof group.text, "%.1f", rate[RATE_WAL_COMMITS] / rate[RATE_WAL_SYNCS]);
    draw_line(5, "log   %9s/s   log syncs %7s/s   commits/sync %6s  deadlocks %5s/s",
              format_bytes(rate[RATE_WAL_BYTES]).text, format_count(rate[RATE_WAL_SYNCS]).text, group.text,
              format_count(rate[RATE_DEADLOCKS]).text);
}

/* Returns how many rows it took. */
static int
draw_remote(const struct top_frame *frame, int row)
{
    const struct survey *survey = frame->survey;
    const double *rate = frame->per_second;
    struct remote_info remote;

    if (!inspect_remote(survey->inspector, &remote))
        return 0;
    draw_line(
        row, "%-8s lag %7s  requests %6s/s   sent %9s/s   received %8s/s", remote.role,
        format_duration((double) survey_stat(survey, "remote_lag_ms") * 1e6).text,
        format_count(rate[RATE_REMOTE_READS] + rate[RATE_REMOTE_WRITES] + rate[RATE_REMOTE_DELETES]).text,
        format_bytes(rate[RATE_REMOTE_SENT]).text, format_bytes(rate[RATE_REMOTE_RECEIVED]).text);
    if (!*remote.last_error)
        return 1;
    draw_line(row + 1, "last error, %" PRId64 " s ago: %s",
              (int64_t) time(NULL) - (int64_t) survey_stat(survey, "remote_last_error_time"),
              remote.last_error);
    return 2;
}

static struct legend
legend_make(const struct top_frame *frame, int rows)
{
    const struct settings *settings = &frame->survey->pool.settings;
    struct legend legend = {.files = frame->usages,
                            .scale = (settings->shared_buffers - 1) / MAX_SAMPLED + 1};
    struct buffer_info buffer;

    memset(frame->usages, 0, settings->max_files * sizeof *frame->usages);
    for (uint32_t i = 0; i < settings->shared_buffers; i += legend.scale)
        if (inspect_buffer(frame->survey->inspector, i, &buffer))
            file_usage_count(&frame->usages[buffer.file], &buffer);
    file_usage_sort(frame->usages, settings->max_files);
    while (legend.count < rows && legend.count < FILE_COLOURS &&
           (uint32_t) legend.count < settings->max_files && legend.files[legend.count].buffers > 0)
        legend.count++;
    return legend;
}

/* Letters go by the files' numbers, not their ranks, so that two of similar size do not keep swapping. */
static chtype
legend_symbol(const struct legend *legend, uint32_t file, bool dirty)
{
    bool listed = false;
    int letter = 0;

    for (int i = 0; i < legend->count; i++) {
        listed |= legend->files[i].file == file;
        letter += legend->files[i].file < file;
    }
    if (!listed)
        return dirty ? 'X' | A_REVERSE : 'x';
    return (dirty ? ('A' + letter) | A_REVERSE : (chtype) ('a' + letter)) | COLOR_PAIR(letter + 1);
}

/* A cell shows the first of the buffers that it stands for. */
static void
draw_map(const struct survey *survey, const struct legend *legend, int first_row, int rows)
{
    uint64_t cells = (uint64_t) rows * (uint64_t) COLS;
    struct buffer_info buffer;

    for (uint64_t cell = 0; cell < cells; cell++) {
        uint32_t index = (uint32_t) (cell * survey->pool.settings.shared_buffers / cells);
        bool used = inspect_buffer(survey->inspector, index, &buffer);

        mvaddch(first_row + (int) (cell / COLS), (int) (cell % COLS),
                used ? legend_symbol(legend, buffer.file, buffer.dirty) : '.' | A_DIM);
    }
}

static void
draw_legend(const struct survey *survey, const struct legend *legend, int row)
{
    double sampled_bytes = (double) legend->scale * survey->pool.settings.page_size;
    struct file_info file;

    draw_line(row, "      CACHED      DIRTY  FILE        (capital: dirty, x: other files, dot: free)");
    highlight(row, A_BOLD);
    for (int i = 0; i < legend->count; i++) {
        const struct file_usage *usage = &legend->files[i];
        const char *path = survey_path(survey, usage->file, &file);

        draw_line(++row, "  %10s %10s  %s", format_bytes(usage->buffers * sampled_bytes).text,
                  format_bytes(usage->dirty * sampled_bytes).text, path ? path : "-");
        mvaddch(row, 0, legend_symbol(legend, usage->file, false));
    }
}

static void
draw_backend(const struct survey *survey, const struct process_info *process, int row)
{
    pid_t holder = survey_pid(survey, process->holder_slot);
    char held[32] = "";

    if (holder != INSPECT_NOBODY)
        (void) snprintf(held, sizeof held, ", held by %d", holder);
    draw_line(row, "%8d  %-8s %4u  %s%s", process->pid, process->role, process->pins,
              process->waits_for ? process->waits_for : "-", held);
}

/* Those that wait come first, then those with pins, since not all may fit. */
static void
draw_backends(const struct survey *survey, uint64_t backends, int row)
{
    bool shown[MAX_BACKENDS] = {false};
    struct process_info process;

    draw_line(row, "     PID  ROLE     PINS  WAITS FOR   (backends: %" PRIu64 " of %u)", backends,
              survey->pool.settings.max_backends);
    highlight(row++, A_BOLD);
    for (int pass = 0; pass < 3; pass++) {
        for (uint32_t slot = 0; slot < survey->pool.settings.max_backends && row < LINES; slot++) {
            if (shown[slot] || !inspect_process(survey->inspector, slot, &process))
                continue;
            shown[slot] = process.waits_for || (pass == 1 && process.pins > 0) || pass == 2;
            if (shown[slot])
                draw_backend(survey, &process, row++);
        }
    }
}

void
top_draw(const struct top_frame *frame)
{
    erase();
    draw_title(frame);
    draw_rates(frame);
    draw_log(frame);

    int map_row = RATE_ROWS + draw_remote(frame, RATE_ROWS - 1);
    int free_rows = LINES > map_row + 2 ? LINES - map_row - 2 : 0; /* two are headings */
    struct legend legend = legend_make(frame, free_rows / 4);
    uint64_t backends = survey_stat(frame->survey, "backends");
    int backend_rows = backends < (uint64_t) free_rows / 3 ? (int) backends : free_rows / 3;
    int map_rows = free_rows - legend.count - backend_rows;

    draw_map(frame->survey, &legend, map_row, map_rows);
    draw_legend(frame->survey, &legend, map_row + map_rows);
    draw_backends(frame->survey, backends, map_row + map_rows + 1 + legend.count);
    refresh();
}
