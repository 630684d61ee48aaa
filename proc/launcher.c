/*
 * launcher.c - starts the pool, keeps it whole, and stops it.
 *
 * Once the workers are forked it only accepts, watches and reclaims. It takes no lock and does no I/O on
 * data, so nothing that another process does, or fails to do, can hold it up.
 */
#include "proc/launcher_state.h"

#include "storage/witness.h"
#include "storage/write_lock.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    DISMISSAL_PATIENCE_MS = 5000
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
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &self->caller_on_child);
    return self->signal_fd < 0 ? fail_errno("cannot take signals") : 0;
}

static int
check_launch(const struct launcher *self, const struct settings *settings, int dir_fd)
{
    int backends = self->launch->backends;

    if ((uint32_t) backends > settings->max_backends)
        return fail(EUSERS, "too many backends: %d are wanted, and max_backends is %u", backends,
                    settings->max_backends);
    if (settings->private_pool && backends == 0)
        return fail(EINVAL, "nothing could attach to this pool: private=on is for pp_run and pinpool scan");
    if (settings->private_pool && dir_fd < 0)
        return fail_os(ENOENT, "cannot open %s", self->dir);
    return 0;
}

/* Does what can fail before it makes anything in the directory. */
static int
build_pool(struct launcher *self, int *dir_fd)
{
    struct pool *pool = &self->pool;
    struct settings settings;
    int status;

    if ((status = directory_open(self, dir_fd)) < 0 ||
        (status = settings_load(&settings, *dir_fd, self->dir, self->launch->settings)) < 0 ||
        (status = check_launch(self, &settings, *dir_fd)) < 0 ||
        (*dir_fd >= 0 && !settings.private_pool && (status = directory_lock(self, *dir_fd)) < 0))
        return status;
    self->segment_fd = pool_create(pool, &settings, self->launch->settings);
    if (self->segment_fd < 0)
        return self->segment_fd;
    if ((status = children_make_rings(self)) < 0 || (status = witness_open_sockets(&pool->storage)) < 0 ||
        (status = write_locks_init(&pool->storage)) < 0 || (status = peers_init(self)) < 0 ||
        (*dir_fd < 0 &&
         ((status = directory_make(self, dir_fd)) < 0 || (status = directory_lock(self, *dir_fd)) < 0)))
        return status;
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
               settings->shared_buffers, settings->page_size >> 10, self->pool.segment.bytes >> 20,
               self->pool.segment.huge_pages ? "huge pages" : "small pages",
               settings_io_method_name(settings->io_method), settings->io_direct ? ", direct" : "");
}

static int
open_pool(struct launcher *self)
{
    struct member *member = &self->pool.member;
    cpu_set_t processors;
    int status = member->settings.private_pool ? 0 : directory_open_socket_and_log(self);

    if (status < 0)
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

    status = children_start_workers(self);
    if (status < 0)
        return status;
    log_start(self);
    if (self->launch->on_ready)
        self->launch->on_ready(self->launch->arg);
    return children_start_backends(self);
}

static void
dismiss_workers(struct launcher *self)
{
    self->stage = STAGE_DISMISSING;
    self->restart_after = NO_DEADLINE;
    self->kill_after = clock_after_ms(DISMISSAL_PATIENCE_MS);
    word_publish(&self->pool.member.roster->dismissed, DISMISSED_BY_LAUNCHER);
    wake_everyone(&self->pool.member);
}

void
launcher_stop(struct launcher *self, bool immediate)
{
    struct pool *pool = &self->pool;

    if (self->stage == STAGE_OPEN) {
        lifeline_drop(&pool->member.roster->gate);
        pool_finish_closing(pool);
    }
    if (immediate && self->stage != STAGE_DISMISSING) {
        member_log(&pool->member, "stopping at once; dirty pages are dropped");
        self->dropped_pages = true;
        dismiss_workers(self);
    } else if (self->stage == STAGE_OPEN || self->stage == STAGE_KEEPING_PAGES) {
        member_log(&pool->member, "stopping");
        self->stage = STAGE_WRITING_OUT;
        self->last_checkpoint = checkpoint_request(&pool->member, pool->board);
    }
}

static bool
backends_are_done(const struct launcher *self)
{
    return self->launch->backends > 0 && self->running_backends == 0;
}

static void
finish_writing_out(struct launcher *self)
{
    /* Until it has ended, a truncate or the like needs its worker replaced if that dies. */
    if (call_any_begun(&self->pool.aio)) {
        self->look_again_at = clock_after_ms(1);
        return;
    }

    int status = checkpoint_outcome(self->pool.board);

    /* pp_run has to return. Anyone else can free some space, and ask again. */
    if (status < 0 && self->pool.board->pages_left && !backends_are_done(self)) {
        error_format("%s; the pool is closed and keeps its pages: remove the cause, and stop it again",
                     error_message());
        member_log(&self->pool.member, "%s", error_message());
        peers_answer_stops(self, status);
        self->stage = STAGE_KEEPING_PAGES;
        return;
    }
    first_error_note(&self->outcome, status);
    dismiss_workers(self);
}

static void
handle_signals(struct launcher *self)
{
    struct signalfd_siginfo signal;

    while (read(self->signal_fd, &signal, sizeof signal) == sizeof signal)
        if (signal.ssi_signo != SIGCHLD && signal.ssi_signo != SIGUSR1)
            launcher_stop(self, false);
    children_reap(self, false);
}

static void
await_events(struct launcher *self)
{
    uint64_t deadline = min_u64(min_u64(self->restart_after, self->kill_after), self->look_again_at);
    nfds_t count = peers_prepare_poll(self, &deadline);
    uint64_t now = clock_now();
    struct timespec timeout = clock_timespec(deadline > now ? deadline - now : 0);

    self->polls[POLL_SIGNALS] = (struct pollfd){.fd = self->signal_fd, .events = POLLIN};
    self->polls[POLL_LOCKS] =
        (struct pollfd){.fd = write_locks_socket(&self->pool.storage), .events = POLLIN};
    ppoll(self->polls, count, deadline == NO_DEADLINE ? NULL : &timeout, NULL);
}

static void
supervise(struct launcher *self)
{
    while (self->stage != STAGE_DISMISSING || children_has_workers(self)) {
        await_events(self);
        if (self->polls[POLL_SIGNALS].revents)
            handle_signals(self);
        if (self->polls[POLL_LOCKS].revents)
            write_locks_serve(&self->pool.storage);
        peers_handle_poll(self);
        self->look_again_at = NO_DEADLINE;
        peers_answer_checkpoints(self);
        if (clock_now() >= self->restart_after && children_start_workers(self) < 0)
            member_log(&self->pool.member, "%s", error_message());
        if (backends_are_done(self))
            launcher_stop(self, false);
        if (self->stage == STAGE_WRITING_OUT && word_load(&self->pool.board->done) >= self->last_checkpoint)
            finish_writing_out(self);
        if (clock_now() >= self->kill_after) {
            children_kill_workers(self);
            self->kill_after = NO_DEADLINE;
        }
    }
    member_log(&self->pool.member,
               self->outcome.status < 0 ? "pool stopped after a failure" : "pool stopped");
}

/* A new pool can start in the directory by the time that anyone hears of this one's end. */
static void
tear_down(struct launcher *self, int dir_fd)
{
    struct pool *pool = &self->pool;

    directory_remove_socket(self);
    if (self->segment_fd >= 0)
        write_locks_free(&pool->storage);
    descriptor_close(&self->lock_fd);
    if (self->peer_count > 0)
        peers_answer_stops(self, first_error_raise(&self->outcome));
    peers_free(self);
    if (self->holds_lifelines) {
        children_reap(self, true);
        lifeline_drop(&pool->member.slots[pool->member.slot].lifeline);
    }
    if (self->segment_fd >= 0) {
        children_free_rings(self);
        witness_close_sockets(&pool->storage);
        descriptor_close(&pool->member.log_fd);
        segment_unmap(&pool->segment);
    }
    descriptor_close(&self->segment_fd);
    descriptor_close(&self->signal_fd);
    descriptor_close(&dir_fd);
}

int
launcher_run(const struct launch *launch)
{
    struct launcher self = {
        .launch = launch,
        .dir = launch->dir,
        .segment_fd = -1,
        .lock_fd = -1,
        .listen_fd = -1,
        .signal_fd = -1,
        .restart_after = NO_DEADLINE,
        .look_again_at = NO_DEADLINE,
        .kill_after = NO_DEADLINE,
    };
    sigset_t too_large;
    int dir_fd = -1;

    /* Going over RLIMIT_FSIZE should be an error like any other, here and in the workers. */
    sigemptyset(&too_large);
    sigaddset(&too_large, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &too_large, &self.caller_mask);
    getrlimit(RLIMIT_NOFILE, &self.caller_files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){self.caller_files.rlim_max, self.caller_files.rlim_max});

    int status = protocol_directory(&self.dir);

    if (status == 0)
        status = build_pool(&self, &dir_fd);
    self.pool.storage.dir_fd = dir_fd;
    if (status == 0)
        status = open_pool(&self);
    first_error_note(&self.outcome, status);
    if (status < 0 && self.holds_lifelines)
        launcher_stop(&self, self.running_backends == 0);
    if (self.holds_lifelines)
        supervise(&self);
    tear_down(&self, dir_fd);
    status = first_error_raise(&self.outcome);
    return status < 0 ? status : self.failed_backends;
}
