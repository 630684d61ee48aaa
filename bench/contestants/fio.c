/* fio.c - what the disk gives to direct reads at the others' depth, with no cache in the way. */
#include "bench/trial/system.h"
#include "bench/trial/trial.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <unistd.h>

/* A sequential job reads as much at a time as the others' default io_combine_limit. */
static bool
run_fio(const struct trial *trial, char *output, size_t output_bytes)
{
    const struct job *job = &trial->job;
    char options[7][NAME_BYTES * 2];
    const char *argv[] = {"fio",
                          "--name=bench",
                          "--output-format=json",
                          "--readonly",
                          "--thread",
                          "--direct=1",
                          "--invalidate=0",
                          "--norandommap",
                          "--time_based",
                          "--gtod_reduce=1",
                          "--disk_util=0",
                          job->sequential ? "--rw=read" : "--rw=randread",
                          job->sequential ? "--bs=128k" : "--bs=8k",
                          FORMAT(options[0], "--filename=%s", trial->file),
                          FORMAT(options[1], "--ioengine=%s", trial->variant),
                          FORMAT(options[2], "--iodepth=%d", IO_DEPTH),
                          FORMAT(options[3], "--size=%" PRIu64, (uint64_t) job->pages * PAGE_BYTES),
                          FORMAT(options[4], "--runtime=%" PRIu64 "us", trial->duration_ns / 1000),
                          FORMAT(options[5], "--ramp_time=%" PRIu64 "us", trial->duration_ns / 8000),
                          FORMAT(options[6], "--randseed=%" PRIu64, trial->seed),
                          NULL};

    return process_capture(argv, output, output_bytes);
}

int
main(int argc, char **argv)
{
    static char output[1 << 16];
    struct trial *trial = trial_from_arguments(argc, argv);
    double bytes_per_second;

    if (!process_capture((const char *[]){"fio", "--version", NULL}, trial->version, sizeof trial->version))
        trial_missing("fio is not installed");
    if (chdir(trial->data_dir) != 0)
        trial_fail("cannot enter %s: %s", trial->data_dir, strerror(errno));
    if (!run_fio(trial, output, sizeof output))
        trial_missing("fio's %s engine does not work here", trial->variant);

    json_t *report = json_loads(output, 0, NULL);

    if (json_unpack(report, "{s:[{s:{s:F}}]}", "jobs", "read", "bw_bytes", &bytes_per_second) != 0 ||
        bytes_per_second <= 0)
        trial_fail("fio's output gives no read rate: %.200s", output);
    trial_record(trial, "ns", 1e9 * PAGE_BYTES / bytes_per_second);
    json_decref(report);
    return 0;
}
