/*
 * launcher.c - starts the pool, keeps it whole, and stops it.
 *
 * Once the workers are forked it only accepts, watches and reclaims. It takes no lock and does no I/O on
 * data, so nothing that another process does, or fails to do, can hold it up.
 *
 * Calls go one way: launcher.c, orders.c and idle.c, reload.c and stopping.c, children.c, then peers.c and
 * directory.c.
 */
#include "proc/launcher.h"

#include "base/group.h"
#include "proc/admission.h"
#include "proc/idle.h"
#include "proc/orders.h"
#include "proc/protocol.h"
#include "proc/reload.h"
#include "proc/rings.h"
#include "proc/stopping.h"
#include "remote/publisher.h"
#include "storage/witness.h"
#include "storage/write_lock.h"
#include "wal/recovery.h"

#include <float.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    POLL_SIGNALS,
    POLL_LOCKS,
    POLL_LISTENER,
    POLL_PEERS
};

enum {
    POLL_FAILURE_PAUSE_MS = 20
};

/* Workers keep all of these blocked: a signal for the whole process group must not end them before us. */
static int
take_signals(struct launcher *self)
{
    static const int handled[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD, SIGUSR1};
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
        sigaddset(&signals, handled[i]);
    self->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    sigaddset(&signals, SIGPIPE);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &self->children.caller_on_child);
    return self->signal_fd < 0 ? fail_errno("cannot take signals") : 0;
}

static int
prepare_launch(const struct launcher *self, const struct settings *settings)
{
    int backends = self->launch->backends;

    if ((uint32_t) backends > settings->max_backends)
        return fail(EUSERS, "too many backends: %d are wanted, and max_backends is %u", backends,
                    settings->max_backends);
    if (settings->private_pool && backends == 0)
        return fail(EINVAL, "nothing could attach to this pool: private=on is for pp_run and pinpool scan");
    if (settings->private_pool && self->directory.fd < 0)
        return fail_os(ENOENT, "cannot open %s", self->directory.path);
    return settings->private_pool ? 0 : group_adopt(settings->group);
}

/* Before the segment is made, so that it can use that much memory. It has something to say only after a
 * crash. */
static int
recover(struct launcher *self, const struct settings *settings, struct wal_checkpoint *next)
{
    const struct directory *directory = &self->directory;
    struct member logger = {
        .log_fd = -1, .log_dir_fd = directory->fd, .log_to_stderr = self->launch->log_to_stderr};

    if (settings->private_pool)
        return recovery_check_needless(directory->fd, directory->path, next);
    if (faccessat(directory->fd, WAL_CHECKPOINT_NAME, F_OK, 0) == 0)
        logger.log_fd = openat(directory->fd, LOG_NAME, LOG_OPEN_FLAGS | O_CREAT, 0600);

    int status = recovery_run(
        &(struct recovery_options){directory->fd, directory->path, &logger,
                                   (uint64_t) settings->shared_buffers * settings->page_size, false},
        next);

    logger.log_to_stderr = false;
    if (status < 0)
        member_log(&logger, "%s", error_message());
    descriptor_close(&logger.log_fd);
    return status;
}

/*
 * Does what can fail before it makes anything in the directory. But of many who race to start a pool on
 * demand, only the one who gets the lock should take the memory.
 */
static int
build_pool(struct launcher *self)
{
    struct directory *directory = &self->directory;
    struct pool *pool = &self->pool;
    struct settings settings;
    struct wal_checkpoint checkpoint = {0};
    const struct launch *launch = self->launch;
    int status;

    if ((status = protocol_directory(&directory->path)) < 0 || (status = directory_open(directory)) < 0 ||
        (status = reload_read_first(self, &settings)) < 0 || (status = prepare_launch(self, &settings)) < 0 ||
        (directory->fd < 0 && launch->on_demand && (status = directory_make(directory)) < 0) ||
        (directory->fd >= 0 && !settings.private_pool && (status = directory_lock(directory)) < 0) ||
        (directory->fd >= 0 && (status = recover(self, &settings, &checkpoint)) < 0) ||
        (status = pool_create(pool, &settings)) < 0)
        return status;
    self->peers.segment_fd = status;
    resize_init(&self->resize, pool, self->peers.segment_fd);
    if ((status = rings_make(pool, (uint32_t) self->launch->backends, &self->ring_refusal)) < 0 ||
        (status = witness_open_sockets(&pool->storage)) < 0 ||
        (status = write_locks_init(&pool->storage)) < 0 || (status = peers_init(&self->peers)) < 0)
        return status;
    self->polls = calloc(POLL_PEERS + (size_t) POLLS_PER_PEER * self->peers.capacity, sizeof *self->polls);
    if (!self->polls)
        return fail_os(ENOMEM, "cannot start the pool");
    if (directory->fd < 0 &&
        ((status = directory_make(directory)) < 0 || (status = directory_lock(directory)) < 0 ||
         (status = recover(self, &settings, &checkpoint)) < 0))
        return status;
    if ((status = admission_check(directory->fd, &settings, &checkpoint)) < 0)
        return status;
    pool->storage.dir_fd = directory->fd;
    reload_publish_first(self);
    wal_init(&pool->wal, &checkpoint);
    /* The run is random, but a private pool has none of its own. JSON's readers keep no more bits. */
    pool->header->incarnation = (checkpoint.run ^ pool->header->started_ns) % ((uint64_t) 1 << DBL_MANT_DIG);
    pool->header->clean_start = directory_was_left_clean(directory);
    return take_signals(self);
}

static void
log_start(const struct launcher *self)
{
    const struct member *member = &self->pool.member;
    const struct settings *settings = &member->settings;

    if (self->ring_refusal.status < 0)
        member_log(member, "going without rings: %s", self->ring_refusal.message);
    member_log(member,
               "pinpool " PP_VERSION " started: %u buffers of %ukB in %" PRIu64 "MB of %s, io_method=%s%s",
               settings->shared_buffers, settings->page_size >> 10, pool_memory_bytes(&self->pool) >> 20,
               self->pool.segment.huge_pages ? "huge pages" : "small pages",
               settings_io_method_name(settings->io_method), settings->io_direct ? ", direct" : "");
}

static int
open_pool(struct launcher *self)
{
    struct member *member = &self->pool.member;
    cpu_set_t processors;
    int status;

    if (!member->settings.private_pool &&
        ((status = directory_mark_in_use(&self->directory)) < 0 ||
         (status = directory_open_socket_and_log(&self->directory, member)) < 0))
        return status;
    member->log_to_stderr = self->launch->log_to_stderr;
    member_prepare_slot(member, member_launcher_slot(member), ROLE_LAUNCHER, getpid());
    member_join(member, member_launcher_slot(member));
    if (sched_getaffinity(0, sizeof processors, &processors) == 0)
        word_store(&member->roster->processors, (AO_t) CPU_COUNT(&processors));
    /* The kernel frees a dead owner's robust mutexes newest first: the gate is down before a worker notices.
     */
    lifeline_hold(&member->slots[member->slot].lifeline);
    lifeline_hold(&member->roster->gate);
    self->holds_lifelines = true;

    status = children_start_workers(&self->children);
    if (status < 0)
        return status;
    log_start(self);
    if (self->launch->on_ready)
        self->launch->on_ready(self->launch->arg);
    return children_start_backends(&self->children);
}

static void
handle_signals(struct launcher *self)
{
    struct signalfd_siginfo signal;

    while (read(self->signal_fd, &signal, sizeof signal) == sizeof signal)
        if (signal.ssi_signo == SIGHUP) {
            directory_reopen_log(&self->directory, &self->pool.member);
            reload_begin(self, NULL, NULL);
        } else if (signal.ssi_signo == SIGTERM || signal.ssi_signo == SIGINT) {
            stopping_begin(self, false);
        }
    children_reap(&self->children, false);
}

/*
 * ppoll() fails at once for lack of memory, or if RLIMIT_NOFILE has been lowered below `count`. Asking about
 * one descriptor needs neither, so the launcher goes on with its work, only slower.
 */
static void
poll_one_by_one(struct pollfd *polls, nfds_t count)
{
    clock_sleep(POLL_FAILURE_PAUSE_MS * NS_PER_MS);
    for (nfds_t i = 0; i < count; i++)
        if (polls[i].fd >= 0)
            poll(&polls[i], 1, 0);
}

static void
await_events(struct launcher *self, uint64_t deadline)
{
    struct pollfd *polls = self->polls;
    nfds_t count = POLL_PEERS + peers_prepare_poll(&self->peers, polls + POLL_PEERS, &deadline);
    bool listens = peers_can_accept(&self->peers, &deadline);
    uint64_t now = clock_now();
    struct timespec timeout = clock_timespec(deadline > now ? deadline - now : 0);

    polls[POLL_SIGNALS] = (struct pollfd){.fd = self->signal_fd, .events = POLLIN};
    polls[POLL_LOCKS] = (struct pollfd){.fd = write_locks_socket(&self->pool.storage), .events = POLLIN};
    polls[POLL_LISTENER] = (struct pollfd){.fd = listens ? self->directory.listen_fd : -1, .events = POLLIN};
    if (ppoll(polls, count, deadline == NO_DEADLINE ? NULL : &timeout, NULL) < 0 && errno != EINTR)
        poll_one_by_one(polls, count);
}

static void
handle_events(struct launcher *self)
{
    if (self->polls[POLL_SIGNALS].revents)
        handle_signals(self);
    if (self->polls[POLL_LOCKS].revents)
        write_locks_serve(&self->pool.storage);
    /* Deaths come first, so that their slots are there for those who attach. */
    peers_handle_poll(&self->peers, self->polls + POLL_PEERS);
    orders_serve(self);
    if (self->polls[POLL_LISTENER].revents)
        peers_accept(&self->peers, self->directory.listen_fd);
}

/* All that goes by the clock or by shared memory. Each part says when it next wants a turn. */
static uint64_t
tend(struct launcher *self)
{
    uint64_t deadline = directory_tend(&self->directory, &self->pool.member);

    deadline = min_u64(deadline, idle_tend(self));
    deadline = min_u64(deadline, stopping_advance(self));
    deadline = min_u64(deadline, reload_tend(self));
    deadline = min_u64(deadline, deputies_tend(&self->deputies, &self->children));
    return min_u64(deadline, children_tend(&self->children));
}

static void
supervise(struct launcher *self)
{
    for (uint64_t deadline = tend(self);
         self->stage != STAGE_DISMISSING || children_has_workers(&self->children); deadline = tend(self)) {
        await_events(self, deadline);
        handle_events(self);
    }
    member_log(&self->pool.member,
               self->outcome.status < 0 ? "pool stopped after a failure" : "pool stopped");
}

/* A new pool can start in the directory by the time that anyone hears of this one's end. */
static void
tear_down(struct launcher *self)
{
    struct pool *pool = &self->pool;

    directory_remove_socket(&self->directory);
    /* A start that failed has lost nothing, and leaves the directory as clean as it found it. */
    if (self->directory.is_marked &&
        ((self->outcome.status == 0 && !self->dropped_pages) ||
         (self->outcome.status < 0 && !self->peers.admissions && pool->header->clean_start)))
        directory_mark_clean(&self->directory);
    if (pool->segment.base) {
        first_error_note(&self->outcome, publisher_outcome(pool->remote));
        write_locks_free(&pool->storage);
    }
    descriptor_close(&self->directory.lock_fd);
    if (self->peers.count > 0)
        stopping_answer(self, first_error_raise(&self->outcome));
    peers_free(&self->peers);
    free(self->polls);
    if (self->holds_lifelines) {
        children_reap(&self->children, true);
        lifeline_drop(&pool->member.slots[pool->member.slot].lifeline);
    }
    if (pool->segment.base) {
        rings_free(pool);
        witness_close_sockets(&pool->storage);
        descriptor_close(&pool->member.log_fd);
        segment_unmap(&pool->segment);
    }
    descriptor_close(&self->signal_fd);
    descriptor_close(&self->directory.fd);
}

int
launcher_run(const struct launch *launch)
{
    struct launcher self = {
        .launch = launch,
        .directory = {.path = launch->dir, .fd = -1, .lock_fd = -1, .listen_fd = -1},
        .peers = {.pool = &self.pool, .segment_fd = -1},
        .children = {.launch = launch,
                     .pool = &self.pool,
                     .peers = &self.peers,
                     .directory = &self.directory,
                     .signal_fd = &self.signal_fd,
                     .report_fd = -1,
                     .restart_after = NO_DEADLINE,
                     .kill_after = NO_DEADLINE},
        .signal_fd = -1,
    };
    struct rlimit *files = &self.children.caller_files;
    sigset_t blocked;

    descriptor_fill_standard();
    /* Going over RLIMIT_FSIZE should be an error like any other, here and in the workers. */
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGXFSZ);
    sigaddset(&blocked, SIGHUP); /* a reload that comes during recovery is made once the pool is open */
    sigprocmask(SIG_BLOCK, &blocked, &self.children.caller_mask);
    getrlimit(RLIMIT_NOFILE, files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files->rlim_max, files->rlim_max});

    int status = build_pool(&self);

    if (status == 0)
        status = open_pool(&self);
    first_error_note(&self.outcome, status);
    if (status < 0 && self.holds_lifelines)
        stopping_begin(&self, self.children.running_backends == 0);
    if (self.holds_lifelines)
        supervise(&self);
    tear_down(&self);
    status = first_error_raise(&self.outcome);
    return status < 0 ? status : self.children.failed_backends;
}
