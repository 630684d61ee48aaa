/*
 * trial.h - one contestant doing one job once.
 *
 * The driver writes a struct trial into a file, and runs the contestant's program on it. Every process
 * that takes part maps that file, to learn the job, to start together and to leave its figures.
 */
#ifndef BENCH_TRIAL_TRIAL_H
#define BENCH_TRIAL_TRIAL_H

#include "bench/trial/job.h"

#include <limits.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdnoreturn.h>
#include <sys/types.h>

enum {
    MAX_FIGURES = 96,
    NAME_BYTES = 64,
    MESSAGE_BYTES = 2048
};

enum outcome {
    OUTCOME_FINE,
    OUTCOME_MISSING, /* the contestant cannot do this job here */
    OUTCOME_FAILED
};

struct figure {
    char name[NAME_BYTES];
    double value;
};

/* What one process did while the clock ran. */
struct lap {
    uint64_t start_ns, end_ns, steps;
};

struct trial {
    /* From the driver. Paths are absolute. */
    struct job job;
    uint64_t seed;
    uint64_t duration_ns;
    char variant[NAME_BYTES];     /* the program's own choice: an io_method, a fio engine */
    char settings[MESSAGE_BYTES]; /* more of pinpool's, as "name=value,name=value" */
    char path[PATH_MAX];          /* of this file */
    char build_dir[PATH_MAX];     /* has the command and the SQLite extension */
    char data_dir[PATH_MAX];
    char file[PATH_MAX];         /* pinpool's and the plain peers' data, relative to data_dir */
    char bucket[PATH_MAX];       /* the `remote` setting, or empty */
    char postgres_dir[PATH_MAX]; /* the clusters, the extension, and a link to each finished table */
    char postgres_bin[PATH_MAX];
    unsigned postgres_major;
    bool is_published; /* an earlier trial has put the pages in `bucket` */

    /* From the contestant. Each process writes its own lap, and one at a time writes the figures. */
    atomic_uint arrivals;
    atomic_bool is_over; /* for a process that only keeps another company */
    atomic_int outcome;
    char message[MESSAGE_BYTES]; /* by the first to give up */
    char version[NAME_BYTES];
    struct lap laps[MAX_PROCESSES];
    unsigned figure_count;
    struct figure figures[MAX_FIGURES];
};

/* Maps the file. From then on this process's failures are recorded in it. */
struct trial *trial_open(const char *path);
/* The same, for a program whose one argument is the file. */
struct trial *trial_from_arguments(int argc, char **argv);

/* Both end this process, and the others at their next trial_meet(). */
noreturn void trial_fail(const char *format, ...) __attribute__((format(printf, 1, 2), cold));
noreturn void trial_missing(const char *format, ...) __attribute__((format(printf, 1, 2), cold));

/* Waits until all the job's processes are here. */
void trial_meet(struct trial *trial);
void trial_record(struct trial *trial, const char *name, double value);
/* Records "ns": from the first start to the last end, over the steps of all the processes. */
void trial_record_laps(struct trial *trial);

/* Runs `part` in each of job.processes children, and waits for them. */
typedef void trial_part_fn(struct trial *trial, unsigned index);
void trial_fork(struct trial *trial, trial_part_fn *part);

#endif
