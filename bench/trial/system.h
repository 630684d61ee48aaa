/* system.h - the clock, text, files and processes, for code that calls trial_fail() on any error. */
#ifndef BENCH_TRIAL_SYSTEM_H
#define BENCH_TRIAL_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define FORMAT(array, ...) format_into((array), sizeof(array), __VA_ARGS__)

uint64_t clock_ns(void);
char *format_into(char *to, size_t to_bytes, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Sorts the values. `fraction` is 0 for the least, 0.5 for the median and 1 for the greatest. */
double quantile(double *values, size_t count, double fraction);

int file_open(const char *path, int flags);
void file_system_sync(const char *path);
/* As work.h lays them out. The name appears only once they are all there. */
void pages_file_make(const char *path, uint32_t count);

/* Both act on the first `bytes` of a file, which go on in PATH.1, PATH.2, ... if it has segments. */
void os_cache_fill(const char *path, uint64_t bytes);
void os_cache_drop(const char *path, uint64_t bytes);

/* Zeroed, and shared with later children. */
void *memory_shared(size_t bytes);

pid_t process_fork(void);
/* True if it exited with 0. */
bool process_wait(pid_t pid);
/* Runs a program, and keeps the start of its standard output without the last newline. True as above. */
bool process_capture(const char *const argv[], char *output, size_t output_bytes);

#endif
