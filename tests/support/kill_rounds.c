/*
 * kill_rounds.c - kills a victim after each instruction of a path.
 *
 * Only a backend that the launcher forked has a ring. So the survivor is one, and its children take over
 * the slots and rings of two more, which leave at once.
 */
#include "tests/support/kill_rounds.h"

#include "aio/ring.h"
#include "proc/check.h"
#include "tests/support/stepper.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SURVIVOR_SLOT,
    VICTIM_SLOT,
    WAITER_SLOT,
    PARTIES
};

enum {
    SHORT_PATH_STEPS = 700,
    SAMPLED_KILLS = 20,
    HANG_SECONDS = 60,
    MOST_BYTES = DATA_BYTES + 3 * SMALL_PAGE,
};

struct image {
    uint64_t length;
    _Alignas(uint64_t) unsigned char bytes[MOST_BYTES];
};

/* Shared by all three parties. */
static struct {
    AO_t begun, acknowledged;
    unsigned char seen_by_waiter[SMALL_PAGE];
    char where[160];
} * board;

static const struct kill_path *path;
static char title[96];
static pid_t test_process;
static struct party survivor;
static struct stepper stepper;
static pid_t waiter;

static bool is_victim, is_waiter;
static struct timespec victim_time;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;
__typeof__(sem_clockwait) __real_sem_clockwait, __wrap_sem_clockwait;
__typeof__(ring_peek) __real_ring_peek, __wrap_ring_peek;

/* Stepping would use up every timeout, and the vDSO's own loop might never see the same tick twice. */
int
__wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    if (!is_victim)
        return __real_clock_gettime(clock, now);
    *now = victim_time;
    return 0;
}

/* The waiter has no timeout to make up for a lost wake-up. */
int
__wrap_sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *until)
{
    if (is_victim)
        stepper_call_parent();
    return is_waiter ? sem_wait(semaphore) : __real_sem_clockwait(semaphore, clock, until);
}

/* To the victim, the disk has always just finished. */
bool
__wrap_ring_peek(const struct ring *ring, struct ring_event *event)
{
    if (is_victim) {
        stepper_toggle_counting();
        while (ring_in_flight(ring) > 0 && !__real_ring_peek(ring, event))
            ring_sleep(ring, NS_PER_MS);
        stepper_toggle_counting();
    }
    return __real_ring_peek(ring, event);
}
/* NOLINTEND(bugprone-reserved-identifier) */

void
commits_begun(unsigned count)
{
    word_store(&board->begun, count);
}

void
commits_acknowledged(unsigned count)
{
    word_store(&board->acknowledged, count);
}

/* check cannot hear of it from here. Once the test's process is gone, it ends the rest of the group. */
void
round_failed(const char *what)
{
    dprintf(STDERR_FILENO, "%s, %s: failed: %s (last error: %s)\n", title, board->where, what, pp_errmsg());
    kill(test_process, SIGKILL);
    _exit(1);
}

static void
report_hang(int signal)
{
    (void) signal;
    round_failed("it hangs");
}

static void
report_problem(void *arg, const char *problem)
{
    (void) arg;
    round_failed(problem);
}

static const char *
name_of(unsigned file)
{
    return file ? "second" : "data";
}

static unsigned
files_in_use(void)
{
    for (const struct change *change = path->changes; change < path->changes + MOST_CHANGES; change++)
        if (change->in_second)
            return 2;
    return 1;
}

static pp_file **
file_of(struct party *party, unsigned file)
{
    return file ? &party->second : &party->data;
}

static void
open_files(struct party *party)
{
    for (unsigned file = 0; file < files_in_use(); file++)
        require(pp_open(party->backend, name_of(file), path->open_flags, file_of(party, file)) == 0);
}

static void
imagine(struct image *image, unsigned file, unsigned commits)
{
    memset(image, 0, sizeof *image);
    image->length = DATA_BYTES;
    for (pp_block block = 0; block < DATA_BLOCKS; block++)
        pattern_fill(image->bytes + block * SMALL_PAGE, SMALL_PAGE, block);
    for (const struct change *change = path->changes; change < path->changes + MOST_CHANGES; change++) {
        if (change->commit == 0 || change->commit > commits || change->in_second != file)
            continue;
        memset(image->bytes + change->offset, change->byte, change->length);
        image->length =
            change->length ? max_u64(image->length, change->offset + change->length) : change->offset;
    }
}

/* These two are like pread() of the whole file. */
typedef ssize_t look_fn(unsigned file, unsigned char *bytes);

static ssize_t
look_in_pool(unsigned file, unsigned char *bytes)
{
    return pp_pread(*file_of(&survivor, file), bytes, MOST_BYTES, 0);
}

static ssize_t
look_on_disk(unsigned file, unsigned char *bytes)
{
    int fd = open(name_of(file), O_RDONLY | O_CLOEXEC);
    ssize_t length = pread(fd, bytes, MOST_BYTES, 0);

    close(fd);
    return length;
}

static bool
shows_commits(look_fn *look, unsigned commits)
{
    static struct image image;
    static unsigned char found[MOST_BYTES];

    for (unsigned file = 0; file < files_in_use(); file++) {
        imagine(&image, file, commits);
        if (look(file, found) != (ssize_t) image.length || memcmp(found, image.bytes, image.length) != 0)
            return false;
    }
    return true;
}

static unsigned
count_commits(look_fn *look)
{
    unsigned commits = (unsigned) word_load(&board->acknowledged);

    for (; !shows_commits(look, commits); commits++)
        if (commits >= word_load(&board->begun))
            round_failed("the data is not that of any commit that may have been the last");
    return commits;
}

/* The victim is stopped, so what reaches the disk is exactly what it has committed, whether it knows or not.
 */
static void
flush_and_note_commits(void)
{
    for (unsigned file = 0; file < files_in_use(); file++)
        require(pp_flush(*file_of(&survivor, file)) == 0);

    unsigned commits = count_commits(look_on_disk);

    commits_begun(commits);
    commits_acknowledged(commits);
}

/* The pool, the waiter and then the disk must all show the same commits. Puts the files back as they were. */
static void
check_data(void)
{
    static struct image image;
    unsigned commits = count_commits(look_in_pool);

    imagine(&image, 0, commits);
    require(!path->waiter_lock || memcmp(board->seen_by_waiter, image.bytes, SMALL_PAGE) == 0);
    for (unsigned file = 0; file < files_in_use(); file++)
        require(pp_evict(*file_of(&survivor, file)) == 0);
    require(shows_commits(look_on_disk, commits));
    imagine(&image, 0, 0);
    for (unsigned file = 0; commits > 0 && file < files_in_use(); file++) {
        int fd = open(name_of(file), O_WRONLY | O_CLOEXEC);

        require(pwrite(fd, image.bytes, DATA_BYTES, 0) == DATA_BYTES && ftruncate(fd, DATA_BYTES) == 0);
        close(fd);
        require(pp_evict(*file_of(&survivor, file)) == 0);
    }
}

static void
release_pages(void)
{
    for (int i = 0; i < SMALL_POOL_PAGES; i++)
        require(pp_release(&survivor.pages[i]) == 0);
}

/* So that each round takes the same way through the policy. */
static void
forget_history(struct bufmgr *bufmgr)
{
    *bufmgr->clock = (struct clock){0};
    bufmgr->protected_map[0] = 0;
    bufmgr->share = (struct hands_share){0};
    bufmgr->policy = (struct policy){0};
    bufmgr->spare_count = 0;
    for (uint64_t bucket = 0; bucket < buftable_bucket_count(&bufmgr->table); bucket++)
        bufmgr->table.buckets[bucket].ghost = 0;
    for (buffer_id buffer = 0; buffer < SMALL_POOL_PAGES; buffer++)
        bufmgr_descriptor(bufmgr, buffer)->usage = (struct usage){.count = 1};
}

/* Locks every buffer at once, which also shows that none was lost. */
static void
fill_pool(void)
{
    struct bufmgr *bufmgr = &survivor.backend->pool.bufmgr;

    require(pp_evict(survivor.filler) == 0);
    worker_await_idle(survivor.backend, WRITER_SLOT);
    forget_history(bufmgr);
    for (pp_block block = 0; block < SMALL_POOL_PAGES; block++)
        require(pp_pin(survivor.filler, block, PP_CLEANUP | PP_NOWAIT, &survivor.pages[block]) == 0);
    release_pages();
    /* The hand then has one page to promote before it finds one to take. */
    for (buffer_id buffer = 0; buffer < SMALL_POOL_PAGES; buffer++)
        bufmgr_descriptor(bufmgr, buffer)->usage = (struct usage){.count = buffer % 2 == 0 ? 2 : 1};
}

static void
check_pool_and_reset(void)
{
    struct inspector *inspector;

    /* The launcher takes orders in turn: after this one, it cannot still be about to admit the victim. */
    if (path->starts_detached) {
        require(inspect_open(test_dir(), &inspector) == 0);
        inspect_close(inspector);
    }
    await_that(word_load(&survivor.backend->pool.member.roster->backends) == 1);
    require(check_pool(&survivor.backend->pool, report_problem, NULL) == 0);
    release_pages();
    require(backend_figure(survivor.backend, "pinned_buffers") == 0);
    /* The survivor's own reads wait for somebody to need them. */
    for (uint32_t index = 0; index < survivor.backend->pool.aio.slot_handles; index++)
        aio_wait(&survivor.backend->pool.aio, aio_current(&survivor.backend->pool.aio, index), NO_DEADLINE);
    await_that(backend_figure(survivor.backend, "ios_in_flight") == 0);
    check_data();
    fill_pool();
    require(backend_figure(survivor.backend, "workers_restarted") == 0);
}

static void
stop_workers(void)
{
    for (uint32_t slot = IO_WORKER_SLOT; slot <= FILE_WORKER_SLOT; slot++)
        kill(worker_await_idle(survivor.backend, slot), SIGSTOP);
    for (uint32_t slot = IO_WORKER_SLOT; slot <= FILE_WORKER_SLOT; slot++)
        await_that(process_state(slot_pid(survivor.backend, slot)) == 'T');
}

static void
resume_workers(void)
{
    for (uint32_t slot = IO_WORKER_SLOT; slot <= FILE_WORKER_SLOT; slot++)
        kill(slot_pid(survivor.backend, slot), SIGCONT);
}

static void
wake_victim(void)
{
    if (path->wake) {
        path->wake(&survivor);
        return;
    }
    resume_workers();
    await_that(slot_wait(survivor.backend, VICTIM_SLOT) == WAIT_NOTHING);
    stop_workers();
}

static void
join_pool(struct party *party, uint32_t slot)
{
    struct conversation conversation;

    require(protocol_order(&conversation, test_dir(), ORDER_ATTACH) == 0 && conversation.slot == slot);
    require(backend_start(&conversation, &survivor.backend->pool, &party->backend) == 0);
    open_files(party);
}

static int
be_victim(void *arg)
{
    struct party victim = {0};

    (void) arg;
    if (!path->starts_detached)
        join_pool(&victim, VICTIM_SLOT);
    if (path->prepare)
        path->prepare(&victim);
    clock_gettime(CLOCK_MONOTONIC, &victim_time);
    is_victim = true;
    stepper_begin();
    path->run(&victim);
    stepper_end();
    return 0;
}

static int
be_waiter(void *arg)
{
    struct party party;

    (void) arg;
    join_pool(&party, WAITER_SLOT);
    is_waiter = true;
    require(pp_pin(party.data, 0, path->waiter_lock, party.pages) == 0);
    memcpy(board->seen_by_waiter, party.pages[0].data, SMALL_PAGE);
    return pp_detach(party.backend);
}

static void
begin_round(void)
{
    alarm(HANG_SECONDS);
    commits_begun(0);
    commits_acknowledged(0);
    require(stepper_await_begin(&stepper, child_start(be_victim, NULL)));
    if (path->waiter_lock) {
        waiter = child_start(be_waiter, NULL);
        slot_await_sleep(survivor.backend, WAITER_SLOT,
                         path->waiter_lock == PP_SHARED      ? WAIT_CONTENT_LOCK
                         : path->waiter_lock == PP_EXCLUSIVE ? WAIT_READERS
                                                             : WAIT_PINS);
    }
    /* Only a path that does I/O has anything to do with them. */
    if (path->modes)
        stop_workers();
    if (path->arrange)
        path->arrange(&survivor);
}

static void
end_round(void)
{
    int status;

    if (path->flushes_before_the_kill)
        flush_and_note_commits();
    require(kill(stepper.child, SIGKILL) == 0 && waitpid(stepper.child, &status, 0) == stepper.child);
    require(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    if (path->modes)
        resume_workers();
    require(!path->waiter_lock || (waitpid(waiter, &status, 0) == waiter && status == 0));
    check_pool_and_reset();
}

static void
record_path(void)
{
    (void) snprintf(board->where, sizeof board->where, "run to its end");
    begin_round();

    uint64_t before = path->figure ? pool_stat(path->figure) : 0;

    require(stepper_record(&stepper));
    require(!path->figure || pool_stat(path->figure) > before);
    end_round();
}

/* False if the victim left the recorded way, and another had to be stepped there. */
static bool
kill_after(size_t steps)
{
    (void) snprintf(board->where, sizeof board->where,
                    "killed after %zu of %zu instructions, at pp_pin%+" PRIdPTR, steps, stepper.length,
                    (intptr_t) (stepper.addresses[steps] - (uintptr_t) pp_pin));
    begin_round();

    bool followed = stepper_hop_to(&stepper, steps);

    end_round();
    if (!followed) {
        begin_round();
        stepper_step_to(&stepper, steps);
        end_round();
    }
    return followed;
}

static void
kill_at_chosen_steps(void)
{
    bool all = deaths_are_exhaustive() || stepper.length <= SHORT_PATH_STEPS;
    size_t kills = all ? stepper.length : SAMPLED_KILLS;
    size_t stride = stepper.length / kills;
    size_t stepped = 0;
    uint64_t random = test_seed(1);

    for (size_t i = 0; i < kills; i++)
        stepped += !kill_after(i * stepper.length / kills + test_random(&random) % stride);
    printf("%-62s %5zu instructions, %5zu kills (%zu by single steps)\n", title, stepper.length, kills,
           stepped);
    (void) fflush(stdout);
}

static int
be_survivor(pp_backend *backend, int index, void *arg)
{
    (void) arg;
    if (index != SURVIVOR_SLOT)
        return 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = report_hang}, NULL);
    survivor.backend = backend;
    stepper.on_call = wake_victim;
    open_files(&survivor);
    require(pp_open(backend, "filler", 0, &survivor.filler) == 0);
    for (uint32_t slot = VICTIM_SLOT; slot < PARTIES; slot++)
        await_that(slot_pid(backend, slot) != 0);
    await_that(word_load(&backend->pool.member.roster->backends) == 1);
    fill_pool();
    record_path();
    kill_at_chosen_steps();
    pool_assert_idle();
    return 0;
}

/* The processes take turns anyway, and waking one on another processor costs several times as much. */
static void
stay_on_this_processor(void)
{
    cpu_set_t processors;

    CPU_ZERO(&processors);
    CPU_SET(sched_getcpu(), &processors);
    sched_setaffinity(0, sizeof processors, &processors);
}

void
kill_along(const struct kill_path *chosen, const struct io_mode *mode)
{
    struct io_mode used = mode ? *mode : (struct io_mode){"io_method=auto", "io_direct=off"};

    path = chosen;
    board = shared_alloc(sizeof *board);
    test_process = getpid();
    (void) snprintf(title, sizeof title, "%s (%s, %s)", path->name, strchr(used.method, '=') + 1,
                    used.direct);
    for (unsigned file = 0; file < files_in_use(); file++)
        pattern_file(name_of(file), SMALL_PAGE, 0, DATA_BLOCKS);
    zero_file("filler", SMALL_POOL_PAGES);
    stay_on_this_processor();
    assert_ok(pp_run(test_dir(), SMALL_POOL("io_max_concurrency=4", used.method, used.direct, path->setting),
                     PARTIES, be_survivor, NULL));
}
