/*
 * test_chaos.c - two writers race for a bucket through a faulty proxy, while any process may be killed.
 *
 * Five players run without a break: two contenders, a reader on each of two followers, and one that restores.
 * Each starts its own pool again when that has gone. lineage.h judges all that they see. The test does harm
 * in rounds, and after each waits until a new commit has been published and has reached them all.
 */
#include "base/error.h"
#include "proc/inspect.h"
#include "tests/remote/live/following.h"
#include "tests/remote/live/lineage.h"
#include "tests/support/deaths.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    CONTENDERS = 2,
    READERS = 2,
    RESTORER = CONTENDERS + READERS,
    PLAYERS,

    QUICK_ROUNDS = 3,
    TORTURE_ROUNDS = 25,
    TORTURE_RUNS = 4,
    HARMS_IN_ROUND = 6,
    LONGEST_CALM_MS = 150,
    COMMITS_IN_ROUND = 200, /* at least */
    AWAIT_ODDS = 32,
    RECENT_COMMITS = 2000,
    DIR_BYTES = 32
};

enum standing {
    RESTING,
    TAKING_OVER,
    WRITING
};

/* It outlasts its processes. */
struct player {
    pid_t pid;
    _Atomic enum standing standing; /* a contender's */
    atomic_uint directory;          /* its number */
    _Atomic commit_id seen;         /* the last that it has seen published */
    atomic_uint successes;          /* takeovers, or states that it has judged */
};

static struct player *players;
static _Atomic commit_id *enough; /* a contender that has published a later one waits for the others */
static struct proxy *proxy;
static const char *retention;
static uint64_t seed;

static unsigned
random_below(uint64_t limit)
{
    return (unsigned) (test_random(&seed) % limit);
}

static const char *
dir_of(const struct player *player, char dir[DIR_BYTES])
{
    long index = player - players;

    (void) snprintf(dir, DIR_BYTES, "%s-%ld.%u",
                    index < CONTENDERS ? WRITER
                    : index < RESTORER ? FOLLOWER
                                       : "restored",
                    index, player->directory);
    return dir;
}

static void
assert_includes(commit_id state, commit_id commit, const char *what)
{
    if (!lineage_includes(state, commit))
        ck_abort_msg("%s gave commit %" PRIu64 ", which lacks commit %" PRIu64, what, state, commit);
}

static void
note_seen(struct player *self, commit_id commit)
{
    lineage_note_published(commit);
    self->seen = commit;
}

/* ---- Contenders ---- */

static struct outcome
start_contender(const char *dir, const char *option)
{
    return try_to_start(
        dir, ARGUMENTS("-c", proxy_setting(proxy), "-c", retention, "-c", "remote_interval=50ms", option));
}

static void
take_over(struct player *self)
{
    commit_id published = lineage_published();
    char dir[DIR_BYTES];

    self->directory++;
    if (start_contender(dir_of(self, dir), "--take-over").code != 0)
        return;

    commit_id found = lineage_judge_files(dir);

    assert_includes(found, published, "a takeover");
    lineage_note_published(found);
    self->successes++;
    self->standing = WRITING;
}

static void
write_until_failure(struct player *self, pp_backend *backend, const char *dir)
{
    for (commit_id made; lineage_commit(backend, dir, &made) == 0; usleep(random_below(2000))) {
        if (random_below(AWAIT_ODDS) != 0)
            continue;
        if (pp_await(backend, lineage_mark(made), PP_REMOTE) < 0)
            break;
        note_seen(self, made);
        while (made > *enough)
            usleep(1000);
    }
}

static int
be_contender(void *player)
{
    struct player *self = player;

    for (;; usleep(1000)) {
        pp_backend *backend;
        char dir[DIR_BYTES];

        if (self->standing == TAKING_OVER)
            take_over(self);
        if (self->standing != WRITING)
            continue;
        if (pp_attach(dir_of(self, dir), &backend) == 0) {
            write_until_failure(self, backend, dir);
            pp_detach(backend);
            continue;
        }

        const char *refusal = start_contender(dir, NULL).err;

        ck_assert_msg(!strstr(refusal, "directory lacks") && !strstr(refusal, "did not come"), "%s", refusal);
        if (strstr(refusal, "another writer"))
            self->standing = RESTING;
    }
    return 0;
}

/* ---- Readers ---- */

/* A commit that is in the bucket must come. Any other's mark must not pass for reached. */
static int
await_some_commit(pp_backend *backend, commit_id *awaited)
{
    commit_id published = lineage_published();
    commit_id count = lineage_count();
    commit_id commit = random_below(2) ? published : count - random_below(min_u64(count + 1, RECENT_COMMITS));
    int status = pp_await(backend, lineage_mark(commit), commit == published ? 0 : PP_NOWAIT);

    if (status == -ENOTRECOVERABLE && commit == published)
        ck_abort_msg("commit %" PRIu64 " was published, but: %s", commit, pp_errmsg());
    *awaited = status == 0 && lineage_mark(commit) ? commit : 0;
    return status == -EAGAIN || status == -ENOTRECOVERABLE ? 0 : status;
}

static int
be_reader(void *player)
{
    struct player *self = player;
    bool is_small =
        self == &players[CONTENDERS]; /* so that it always misses, while the other always patches */
    char dir[DIR_BYTES];

    for (dir_of(self, dir);; usleep(1000)) {
        pp_backend *backend;
        commit_id awaited;
        commit_id found;

        if (pp_attach(dir, &backend) < 0) {
            try_to_start(dir, ARGUMENTS("-c", proxy_setting(proxy), "-c", "remote_interval=20ms", "-c",
                                        "remote_cache_size=4MB", "-c",
                                        is_small ? "shared_buffers=2MB" : "shared_buffers=8MB"));
            continue;
        }
        while (await_some_commit(backend, &awaited) == 0 && pp_begin(backend, 0) == 0 &&
               lineage_judge_pool(backend, &found) == 0) {
            assert_includes(found, awaited, "a follower, after pp_await,");
            assert_includes(found, self->seen, "a follower that had been further");
            note_seen(self, found);
            self->successes++;
            usleep(random_below(20000));
        }
        pp_detach(backend);
    }
    return 0;
}

/* ---- Restoring ---- */

static bool
restore(struct player *self)
{
    commit_id published = lineage_published();
    char dir[DIR_BYTES];

    self->directory++;

    bool has_succeeded = pinpool("restore", bucket_url(), dir_of(self, dir)).code == 0;

    if (has_succeeded) {
        commit_id found = lineage_judge_files(dir);

        assert_includes(found, published, "a restore");
        note_seen(self, found);
        self->successes++;
    }
    command_finish(program_start(ARGUMENTS("rm", "-rf", dir), true));
    return has_succeeded;
}

static int
be_restorer(void *player)
{
    ck_assert_int_eq(setenv("AWS_ENDPOINT_URL", proxy->endpoint, true), 0);
    for (;; usleep(1000 * random_below(LONGEST_CALM_MS)))
        restore(player);
    return 0;
}

/* ---- Harm ---- */

static void
start_player(struct player *player)
{
    long index = player - players;

    test_random(&seed);
    seed ^= test_random(&seed); /* or its draws would be ours */
    player->pid = child_start(index < CONTENDERS ? be_contender
                              : index < RESTORER ? be_reader
                                                 : be_restorer,
                              player);
}

/* The command that it is running, if any. It stands still meanwhile, so the pid cannot become another's. */
static void
kill_command_of(const struct player *player)
{
    char path[64];
    char text[32] = "";
    int status;

    ck_assert(kill(player->pid, SIGSTOP) == 0 && waitpid(player->pid, &status, WUNTRACED) == player->pid &&
              WIFSTOPPED(status));
    (void) snprintf(path, sizeof path, "/proc/%d/task/%d/children", player->pid, player->pid);

    FILE *children = fopen(path, "re");

    if (children && fgets(text, sizeof text, children))
        kill((pid_t) strtol(text, NULL, 10), SIGKILL);
    ck_assert(children && fclose(children) == 0 && kill(player->pid, SIGCONT) == 0);
}

/* Half of the time it is the worker that talks to the store. */
static void
kill_in_pool(const struct player *player)
{
    struct inspector *inspector;
    struct pool_info pool;
    struct process_info process;
    char dir[DIR_BYTES];
    bool is_aimed = random_below(2);

    if (inspect_open(dir_of(player, dir), &inspector) < 0)
        return;
    inspect_pool(inspector, &pool);

    pid_t victim = pool.launcher_pid;

    for (uint32_t slot = 0, count = 1; slot < pool.all_slots; slot++)
        if (inspect_process(inspector, slot, &process) && !process.is_backend &&
            (is_aimed ? strcmp(process.role, "publisher") == 0 || strcmp(process.role, "follower") == 0
                      : random_below(++count) == 0))
            victim = process.pid;
    if (pool.open && victim > 0)
        kill(victim, SIGKILL);
    inspect_close(inspector);
}

static void
make_proxy_faulty(void)
{
    proxy->delay_ms = random_below(4);
    for (enum fate fate = 0; fate < FATE_PASS; fate++)
        proxy->percent[fate] = fate == FATE_SILENCE ? 0 : random_below(4);
}

static void
incite(struct player *contender)
{
    atomic_compare_exchange_strong(&contender->standing, &(enum standing){RESTING}, TAKING_OVER);
}

static void
do_harm(void)
{
    struct player *player = &players[random_below(PLAYERS)];
    char dir[DIR_BYTES];

    switch (random_below(10)) {
    case 0:
        incite(&players[0]);
        incite(&players[1]);
        break;
    case 1:
        proxy_doom(proxy,
                   (enum fate[]){FATE_REQUEST_LOST, FATE_503, FATE_REPLY_LOST, FATE_LATE}[random_below(4)]);
        usleep(1000 * random_below(LONGEST_CALM_MS));
        make_proxy_faulty();
        break;
    case 2:
        child_kill(player->pid);
        start_player(player);
        break;
    case 3:
        kill_command_of(player);
        break;
    case 4:
        pinpool("stop", "-D", dir_of(player, dir), "-m", "immediate");
        break;
    default:
        kill_in_pool(&players[random_below(RESTORER)]);
    }
}

static void
await_progress(void)
{
    commit_id count = lineage_count() + COMMITS_IN_ROUND;

    *enough = count;
    for (const struct player *waited = players + CONTENDERS; waited < players + PLAYERS; usleep(1000)) {
        for (const struct player *player = players; player < players + PLAYERS; player++)
            ck_assert_msg(waitpid(player->pid, NULL, WNOHANG) == 0, "player %ld has failed",
                          player - players);
        if (players[0].standing == RESTING && players[1].standing == RESTING)
            incite(&players[random_below(CONTENDERS)]);
        waited += waited->seen > count && (players[0].seen > count || players[1].seen > count);
    }
    *enough = UINT64_MAX;
}

static void
begin(void)
{
    char dir[DIR_BYTES];

    players = shared_alloc(PLAYERS * sizeof *players);
    enough = shared_alloc(sizeof *enough);
    *enough = UINT64_MAX;
    proxy = start_proxy();
    proxy->random = seed;
    lineage_begin(dir_of(players, dir));
    ck_assert_int_eq(start_contender(dir, NULL).code, 0);

    pp_backend *writer = attach_to(dir);

    lineage_log_files(writer);
    publish(writer);
    assert_ok(pp_detach(writer));
    players->standing = WRITING;
    make_proxy_faulty();
    for (struct player *player = players; player < players + PLAYERS; player++)
        start_player(player);
}

static void
end(void)
{
    char dir[DIR_BYTES];

    for (const struct player *player = players; player < players + PLAYERS; player++) {
        ck_assert_msg(waitpid(player->pid, NULL, WNOHANG) == 0, "player %ld has failed", player - players);
        child_kill(player->pid);
    }
    proxy_doom(proxy, FATE_PASS);
    for (const struct player *player = players; player < players + RESTORER; player++)
        pinpool("stop", "-D", dir_of(player, dir), "-m", "immediate");
    ck_assert(restore(&players[RESTORER]));
}

START_TEST(every_state_is_a_prefix_and_nothing_published_is_lost)
{
    seed = test_seed(1) + (uint64_t) _i;
    retention =
        seed % 2 ? "remote_retention=2s" : "remote_retention=0"; /* either makes bases and sweeps often */
    begin();
    for (int round = 0; round < (deaths_are_exhaustive() ? TORTURE_ROUNDS : QUICK_ROUNDS); round++) {
        for (int harm = 0; harm < HARMS_IN_ROUND; harm++) {
            usleep(1000 * random_below(LONGEST_CALM_MS << harm % 3));
            do_harm();
        }
        if (round % 2 == 0)
            incite(&players[players[0].standing != RESTING]);
        await_progress();
    }
    end();
    (void) fprintf(stderr, "%" PRIu64 " commits, %u takeovers, %u states on followers, %u restores\n",
                   lineage_count(), players[0].successes + players[1].successes,
                   players[CONTENDERS].successes + players[CONTENDERS + 1].successes,
                   players[RESTORER].successes);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("chaos");

    tcase_add_loop_test(test_case(suite, "chaos"), every_state_is_a_prefix_and_nothing_published_is_lost, 0,
                        deaths_are_exhaustive() ? TORTURE_RUNS : 1);
    return suite;
}
