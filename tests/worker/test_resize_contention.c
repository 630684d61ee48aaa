/*
 * test_resize_contention.c - truncates, evicts, renames and unlinks race with readers, writers and each
 * other, in a small pool with a small file table, while its workers are being killed.
 */
#include "tests/support/reader.h"

#include "proc/inspect.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    MOST_BYTES = 24 * PAGE,
    ROUNDS = 400,
    ACTORS = 5,
    NAMES = 3
};

static atomic_int *finished;

struct actor {
    int index;
    uint64_t random;
    pp_backend *backend;
    pp_file *common;
    unsigned char own[MOST_BYTES]; /* what its own file must hold */
    size_t own_bytes;
    int own_name;
};

static size_t
below(struct actor *actor, size_t limit)
{
    return test_random(&actor->random) % limit;
}

/* All writers agree on each byte of the common file, so it holds that or a zero. */
static unsigned char
common_byte(size_t offset)
{
    return (unsigned char) (1 + (offset + offset / PAGE) % 255);
}

static void
use_common_file(struct actor *actor)
{
    static unsigned char bytes[3 * PAGE];
    size_t length = 1 + below(actor, sizeof bytes);
    size_t offset = below(actor, MOST_BYTES - length);
    ssize_t result;

    switch (below(actor, 6)) {
    case 0:
        result = pp_truncate(actor->common, offset);
        require(result == 0 || result == -EBUSY);
        break;
    case 1:
        result = below(actor, 2) ? pp_evict(actor->common) : pp_flush(actor->common);
        require(result == 0 || result == -EBUSY);
        break;
    case 2:
    case 3:
        for (size_t i = 0; i < length; i++)
            bytes[i] = common_byte(offset + i);
        require(pp_pwrite(actor->common, bytes, length, offset) == (ssize_t) length);
        break;
    default:
        require((result = pp_pread(actor->common, bytes, length, offset)) >= 0);
        for (ssize_t i = 0; i < result; i++)
            require(bytes[i] == 0 || bytes[i] == common_byte(offset + (size_t) i));
    }
}

static const char *
own_name(const struct actor *actor, int name, char text[32])
{
    (void) snprintf(text, 32, "own-%d-%d", actor->index, name);
    return text;
}

static void
use_own_file(struct actor *actor)
{
    static unsigned char bytes[MOST_BYTES];
    char name[32];
    char other[32];
    size_t length = 1 + below(actor, 2 * (size_t) PAGE);
    size_t offset = below(actor, MOST_BYTES / 4);
    pp_file *file;

    require(pp_open(actor->backend, own_name(actor, actor->own_name, name), PP_CREATE, &file) == 0);
    require(pp_pread(file, bytes, sizeof bytes, 0) == (ssize_t) actor->own_bytes);
    require(memcmp(bytes, actor->own, actor->own_bytes) == 0);
    if (below(actor, 3) == 0) {
        require(pp_truncate(file, offset) == 0);
        actor->own_bytes = offset;
        memset(actor->own + offset, 0, sizeof actor->own - offset);
    } else {
        memset(actor->own + offset, 1 + (int) below(actor, 255), length);
        require(pp_pwrite(file, actor->own + offset, length, offset) == (ssize_t) length);
        actor->own_bytes = offset + length > actor->own_bytes ? offset + length : actor->own_bytes;
    }
    require(pp_close(file) == 0);

    size_t fate = below(actor, 12);

    if (fate == 0) {
        require(pp_unlink(actor->backend, name, 0) == 0);
        actor->own_bytes = 0;
        memset(actor->own, 0, sizeof actor->own);
    } else if (fate == 1) {
        actor->own_name = (actor->own_name + 1) % NAMES;
        require(pp_rename(actor->backend, name, own_name(actor, actor->own_name, other)) == 0);
    }
}

static int
act(void *index)
{
    static struct actor actor;

    actor.index = *(int *) index;
    actor.random = test_seed(1) * ACTORS + (uint64_t) actor.index;
    require(pp_attach(NULL, &actor.backend) == 0);
    require(pp_open(actor.backend, "common", PP_CREATE, &actor.common) == 0);
    for (int round = 0; round < ROUNDS; round++)
        (round % 4 ? use_common_file : use_own_file)(&actor);
    (*finished)++;
    return pp_detach(actor.backend);
}

/* One at a time, and each is replaced before the next: so a pid that is listed is still a worker's. */
static void
kill_a_worker(struct inspector *inspector, uint64_t *random)
{
    uint64_t restarted = pool_stat("workers_restarted");
    struct process_info process;
    struct pool_info pool;

    inspect_pool(inspector, &pool);

    uint32_t workers = pool.slots - pool.settings.max_backends;

    if (inspect_process(inspector, pool.settings.max_backends + (uint32_t) (test_random(random) % workers),
                        &process) &&
        kill(process.pid, SIGKILL) == 0)
        pool_await_stat("workers_restarted", restarted + 1);
}

static void
assert_disk_matches_pool(void)
{
    static unsigned char in_pool[MOST_BYTES];
    static unsigned char on_disk[MOST_BYTES];
    pp_backend *backend = pool_attach();
    pp_file *file;

    assert_ok(pp_open(backend, "common", 0, &file));

    ssize_t length = pp_pread(file, in_pool, sizeof in_pool, 0);
    int fd = open("common", O_RDONLY | O_CLOEXEC);

    assert_ok(pp_flush(file));
    ck_assert_int_eq(read(fd, on_disk, sizeof on_disk), length);
    ck_assert_int_eq(memcmp(in_pool, on_disk, (size_t) length), 0);
    close(fd);
    pp_detach(backend);
}

START_TEST(file_operations_race_without_a_wrong_byte)
{
    struct inspector *inspector;
    struct io_mode mode;
    uint64_t random = test_seed(1);
    pid_t actors[ACTORS];

    if (!io_mode_get(_i, &mode))
        return;
    pool_start(SETTINGS(mode.method, mode.direct, "page_size=4kB", "shared_buffers=32", "max_backends=8",
                        "max_files=6", "huge_pages=off", "checkpoint_timeout=20ms"));
    finished = shared_alloc(sizeof *finished);
    for (int i = 0; i < ACTORS; i++)
        actors[i] = child_start(act, &i);
    assert_ok(inspect_open(NULL, &inspector));
    while (*finished < ACTORS && pool_stat("backends_reclaimed") == 0) {
        kill_a_worker(inspector, &random);
        for (int pause = 0; pause < 10; pause++)
            test_pause();
    }
    inspect_close(inspector);
    for (int i = 0; i < ACTORS; i++)
        child_join(actors[i]);
    assert_disk_matches_pool();
    pool_assert_idle();
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("resize contention");

    tcase_add_loop_test(test_case(suite, "contention"), file_operations_race_without_a_wrong_byte, 0,
                        IO_MODES);
    return suite;
}
