/* pinpool_life.c - times a pool's start, an attach, and the reclaiming of a killed backend. */
#include "bench/contestants/pinpool_part.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    REPEATS = 21,
    FALL_ASLEEP_US = 3000
};

static double
median_attach_ns(const struct trial *trial)
{
    double times[REPEATS];

    for (int i = 0; i < REPEATS; i++) {
        uint64_t start_ns = clock_ns();
        pp_backend *backend;

        require(pp_attach(trial->data_dir, &backend));
        times[i] = (double) (clock_ns() - start_ns);
        require(pp_detach(backend));
    }
    return quantile(times, REPEATS, 0.5);
}

/* Spoils block 0's stamp in an open edit, so that the waiter notices if it is not undone. */
static noreturn void
be_victim(const struct trial *trial, int ready_fd)
{
    pp_backend *backend;
    pp_file *file;
    pp_page page;
    void *stamp;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    require(pp_attach(trial->data_dir, &backend));
    require(pp_open(backend, trial->file, 0, &file));
    require(pp_pin(file, 0, PP_EXCLUSIVE, &page));
    require(pp_edit(&page, STAMP_OFFSET, sizeof(uint32_t), &stamp));
    *(uint32_t *) stamp = UINT32_MAX;
    if (write(ready_fd, "", 1) != 1)
        trial_fail("cannot write to a pipe: %s", strerror(errno));
    for (;;)
        pause();
}

static pid_t
start_victim(const struct trial *trial)
{
    int ready[2];
    char byte;

    if (pipe(ready) != 0)
        trial_fail("cannot make a pipe: %s", strerror(errno));

    pid_t victim = process_fork();

    if (victim == 0)
        be_victim(trial, ready[1]);
    close(ready[1]);
    if (read(ready[0], &byte, 1) != 1)
        trial_fail("the victim did not get its lock");
    close(ready[0]);
    return victim;
}

struct killing {
    pid_t victim;
    uint64_t signalled_ns, gone_ns;
};

static void *
kill_victim(void *arg)
{
    struct killing *killing = arg;

    usleep(FALL_ASLEEP_US);
    killing->signalled_ns = clock_ns();
    kill(killing->victim, SIGKILL);
    process_wait(killing->victim);
    killing->gone_ns = clock_ns();
    return NULL;
}

struct hand_overs {
    double after_gone[REPEATS], after_signal[REPEATS];
};

/* The waiter can have its page before the killer has seen the victim go: that counts as no time. */
static struct hand_overs
time_hand_overs(struct part *part)
{
    struct hand_overs times;

    for (int i = 0; i < REPEATS; i++) {
        struct killing killing = {.victim = start_victim(part->trial)};
        pthread_t killer;
        pp_page page;

        if (pthread_create(&killer, NULL, kill_victim, &killing) != 0)
            trial_fail("cannot start a thread");
        require(pp_pin(part->file, 0, PP_SHARED, &page));

        uint64_t locked_ns = clock_ns();

        page_read(page.data, 0);
        require(pp_release(&page));
        pthread_join(killer, NULL);
        times.after_gone[i] = (double) (locked_ns - MIN(locked_ns, killing.gone_ns));
        times.after_signal[i] = (double) (locked_ns - killing.signalled_ns);
    }
    return times;
}

void
life_hand_over(struct part *part)
{
    struct hand_overs times = time_hand_overs(part);

    trial_record(part->trial, "after_gone_ns", quantile(times.after_gone, REPEATS, 0.5));
    trial_record(part->trial, "worst_after_gone_ns", quantile(times.after_gone, REPEATS, 1));
    trial_record(part->trial, "after_signal_ns", quantile(times.after_signal, REPEATS, 0.5));
}

void
life_measure(struct part *part)
{
    struct trial *trial = part->trial;

    trial_record(trial, "start_ns", (double) (part->ready_ns - part->launched_ns));
    trial_record(trial, "attach_ns", median_attach_ns(trial));
    trial_record(trial, "checkpoint_ns", pages_checkpoint(part));

    struct hand_overs times = time_hand_overs(part);

    trial_record(trial, "reclaim_ns", quantile(times.after_signal, REPEATS, 0.5));
}
