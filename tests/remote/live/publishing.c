/* publishing.c - see publishing.h. */
#include "tests/remote/live/publishing.h"

#include "tests/support/deaths.h"

#include <signal.h>
#include <stdio.h>

const char *
restore_at(const char *at)
{
    static char dir[32];
    static int count;

    (void) snprintf(dir, sizeof dir, "restored-%d", ++count);
    pinpool_ok("restore", bucket_url(), dir, at ? "--at" : NULL, at);
    return dir;
}

uint64_t
restored_word(const char *path, const char *at)
{
    char whole[PATH_BYTES];

    (void) snprintf(whole, sizeof whole, "%s/%s", restore_at(at), path);
    return word_on_disk(whole, 0);
}

/* Either side may have empty segments at a file's end. */
void
assert_bucket_is_like(const char *dir)
{
    static const char compare[] =
        "sums() { (cd \"$1\" && find . -name 'pinpool.*' -prune -o -type f ! '(' -empty -name '*.[0-9]*' ')' "
        "-exec cksum {} + | sort -k 3); }; diff <(sums \"$0\") <(sums \"$1\") && rm -r \"$1\"";

    program_exits(0, "bash", "-c", compare, dir, restore_at(NULL));
}

static int
add_bytes(void *sum, const char *name, uint64_t bytes, time_t modified)
{
    (void) name, (void) modified;
    *(uint64_t *) sum += bytes;
    return 0;
}

uint64_t
bucket_bytes(void)
{
    static const char *const folders[] = {BUCKET_LOG_FOLDER, BUCKET_BASE_FOLDER, BUCKET_SEGMENT_FOLDER};
    struct store *store;
    uint64_t sum = 0;

    assert_ok(store_open(bucket_url(), NULL, NULL, &store));
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        assert_ok(store_list(store, folders[i], 60000, add_bytes, &sum));
    store_close(store);
    return sum;
}

struct bucket_head
bucket_head_now(void)
{
    struct bucket bucket = {0};

    assert_ok(store_open(bucket_url(), NULL, NULL, &bucket.store));
    assert_ok(bucket_read_head(&bucket));
    store_close(bucket.store);
    return bucket.head;
}

void
write_bulk(pp_backend *writer)
{
    static char page[PAGE];
    pp_file *file = open_in(writer, "bulk", PP_CREATE | PP_LOGGED);

    memset(page, page[0] + 1, PAGE);
    for (uint64_t offset = 0; offset < BULK_BYTES; offset += PAGE)
        if (pp_pwrite(file, page, PAGE, offset) != PAGE)
            ck_abort_msg("%s", pp_errmsg());
    assert_ok(pp_close(file));
}

bool
log_has(const char *dir, const char *text)
{
    char path[PATH_BYTES];

    (void) snprintf(path, sizeof path, "%s/" LOG_NAME, dir);
    return command_finish(program_start(ARGUMENTS("grep", "-qF", text, path), true)).code == 0;
}

void
await_stopped(const char *dir)
{
    program_exits(0, "flock", dir, "true");
}

void
crash_pool(pp_backend *backend, const char *dir)
{
    const struct member *member = &backend->pool.member;

    process_freeze(slot_pid(backend, member_launcher_slot(member)));
    for (int pass = 0; pass < 2; pass++)
        for (uint32_t slot = member->max_backends; slot < member->slot_count; slot++)
            if (word_load(&member->slots[slot].role) != ROLE_FREE && slot_pid(backend, slot) > 0)
                kill(slot_pid(backend, slot), pass == 0 ? SIGSTOP : SIGKILL);
    pp_detach(backend);
    await_stopped(dir);
}
