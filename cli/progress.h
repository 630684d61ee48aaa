/* progress.h - a line on stderr: redrawn on a terminal, and elsewhere added every few seconds. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <stdint.h>

/* All zero at first. */
struct progress {
    uint64_t next_ns;
};

void progress_show(struct progress *self, const char *doing, uint64_t done_bytes, uint64_t total_bytes);
void progress_erase(void);

#endif
