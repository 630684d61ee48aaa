/* children.c - the processes that the launcher forks. */
#include "proc/children.h"

#include "proc/backend.h"
#include "proc/heir.h"
#include "proc/reclaim.h"
#include "proc/title.h"
#include "proc/verdict.h"
#include "remote/publisher.h"
#include "storage/witness.h"
#include "storage/write_lock.h"
#include "worker/follower.h"
#include "worker/warmer.h"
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
    DISMISSAL_PATIENCE_MS = 5000,
    RESTART_PAUSE_MS = 100,
    SETTLING_LOOK_MS = 2,
    SETTLING_PATIENCE_MS = 1000
};

static uint32_t
worker_count(const struct children *self)
{
    return member_launcher_slot(&self->pool->member) - self->pool->member.max_backends;
}

static void
shed_launcher(struct children *self)
{
    peers_free(self->peers);
    descriptor_close(&self->directory->listen_fd);
    descriptor_close(self->signal_fd);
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
be_worker(struct children *self, uint32_t slot)
{
    struct pool *pool = self->pool;
    struct slot *entry = &pool->member.slots[slot];

    pool->wal.segment_fd = self->peers->segment_fd;
    self->peers->segment_fd = -1;
    shed_launcher(self);
    wake_when_orphaned(entry);
    lifeline_hold(&entry->lifeline);
    title_set((enum role) word_load(&entry->role), self->directory->path);

    struct publisher *publisher = NULL;
    int status = pool_join(pool, slot);

    if (status == 0 && word_load(&entry->role) == ROLE_PUBLISHER)
        status = publisher_make(&pool->wal, pool->remote, &publisher);
    if (status < 0) {
        error_format("a worker cannot start: %s", error_message());
        member_log(&pool->member, "%s", error_message());
    }
    if (self->report_fd >= 0)
        verdict_send(self->report_fd, status);
    descriptor_close(&self->report_fd);
    if (status < 0)
        return EXIT_FAILURE;
    worker_join(&pool->bufmgr);
    if (publisher)
        publisher_run(publisher);
    else if (word_load(&entry->role) != ROLE_FOLLOWER)
        worker_run(&pool->bufmgr, pool->board);
    else if (follower_run(&pool->bufmgr, pool->remote) < 0)
        return EXIT_FAILURE;
    if (slot > member_launcher_slot(&pool->member) || member_check_cancel(&pool->member) == 0)
        word_publish(&entry->role, ROLE_LEFT);
    else if (!word_load(&pool->member.roster->dismissed))
        heir_take_over(pool);
    return EXIT_SUCCESS;
}

int
children_start_worker(struct children *self, uint32_t slot, enum role role)
{
    struct member *member = &self->pool->member;

    member_prepare_slot(member, slot, role, 0);
    write_locks_serve(&self->pool->storage);

    pid_t pid = fork();

    if (pid == 0)
        _exit(be_worker(self, slot));
    if (pid < 0) {
        member_free_slot(member, slot);
        return fail_errno("cannot fork a worker");
    }
    self->workers[slot - member->max_backends] = pid;
    word_store(&member->slots[slot].pid, (AO_t) pid);
    return 0;
}

static bool
lacks_wal_writer(const struct children *self)
{
    const struct member *member = &self->pool->member;

    return word_load(&self->pool->wal.state->started) && !word_load(&member->roster->dismissed) &&
           !self->workers[member_wal_writer_slot(member) - member->max_backends];
}

/* It is not among those whose reports a start waits for. */
static bool
lacks_follower(const struct children *self)
{
    const struct member *member = &self->pool->member;

    return member->settings.follow && self->report_fd < 0 && !word_load(&member->roster->dismissed) &&
           !self->workers[member_follower_slot(member) - member->max_backends];
}

/* Nor is this one. */
static bool
lacks_warmer(const struct children *self)
{
    const struct member *member = &self->pool->member;

    return warmer_is_wanted(member) && self->report_fd < 0 && !word_load(&member->roster->dismissed) &&
           !self->workers[member_warmer_slot(member) - member->max_backends];
}

static bool
lacks_publisher(const struct children *self)
{
    const struct member *member = &self->pool->member;

    return remote_role_of(&member->settings) == REMOTE_WRITER &&
           !word_load(&self->pool->remote->has_finished) &&
           !self->workers[member_publisher_slot(member) - member->max_backends];
}

static bool
lacks_worker(const struct children *self, uint32_t slot)
{
    const struct member *member = &self->pool->member;

    return !self->workers[slot - member->max_backends] && !member_is_surplus_slot(member, slot);
}

static int
start_missing_workers(struct children *self)
{
    const struct member *member = &self->pool->member;
    int status = 0;

    for (uint32_t slot = member->max_backends; status == 0 && slot < member_launcher_slot(member); slot++)
        if (lacks_worker(self, slot))
            status = children_start_worker(self, slot, member_worker_role(member, slot));
    for (uint32_t slot = member_first_added_slot(member); status == 0 && slot < member->slot_count; slot++)
        if (lacks_worker(self, slot) && (status = witness_open_sockets_of(&self->pool->storage, slot)) == 0)
            status = children_start_worker(self, slot, ROLE_IO_WORKER);
    if (status == 0 && lacks_wal_writer(self))
        status = children_start_worker(self, member_wal_writer_slot(member), ROLE_WAL_WRITER);
    if (status == 0 && lacks_publisher(self))
        status = children_start_worker(self, member_publisher_slot(member), ROLE_PUBLISHER);
    if (status == 0 && lacks_follower(self))
        status = children_start_worker(self, member_follower_slot(member), ROLE_FOLLOWER);
    if (status == 0 && lacks_warmer(self) &&
        (status = witness_open_sockets_of(&self->pool->storage, member_warmer_slot(member))) == 0)
        status = children_start_worker(self, member_warmer_slot(member), ROLE_WARMER);
    self->restart_after = status < 0 ? clock_after_ms(RESTART_PAUSE_MS) : NO_DEADLINE;
    return status;
}

int
children_start_workers(struct children *self)
{
    int ends[2];
    int status = verdict_pipe(ends);

    if (status < 0)
        return status;

    uint32_t reports = worker_count(self) + lacks_publisher(self);

    self->report_fd = ends[1];
    word_store(&self->pool->member.roster->io_workers, self->pool->member.settings.io_workers);
    status = start_missing_workers(self);
    descriptor_close(&self->report_fd);
    for (uint32_t i = 0; status == 0 && i < reports; i++)
        status = verdict_receive(ends[0], "a worker that was starting");
    close(ends[0]);
    word_store(&self->pool->bufmgr.warmth->loading, warmer_is_wanted(&self->pool->member));
    return status == 0 && lacks_warmer(self) ? start_missing_workers(self) : status;
}

/* The slot of an I/O worker that has yet to start or to exit, or NO_SLOT. */
static uint32_t
unsettled_slot(const struct children *self)
{
    const struct member *member = &self->pool->member;

    for (uint32_t slot = member->max_backends; slot < member->slot_count; slot++) {
        bool is_filled = self->workers[slot - member->max_backends];
        const struct slot *entry = &member->slots[slot];

        if (slot >= member_writer_slot(member) && slot < member_first_added_slot(member))
            continue;
        if (member_is_surplus_slot(member, slot)
                ? is_filled
                : !is_filled || !lifeline_held(&entry->lifeline) || word_load(&entry->role) == ROLE_LEFT)
            return slot;
    }
    return NO_SLOT;
}

int
children_keep_io_workers(struct children *self, uint32_t count, struct change_progress *progress)
{
    const struct member *member = &self->pool->member;

    if (word_load(&member->roster->io_workers) != count) {
        word_publish(&member->roster->io_workers, count);
        wake_workers(member);
        self->io_workers_asked_at = clock_now();

        int status = start_missing_workers(self);

        if (status < 0)
            return status;
    }

    uint32_t slot = unsettled_slot(self);

    if (slot == NO_SLOT)
        return 0;
    progress->look_again_at = clock_after_ms(SETTLING_LOOK_MS);
    if (clock_now() > self->io_workers_asked_at + SETTLING_PATIENCE_MS * NS_PER_MS) {
        progress->look_again_at = clock_after_ms(RESTART_PAUSE_MS);
        if (member_is_surplus_slot(member, slot))
            (void) snprintf(progress->note, sizeof progress->note,
                            "waiting for io worker %d to finish its work",
                            self->workers[slot - member->max_backends]);
        else
            (void) snprintf(progress->note, sizeof progress->note,
                            "waiting for an io worker to start; see " LOG_NAME);
    }
    return CHANGE_UNDER_WAY;
}

static int
be_backend(struct children *self, struct conversation *conversation, int index)
{
    struct rlimit files = self->caller_files;
    struct pp_backend *backend;
    bool detached = false;

    shed_launcher(self);
    descriptor_close(&self->directory->lock_fd);
    descriptor_close(&self->pool->member.log_fd);
    witness_close_sockets(&self->pool->storage);
    write_locks_free(&self->pool->storage);
    /* The rings that it inherits should not come out of its program's allowance. */
    files.rlim_cur =
        min_u64(files.rlim_max, files.rlim_cur + (rlim_t) self->launch->backends + worker_count(self));
    setrlimit(RLIMIT_NOFILE, &files);
    sigaction(SIGCHLD, &self->caller_on_child, NULL);
    sigprocmask(SIG_SETMASK, &self->caller_mask, NULL);

    if (backend_start(conversation, self->pool, &backend) < 0)
        return EXIT_FAILURE;
    backend->detached = &detached;

    int result = self->launch->fn(backend, index, self->launch->arg);

    if (!detached)
        backend_detach(backend);
    return fflush(NULL) == 0 && result == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* It is watched just as an attached one is. */
static int
start_backend(struct children *self, int index)
{
    int sockets[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0)
        return fail_errno("cannot start backend %d", index);

    struct peer *peer = peers_add(self->peers, sockets[0]);
    int lease = peers_admit(self->peers, peer, ROLE_FORKED, 0);
    pid_t pid = lease < 0 ? lease : fork();

    if (pid == 0)
        _exit(be_backend(
            self,
            &(struct conversation){
                .dir_fd = self->directory->fd, .socket = sockets[1], .fds = {-1, lease}, .slot = peer->slot},
            index));

    int status = lease < 0 ? lease : pid < 0 ? fail_errno("cannot fork backend %d", index) : 0;

    close(sockets[1]);
    if (lease >= 0)
        close(lease);
    if (status == 0) {
        peer->pidfd = (int) syscall(SYS_pidfd_open, pid, 0);
        word_store(&self->pool->member.slots[peer->slot].pid, (AO_t) pid);
        self->backends[index] = pid;
        self->running_backends++;
    }
    return status;
}

int
children_start_backends(struct children *self)
{
    int status = 0;

    /* The first ones must not take the whole pool for their fair share while the rest are being forked. */
    word_add(&self->pool->member.roster->backends, (AO_t) self->launch->backends);
    for (int index = 0; status == 0 && index < self->launch->backends; index++)
        status = start_backend(self, index);
    word_add(&self->pool->member.roster->backends, (AO_t) -self->launch->backends);
    return status;
}

static void
bury_worker(struct children *self, uint32_t worker, int status)
{
    struct member *member = &self->pool->member;
    uint32_t slot = member->max_backends + worker;
    char cause[64];

    self->workers[worker] = 0;
    if (!word_load(&member->roster->dismissed) && word_load(&member->slots[slot].role) != ROLE_LEFT) {
        (void) snprintf(cause, sizeof cause,
                        WIFSIGNALED(status) ? "was killed by signal %d" : "exited with status %d",
                        WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
        pool_reclaim(self->pool, slot, cause);
        member_count(member, COUNT_WORKERS_RESTARTED, 1);
        /* One that ended by itself would probably do so again at once. */
        self->restart_after = min_u64(self->restart_after, WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL
                                                               ? 0
                                                               : clock_after_ms(RESTART_PAUSE_MS));
    } else if (!word_load(&member->roster->dismissed) && self->restart_after == NO_DEADLINE) {
        self->restart_after = 0; /* a second reload may have wanted it back as it was leaving */
    }
    member_free_slot(member, slot);
}

/* It may be neither: a child from before an exec, or an orphan that has come to us. */
static void
bury(struct children *self, pid_t pid, int status)
{
    for (uint32_t worker = 0; worker < MAX_OWN_SLOTS; worker++)
        if (self->workers[worker] == pid)
            bury_worker(self, worker, status);
    for (int index = 0; index < self->launch->backends; index++) {
        if (self->backends[index] == pid) {
            self->backends[index] = 0;
            self->running_backends--;
            self->failed_backends += status != 0;
        }
    }
}

void
children_reap(struct children *self, bool wait)
{
    for (;;) {
        bool blocks = wait && (self->running_backends > 0 || children_has_workers(self));
        int status;
        pid_t pid = waitpid(-1, &status, blocks ? 0 : WNOHANG);

        if (pid > 0)
            bury(self, pid, status);
        else if (pid == 0 || errno != EINTR)
            return;
    }
}

bool
children_has_workers(const struct children *self)
{
    for (uint32_t i = 0; i < MAX_OWN_SLOTS; i++)
        if (self->workers[i])
            return true;
    return false;
}

void
children_dismiss(struct children *self)
{
    self->restart_after = NO_DEADLINE;
    self->kill_after = clock_after_ms(DISMISSAL_PATIENCE_MS);
    word_publish(&self->pool->member.roster->dismissed, DISMISSED_BY_LAUNCHER);
    wake_everyone(&self->pool->member);
}

uint64_t
children_tend(struct children *self)
{
    if (self->restart_after == NO_DEADLINE &&
        (lacks_wal_writer(self) || lacks_follower(self) || lacks_warmer(self)))
        self->restart_after = 0;
    if (clock_now() >= self->restart_after && start_missing_workers(self) < 0)
        member_log(&self->pool->member, "%s", error_message());
    if (clock_now() >= self->kill_after) {
        for (uint32_t i = 0; i < MAX_OWN_SLOTS; i++)
            if (self->workers[i])
                kill(self->workers[i], SIGKILL);
        self->kill_after = NO_DEADLINE;
    }
    return min_u64(self->restart_after, self->kill_after);
}
