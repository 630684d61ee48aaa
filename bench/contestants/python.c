/* python.c - has python.py time the package's pread, beside a pool, or os.pread. */
#include "bench/contestants/pinpool_part.h"
#include "bench/contestants/pool_settings.h"

#include <stdlib.h>
#include <string.h>

static int
run_python(pp_backend *backend, int index, void *arg)
{
    struct trial *trial = arg;
    char script[PATH_MAX];
    char package[PATH_MAX];
    char numbers[4][NAME_BYTES];
    char output[NAME_BYTES];
    const char *argv[] = {PYTHON,
                          FORMAT(script, "%s/bench/contestants/python.py", trial->build_dir),
                          backend != NULL ? "pinpool" : "os",
                          trial->data_dir,
                          trial->file,
                          FORMAT(numbers[0], "%u", trial->job.pages),
                          FORMAT(numbers[1], "%d", STAMP_OFFSET),
                          FORMAT(numbers[2], "%" PRIu64, trial->duration_ns),
                          FORMAT(numbers[3], "%" PRIu64, trial->seed),
                          NULL};

    (void) index;
    setenv("PYTHONPATH", FORMAT(package, "%s/python", trial->build_dir), 1);
    if (!process_capture(argv, output, sizeof output))
        trial_fail("%s failed", script);
    trial_record(trial, "ns", strtod(output, NULL));
    return 0;
}

int
main(int argc, char **argv)
{
    struct trial *trial = trial_from_arguments(argc, argv);

    if (strcmp(trial->variant, "syscalls") == 0)
        return run_python(NULL, 0, trial);
    if (require(pp_run(trial->data_dir, pool_settings(trial), 1, run_python, trial)) > 0)
        trial_fail("a backend failed: see %s/pinpool.log", trial->data_dir);
    return 0;
}
