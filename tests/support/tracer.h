/* tracer.h - takes a process from one entry to or exit from a system call to the next, and kills it there. */
#ifndef TESTS_SUPPORT_TRACER_H
#define TESTS_SUPPORT_TRACER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Leaves it stopped. */
void tracer_seize(pid_t pid);
/* Past that many such boundaries, and then instructions. False if a child of ours ends first; it is not
 * reaped. */
bool tracer_advance(pid_t pid, uint64_t boundaries, uint64_t instructions);
/* Its parent hears of the death only after this. */
void tracer_kill(pid_t pid);

#endif
