/* children.c - the processes that the launcher forks, and the rings that it makes for them beforehand. */
#include "proc/launcher_state.h"

#include "aio/ring.h"
#include "proc/backend.h"
#include "storage/witness.h"
#include "storage/write_lock.h"
#include "worker/worker.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WORKER_RING_ENTRIES = 256,
    RESTART_PAUSE_MS = 100
};

static uint32_t
worker_count(const struct launcher *self)
{
    return member_launcher_slot(&self->pool.member) - self->pool.member.max_backends;
}

static int
make_rings_for(struct aio *aio, uint32_t first, uint32_t end, uint32_t entries)
{
    int status = 0;

    for (uint32_t slot = first; status == 0 && slot < end; slot++)
        status = slot == member_file_worker_slot(aio->member) ? 0 : ring_create(entries, &aio->rings[slot]);
    for (uint32_t slot = first; status < 0 && slot < end; slot++) {
        ring_destroy(aio->rings[slot]);
        aio->rings[slot] = NULL;
    }
    return status;
}

/* Settles io_method=auto. Forked backends get the first slots. */
int
children_make_rings(struct launcher *self)
{
    struct aio *aio = &self->pool.aio;
    struct member *member = &self->pool.member;
    uint32_t *method = &member->settings.io_method;

    if (*method == IO_METHOD_SYNC)
        return 0;
    aio->rings = calloc(member->slot_count, sizeof(struct ring *));
    if (!aio->rings)
        return fail_os(ENOMEM, "cannot start the pool");

    int status = make_rings_for(aio, member->max_backends, member_launcher_slot(member), WORKER_RING_ENTRIES);

    if (status == 0 && *method != IO_METHOD_WORKER)
        status = make_rings_for(aio, 0, (uint32_t) self->launch->backends, aio->slot_handles - 1);
    if (status < 0 && *method == IO_METHOD_IO_URING)
        return fail(-status, "io_method=io_uring cannot be used: %s", error_message());
    if (*method == IO_METHOD_AUTO)
        *method = status == 0 ? IO_METHOD_IO_URING : IO_METHOD_WORKER;
    self->pool.header->settings.io_method = *method;
    first_error_note(&self->ring_refusal, status);
    return 0;
}

void
children_free_rings(struct launcher *self)
{
    struct aio *aio = &self->pool.aio;

    for (uint32_t slot = 0; aio->rings && slot < self->pool.member.slot_count; slot++)
        ring_destroy(aio->rings[slot]);
    free(aio->rings);
    aio->rings = NULL;
}

static void
shed_launcher(struct launcher *self)
{
    peers_free(self);
    descriptor_close(&self->listen_fd);
    descriptor_close(&self->signal_fd);
    descriptor_close(&self->segment_fd);
}

static sem_t *own_semaphore;

static void
wake_self(int signal)
{
    (void) signal;
    sem_post(own_semaphore);
}

/* The launcher's lifeline tells of its death. The signal only makes a sleeping worker look. */
static void
wake_when_orphaned(struct slot *slot)
{
    sigset_t signals;

    own_semaphore = &slot->semaphore;
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = wake_self, .sa_flags = SA_RESTART}, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR2);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    prctl(PR_SET_PDEATHSIG, SIGUSR2);
}

static int
be_worker(struct launcher *self, uint32_t slot)
{
    struct pool *pool = &self->pool;
    struct slot *entry = &pool->member.slots[slot];

    shed_launcher(self);
    wake_when_orphaned(entry);
    lifeline_hold(&entry->lifeline);
    if (pool_join(pool, slot) < 0) {
        member_log(&pool->member, "a worker cannot start: %s", error_message());
        return EXIT_FAILURE;
    }
    worker_join(&pool->bufmgr);
    worker_run(&pool->bufmgr, pool->board);
    if (!word_load(&pool->member.roster->dismissed))
        heir_take_over(pool);
    return EXIT_SUCCESS;
}

int
children_start_workers(struct launcher *self)
{
    struct member *member = &self->pool.member;

    for (uint32_t i = 0; i < worker_count(self); i++) {
        uint32_t slot = member->max_backends + i;

        if (self->workers[i])
            continue;
        member_prepare_slot(member, slot, member_worker_role(member, slot), 0);
        write_locks_serve(&self->pool.storage);

        pid_t pid = fork();

        if (pid == 0)
            _exit(be_worker(self, slot));
        if (pid < 0) {
            self->restart_after = clock_after_ms(RESTART_PAUSE_MS);
            return fail_errno("cannot fork a worker");
        }
        self->workers[i] = pid;
        word_store(&member->slots[slot].pid, (AO_t) pid);
    }
    self->restart_after = NO_DEADLINE;
    return 0;
}

static int
be_backend(struct launcher *self, struct conversation *conversation, int index)
{
    struct rlimit files = self->caller_files;
    struct pp_backend *backend;
    bool detached = false;

    shed_launcher(self);
    descriptor_close(&self->lock_fd);
    descriptor_close(&self->pool.member.log_fd);
    witness_close_sockets(&self->pool.storage);
    write_locks_free(&self->pool.storage);
    /* The rings that it inherits should not come out of its program's allowance. */
    files.rlim_cur =
        min_u64(files.rlim_max, files.rlim_cur + (rlim_t) self->launch->backends + worker_count(self));
    setrlimit(RLIMIT_NOFILE, &files);
    sigaction(SIGCHLD, &self->caller_on_child, NULL);
    sigprocmask(SIG_SETMASK, &self->caller_mask, NULL);

    if (backend_start(conversation, &self->pool, &backend) < 0)
        return EXIT_FAILURE;
    backend->detached = &detached;

    int result = self->launch->fn(backend, index, self->launch->arg);

    if (!detached)
        backend_detach(backend);
    return fflush(NULL) == 0 && result == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* It is watched just as an attached one is. */
static int
start_backend(struct launcher *self, int index)
{
    int sockets[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
        return fail_errno("cannot start backend %d", index);

    struct peer *peer = peers_add(self, sockets[0]);
    int lease = peers_admit(self, peer, ROLE_FORKED, 0);
    pid_t pid = lease < 0 ? lease : fork();

    if (pid == 0)
        _exit(be_backend(
            self, &(struct conversation){self->pool.storage.dir_fd, sockets[1], {-1, lease}, peer->slot},
            index));

    int status = lease < 0 ? lease : pid < 0 ? fail_errno("cannot fork backend %d", index) : 0;

    close(sockets[1]);
    if (lease >= 0)
        close(lease);
    if (status == 0) {
        peer->pidfd = (int) syscall(SYS_pidfd_open, pid, 0);
        word_store(&self->pool.member.slots[peer->slot].pid, (AO_t) pid);
        self->running_backends++;
    }
    return status;
}

int
children_start_backends(struct launcher *self)
{
    int status = 0;

    /* The first ones must not take the whole pool for their fair share while the rest are being forked. */
    word_add(&self->pool.member.roster->backends, (AO_t) self->launch->backends);
    for (int index = 0; status == 0 && index < self->launch->backends; index++)
        status = start_backend(self, index);
    word_add(&self->pool.member.roster->backends, (AO_t) -self->launch->backends);
    return status;
}

static void
bury_worker(struct launcher *self, uint32_t worker, int status)
{
    struct member *member = &self->pool.member;
    uint32_t slot = member->max_backends + worker;
    char cause[64];

    self->workers[worker] = 0;
    if (self->stage != STAGE_DISMISSING) {
        (void) snprintf(cause, sizeof cause,
                        WIFSIGNALED(status) ? "was killed by signal %d" : "exited with status %d",
                        WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
        pool_reclaim(&self->pool, slot, cause);
        member_count(member, COUNT_WORKERS_RESTARTED, 1);
        /* One that ended by itself would probably do so again at once. */
        self->restart_after = min_u64(self->restart_after, WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL
                                                               ? 0
                                                               : clock_after_ms(RESTART_PAUSE_MS));
    }
    member_free_slot(member, slot);
}

void
children_reap(struct launcher *self, bool wait)
{
    int status;

    for (pid_t pid;
         (pid = waitpid(-1, &status,
                        wait && (self->running_backends > 0 || children_has_workers(self)) ? 0 : WNOHANG)) >
         0;) {
        uint32_t worker = 0;

        while (worker < worker_count(self) && self->workers[worker] != pid)
            worker++;
        if (worker < worker_count(self)) {
            bury_worker(self, worker, status);
        } else if (self->running_backends > 0) {
            self->running_backends--;
            self->failed_backends += status != 0;
        }
    }
}

bool
children_has_workers(const struct launcher *self)
{
    for (uint32_t i = 0; i < MAX_WORKERS; i++)
        if (self->workers[i])
            return true;
    return false;
}

void
children_kill_workers(const struct launcher *self)
{
    for (uint32_t i = 0; i < MAX_WORKERS; i++)
        if (self->workers[i])
            kill(self->workers[i], SIGKILL);
}
