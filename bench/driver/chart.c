/*
 * chart.c - one bar for each ratio that has a peer and a target, on a logarithmic axis that starts at 1x.
 * All of its text comes from rows.c, and needs no escaping.
 */
#include "bench/driver/chart.h"

#include "bench/driver/results.h"
#include "bench/driver/table.h"
#include "bench/trial/trial.h"

#include <errno.h>
#include <math.h>
#include <string.h>

enum {
    WIDTH = 940,
    TOP = 78,
    LINE_HEIGHT = 22,
    LABELS_END = 320,
    AXIS_START = 335,
    DOUBLING_WIDTH = 44,
    LEAST_POWER = -4,
    GREATEST_POWER = 5,
    VALUES_START = AXIS_START + (GREATEST_POWER - LEAST_POWER) * DOUBLING_WIDTH + 14
};

static double
place_of(double ratio)
{
    return AXIS_START + (fmin(fmax(log2(ratio), LEAST_POWER), GREATEST_POWER) - LEAST_POWER) * DOUBLING_WIDTH;
}

static void
draw_label(FILE *out, int y, const char *title, const char *figure)
{
    print(out, "<text x='%d' y='%d' text-anchor='end'>", LABELS_END, y + 4);
    for (; *title != '\0'; title++)
        if (*title != '`')
            print(out, "%c", *title);
    if (figure != NULL)
        print(out, ", %.*s", (int) strcspn(figure, ":"), figure);
    print(out, "</text>\n");
}

static void
draw_bar(FILE *out, int y, const struct goal *goal, const struct ratio *ratio)
{
    double even = place_of(1);
    double end = place_of(ratio->median);

    print(out, "<rect x='%.1f' y='%d' width='%.1f' height='14' fill='%s'/>\n", fmin(even, end), y - 7,
          fmax(fabs(end - even), 1), ratio->median >= goal->target ? "#4c8ed9" : "#e8a33d");
    print(out, "<path d='M%.1f %dH%.1f' stroke='#24292f'/>\n", place_of(ratio->least), y,
          place_of(ratio->greatest));
    print(out, "<path d='M%.1f %dv18' stroke='#cf222e' stroke-width='2'/>\n", place_of(goal->target), y - 9);
    print(out, "<text x='%d' y='%d'><tspan font-weight='bold'>%sx</tspan> %s</text>\n", VALUES_START, y + 4,
          cell_number(ratio->median).text, contestants[ratio->against].title);
}

/* Returns where the bars end. Draws nothing if `out` is NULL. */
static int
draw_bars(FILE *out, const json_t *results)
{
    int y = TOP;
    struct ratio ratio;

    for (const struct row *row = rows; row < rows + row_count; row++) {
        for (const struct goal *goal = row->goals; goal < row->goals + MAX_GOALS; goal++) {
            if ((goal->against & PEERS) == 0 || goal->target == 0 ||
                !result_ratio(results_row(results, row), goal, &ratio))
                continue;
            if (out != NULL) {
                draw_label(out, y, row->title, goal->figure);
                draw_bar(out, y, goal, &ratio);
            }
            y += LINE_HEIGHT;
        }
    }
    return y;
}

static void
draw_frame(FILE *out, int bottom)
{
    print(out, "<rect width='100%%' height='100%%' fill='#fff'/>\n"
               "<text x='16' y='26' font-size='15' font-weight='bold'>"
               "pinpool's speed over the best peer's</text>\n"
               "<text x='16' y='46'>Bar: median of the rounds, amber if short of the target. "
               "Black line: slowest to fastest round. Red mark: target.</text>\n");
    for (int power = LEAST_POWER; power <= GREATEST_POWER; power++) {
        double x = place_of(exp2(power));

        print(out, "<path d='M%.0f %dV%d' stroke='%s'/>\n", x, TOP - 14, bottom - 8,
              power == 0 ? "#57606a" : "#d8dee4");
        print(out, "<text x='%.0f' y='%d' text-anchor='middle'>%.2gx</text>\n", x, bottom + 8, exp2(power));
    }
}

void
chart_save(const json_t *results, const char *path)
{
    int bottom = draw_bars(NULL, results);
    FILE *out = fopen(path, "w");

    if (out == NULL)
        trial_fail("cannot write %s: %s", path, strerror(errno));
    print(out,
          "<svg xmlns='http://www.w3.org/2000/svg' width='%d' viewBox='0 0 %d %d' "
          "font-family='Helvetica, Arial, sans-serif' font-size='12' fill='#24292f'>\n",
          WIDTH, WIDTH, bottom + 22);
    draw_frame(out, bottom);
    draw_bars(out, results);
    print(out, "</svg>\n");
    if (ferror(out) || fclose(out) != 0)
        trial_fail("cannot write %s", path);
}
