/* trial.c - the file that a trial's processes share. */
#include "bench/trial/trial.h"

#include "bench/trial/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

static struct trial *current;

struct trial *
trial_open(const char *path)
{
    int fd = file_open(path, O_RDWR);
    void *mapping = mmap(NULL, sizeof *current, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (mapping == MAP_FAILED)
        trial_fail("cannot map %s: %s", path, strerror(errno));
    close(fd);
    current = mapping;
    return current;
}

struct trial *
trial_from_arguments(int argc, char **argv)
{
    if (argc != 2)
        trial_fail("%s is run by the benchmark's driver: see docs/performance.md", argv[0]);
    return trial_open(argv[1]);
}

__attribute__((format(printf, 2, 0))) static noreturn void
give_up(enum outcome outcome, const char *format, va_list arguments)
{
    int fine = OUTCOME_FINE;

    if (current == NULL) {
        (void) fputs("bench: ", stderr);
        (void) vfprintf(stderr, format, arguments);
        (void) fputc('\n', stderr);
    } else if (atomic_compare_exchange_strong(&current->outcome, &fine, (int) outcome)) {
        (void) vsnprintf(current->message, sizeof current->message, format, arguments);
    }
    _exit(1);
}

void
trial_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    give_up(OUTCOME_FAILED, format, arguments);
}

void
trial_missing(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    give_up(OUTCOME_MISSING, format, arguments);
}

void
trial_meet(struct trial *trial)
{
    unsigned processes = trial->job.processes;
    unsigned all_here = (atomic_fetch_add(&trial->arrivals, 1) / processes + 1) * processes;

    while (atomic_load(&trial->arrivals) < all_here) {
        if (atomic_load(&trial->outcome) != OUTCOME_FINE)
            _exit(1);
        usleep(200);
    }
}

void
trial_record(struct trial *trial, const char *name, double value)
{
    if (trial->figure_count == MAX_FIGURES)
        trial_fail("more than %d figures", MAX_FIGURES);

    struct figure *figure = &trial->figures[trial->figure_count++];

    FORMAT(figure->name, "%s", name);
    figure->value = value;
}

void
trial_record_laps(struct trial *trial)
{
    struct lap all = trial->laps[0];

    for (unsigned i = 1; i < trial->job.processes; i++) {
        all.start_ns = MIN(all.start_ns, trial->laps[i].start_ns);
        all.end_ns = MAX(all.end_ns, trial->laps[i].end_ns);
        all.steps += trial->laps[i].steps;
    }
    trial_record(trial, "ns", (double) (all.end_ns - all.start_ns) / (double) all.steps);
}

void
trial_fork(struct trial *trial, trial_part_fn *part)
{
    pid_t children[MAX_PROCESSES];
    unsigned count = trial->job.processes;
    bool succeeded = true;

    for (unsigned i = 0; i < count; i++) {
        children[i] = process_fork();
        if (children[i] == 0) {
            part(trial, i);
            _exit(0);
        }
    }
    for (unsigned i = 0; i < count; i++)
        succeeded &= process_wait(children[i]);
    if (!succeeded)
        trial_fail("one of the processes failed");
}
