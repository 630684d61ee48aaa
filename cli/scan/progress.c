/* progress.c - a scan's progress bar. */
#include "cli/scan/scan.h"

#include <stdio.h>

#define ERASE_LINE "\r\033[K"

enum {
    PROGRESS_INTERVAL_NS = 100 * 1000 * 1000
};

void
progress_draw(struct progress *progress, uint64_t pages_done)
{
    static const char bar[] = "##############################";
    int width = sizeof bar - 1;
    uint64_t now_ns = monotonic_ns();

    if (now_ns - progress->drawn_ns < PROGRESS_INTERVAL_NS)
        return;
    progress->drawn_ns = now_ns;

    double fraction = (double) pages_done / (double) progress->total_pages;
    double seconds = (double) (now_ns - progress->started_ns + 1) / 1e9;

    (void) fprintf(stderr, ERASE_LINE "[%-*.*s] %3.0f%%  %s/s", width, (int) (fraction * width), bar,
                   fraction * 100, format_bytes((double) (pages_done * progress->page_bytes) / seconds).text);
}

void
progress_hide(void)
{
    (void) fputs(ERASE_LINE, stderr);
}
