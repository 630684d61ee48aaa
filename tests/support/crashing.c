/* crashing.c - a small pool with logged files, which a test crashes and starts again. */
#include "tests/support/crashing.h"

#include "wal/log_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

pp_backend *backend;
static char setting_texts[SMALL_POOL_SETTINGS][128];
static const char *last_settings[SMALL_POOL_SETTINGS];

void
logged_pool_start(const char *const settings[])
{
    size_t count = 0;

    backend = small_pool_start(settings);
    for (; settings && settings[count]; count++) {
        ck_assert_uint_lt(strlen(settings[count]), sizeof setting_texts[count]);
        (void) snprintf(setting_texts[count], sizeof setting_texts[count], "%s", settings[count]);
        last_settings[count] = setting_texts[count];
    }
    last_settings[count] = NULL;
}

void
logged_pool_end(void)
{
    small_pool_end(backend);
}

/* A stopped launcher replaces no worker, and while it lives no worker writes the pool out. */
void
crash(void)
{
    const struct member *member = &backend->pool.member;

    process_freeze(small_pool_launcher());
    for (uint32_t slot = member->max_backends; slot < member->slot_count; slot++) {
        pid_t pid = slot_pid(backend, slot);

        if (pid > 0 && pid != small_pool_launcher() && !process_is_dead(pid))
            process_end(pid);
    }
    /* The harness would reap the workers only at its end, and a long run would use up the machine's pids. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    child_kill(small_pool_launcher());
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    for (uint32_t slot = member->max_backends; slot < member->slot_count; slot++)
        if (slot_pid(backend, slot) > 0)
            waitpid(slot_pid(backend, slot), NULL, WNOHANG);
    assert_ok(pp_detach(backend));
}

void
crash_and_recover(void)
{
    crash();
    backend = small_pool_start(last_settings);
}

void
await_crash_and_recover(void)
{
    assert_ok(pp_await(backend, PP_LATEST, 0));
    crash_and_recover();
}

pp_file *
open_logged(const char *path, unsigned flags)
{
    return must_open(backend, path, PP_LOGGED | PP_CREATE | flags);
}

uint64_t
log_bytes(void)
{
    struct log_files list;
    uint64_t bytes = 0;

    assert_ok(log_files_list(AT_FDCWD, &list));
    for (size_t i = 0; i < list.count; i++)
        bytes += WAL_BLOCK_BYTES + list.files[i].bytes;
    free(list.files);
    return bytes;
}

struct wal_state *
log_state(void)
{
    return backend->pool.wal.state;
}
