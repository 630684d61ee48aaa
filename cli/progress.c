/* progress.c - see progress.h. */
#include "cli/progress.h"

#include "base/clock.h"
#include "cli/cli.h"
#include "shmem/layout.h"

#include <stdio.h>
#include <unistd.h>

enum {
    TERMINAL_PAUSE_MS = 100,
    LOG_PAUSE_MS = 5000
};

void
progress_erase(void)
{
    if (isatty(STDERR_FILENO))
        (void) fputs("\r\033[K", stderr);
}

void
progress_show(struct progress *self, const char *doing, uint64_t done_bytes, uint64_t total_bytes)
{
    uint64_t now = clock_now();

    if (now < self->next_ns)
        return;

    bool is_on_terminal = isatty(STDERR_FILENO);

    self->next_ns = clock_after_ms(is_on_terminal ? TERMINAL_PAUSE_MS : LOG_PAUSE_MS);
    total_bytes = max_u64(done_bytes, total_bytes);
    progress_erase();
    (void) fprintf(stderr, "%s %s of %s (%.0f%%)%s", doing, format_bytes((double) done_bytes).text,
                   format_bytes((double) total_bytes).text,
                   100 * (double) done_bytes / (double) max_u64(total_bytes, 1), is_on_terminal ? "" : "\n");
}
