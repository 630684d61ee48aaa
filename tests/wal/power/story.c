/* story.c - tells a story: each step changes the model first, and then the pool. */
#include "tests/wal/power/script.h"

#include "shmem/layout.h"
#include "storage/page_check.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BACKENDS = 2,
    LARGE_BYTES = 6 * PAGE
};

/* This process, as a teller. */
static struct {
    struct story *story;
    int number;
    struct script *script;
    char paths[ROLES][NAME_BYTES];
    pp_backend *backends[BACKENDS];
    pp_file *handles[BACKENDS][ROLES];
    unsigned turn; /* the backend that takes this step */
} me;

#define must(call) insist((call) >= 0, #call)

static void
insist(bool succeeded, const char *call)
{
    if (succeeded)
        return;
    if (!me.story->expects_failures)
        (void) fprintf(stderr, "%s failed: %s (errno: %m)\n", call, pp_errmsg());
    _exit(!me.story->expects_failures);
}

static size_t
below(size_t limit)
{
    return limit ? test_random(&me.script->random) % limit : 0;
}

static pp_backend *
backend(void)
{
    return me.backends[me.turn];
}

static struct model_file *
model(enum role role)
{
    return &me.script->files[role];
}

/* ---- Steps ---- */

static void
begin_step(const char *name)
{
    script_draft(me.script, name);
    script_begin(me.script);
}

/* For a step during which the file is not logged. The next step says what became of it. */
static void
begin_vague_step(const char *name, enum role role, bool knows_bytes)
{
    struct step *step = script_draft(me.script, name);

    step->after.listings[role] = LISTED_OR_NOT;
    if (!knows_bytes)
        step->after.prints[role] = PRINT_ANY;
    script_begin(me.script);
}

static void
await(void)
{
    begin_step("await");
    must(pp_await(backend(), PP_LATEST, 0));
    script_end(me.script, true);
}

/* ---- Files ---- */

/* Nobody syncs it for the pool. */
static void
make_directory(enum role role)
{
    char path[NAME_BYTES];
    char *slash = strchr(role_path(path, me.number, role), '/');

    if (!slash)
        return;
    *slash = '\0';
    insist(mkdirat(AT_FDCWD, path, 0700) == 0 || errno == EEXIST, "mkdir");
}

static pp_file *
open_logged(enum role role)
{
    struct model_file *file = model(role);
    pp_file **handle = &me.handles[me.turn][role];
    bool joins = !file->is_logged;

    if (joins && file->exists) {
        file->is_logged = true;
        begin_vague_step("join the log", role, true);
        must(pp_await(backend(), PP_LATEST, 0)); /* only a creation has its place among the commits */
    } else if (joins) {
        make_directory(role);
        begin_vague_step("list a name", role, true);
        script_end(me.script, false);
        file->exists = file->is_logged = true;
        script_draft(me.script, "create")->after.listings[role] = LISTED_WHILE_MADE;
        script_begin(me.script);
    }
    if (!*handle)
        must(pp_open(backend(), me.paths[role], PP_LOGGED | PP_CREATE | role_flags(role), handle));
    if (joins) {
        script_end(me.script, false);
        begin_step("opened");
        script_end(me.script, false);
    }
    return *handle;
}

static void
close_file(enum role role)
{
    for (int i = 0; i < BACKENDS; i++) {
        if (me.handles[i][role])
            must(pp_close(me.handles[i][role]));
        me.handles[i][role] = NULL;
    }
}

static enum role
pick(enum role limit)
{
    enum role role = (enum role) below(limit);

    return role == MOVED && !model(role)->exists ? PLAIN : role;
}

static const void *
scribble(struct model_file *file, size_t offset, size_t length)
{
    uint64_t noise = test_random(&me.script->random);

    for (size_t i = 0; i < length; i++)
        file->contents[offset + i] = (unsigned char) ((noise >> i % 57) + i / 57);
    file->bytes = max_u64(file->bytes, offset + length);
    return file->contents + offset;
}

/* ---- What a teller may do ---- */

static void
edit_page(enum role role, pp_file *handle)
{
    struct model_file *file = model(role);
    size_t room = PAGE - PAGE_CHECKSUM_BYTES;
    size_t block = below(file->bytes / PAGE);
    size_t offset = below(room);
    size_t length = 1 + below(room - offset);
    pp_page page;
    void *bytes;

    if (file->bytes == 0)
        return;
    must(pp_pin(handle, block, PP_EXCLUSIVE, &page));
    must(pp_edit(&page, offset, length, &bytes));
    memcpy(bytes, scribble(file, block * PAGE + offset, length), length);
    must(pp_release(&page));
}

static void
write_some(enum role role, size_t longest)
{
    struct model_file *file = model(role);
    pp_file *handle = me.handles[me.turn][role];
    size_t length = 1 + below(longest);
    size_t offset = below(min_u64(file->bytes + PAGE, MOST_BYTES - length));

    if (role_flags(role) & PP_CHECKSUM)
        edit_page(role, handle);
    else if (below(4) == 0 && file->bytes + length <= MOST_BYTES)
        must(pp_append(handle, scribble(file, file->bytes, length), length, NULL));
    else
        must(pp_pwrite(handle, scribble(file, offset, length), length, offset));
}

static void
transact(size_t longest)
{
    enum role first = pick(ROLES);
    enum role second = pick(ROLES);

    open_logged(first);
    open_logged(second);
    must(pp_begin(backend(), 0));
    write_some(first, longest);
    write_some(second, 600);
    begin_step("commit");
    must(pp_commit(backend()));
    script_end(me.script, false);
}

static void
commit_little(void)
{
    transact(600);
}

static void
commit_much(void)
{
    transact(LARGE_BYTES);
}

static void
roll_back(void)
{
    enum role role = pick(ROLES);
    pp_file *handle = open_logged(role);
    struct model_file before = *model(role);

    must(pp_begin(backend(), 0));
    write_some(role, 2 * PAGE);
    must(pp_flush(handle));
    must(pp_rollback(backend()));
    *model(role) = before;
}

static void
extend(void)
{
    enum role role = below(2) ? pick(ROLES) : below(2) ? CHECKSUMMED : BOTH;
    pp_file *handle = open_logged(role);
    uint32_t count = 1 + (uint32_t) below(5);
    size_t bytes = round_up(model(role)->bytes, PAGE) + count * PAGE;

    if (bytes > MOST_BYTES)
        return;
    model(role)->bytes = bytes;
    begin_step("extend");
    must(pp_extend(handle, count, NULL));
    script_end(me.script, false);
}

static void
resize(void)
{
    enum role role = pick(ROLES);
    pp_file *handle = open_logged(role);
    struct model_file *file = model(role);
    size_t bytes = below(min_u64(file->bytes + 2 * PAGE, MOST_BYTES));

    file->bytes = role_flags(role) & PP_CHECKSUM ? bytes / PAGE * PAGE : bytes;
    memset(file->contents + file->bytes, 0, MOST_BYTES - file->bytes);
    begin_step("truncate");
    must(pp_truncate(handle, file->bytes));
    script_end(me.script, false);
}

static void
rename_file(void)
{
    enum role from = pick(PLAIN_ROLES);
    enum role to = (enum role)((from + 1 + below(PLAIN_ROLES - 1)) % PLAIN_ROLES);

    if (!model(from)->is_logged)
        open_logged(from);
    close_file(to);
    make_directory(to);
    *model(to) = *model(from);
    *model(from) = (struct model_file){0};
    for (int i = 0; i < BACKENDS; i++) {
        me.handles[i][to] = me.handles[i][from];
        me.handles[i][from] = NULL;
    }
    begin_step("rename");
    must(pp_rename(backend(), me.paths[from], me.paths[to]));
    script_end(me.script, true);
}

static void
unlink_file(void)
{
    enum role role = pick(ROLES);

    if (!model(role)->is_logged)
        return;
    close_file(role);
    *model(role) = (struct model_file){0};
    begin_step("unlink");
    must(pp_unlink(backend(), me.paths[role], role_flags(role) & PP_SEGMENTED));
    script_end(me.script, true);
}

static void
write_outside(const char *path, const void *bytes, size_t length, bool syncs)
{
    int fd = openat(AT_FDCWD, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    must(pwrite(fd, bytes, length, 0));
    if (syncs)
        must(fdatasync(fd));
    close(fd);
}

/* The usual way to replace a file: the new one's bytes are synced, and its first name is not. */
static void
replace_by_new_file(void)
{
    enum role role = pick(PLAIN_ROLES);
    struct model_file *file = model(role);
    char path[NAME_BYTES];

    if (!file->is_logged)
        return;
    close_file(role);
    *file = (struct model_file){.exists = true};
    (void) snprintf(path, sizeof path, "new-%d", me.number);
    write_outside(path, scribble(file, 0, PAGE + 1), PAGE + 1, true);
    begin_step("replace");
    must(pp_rename(backend(), path, me.paths[role]));
    script_end(me.script, true);
}

static void
leave_the_log(void)
{
    enum role role = pick(PLAIN_ROLES);
    struct model_file *file = model(role);
    size_t length = 1 + below(file->bytes);
    pp_file *unlogged;

    if (!file->is_logged)
        return;
    close_file(role);
    file->is_logged = false;
    begin_vague_step("leave the log", role, false);
    must(pp_open(backend(), me.paths[role], 0, &unlogged));
    must(pp_pwrite(unlogged, scribble(file, 0, length), length, 0));
    must(pp_sync(unlogged));
    must(pp_close(unlogged));
    script_end(me.script, false);
    await();
}

/* The change is not synced. The commit that follows builds on it, and so has to see to that. */
static void
change_from_outside(void)
{
    enum role role = pick(PLAIN_ROLES);
    pp_file *handle = open_logged(role);
    size_t length = 1 + below(model(role)->bytes);

    begin_vague_step("change from outside", role, false);
    must(pp_await(backend(), PP_LATEST, 0));
    must(pp_evict(handle));
    write_outside(me.paths[role], scribble(model(role), 0, length), length, false);
    must(pp_evict(handle));
    script_end(me.script, false);
    must(pp_begin(backend(), 0));
    write_some(role, 600);
    begin_step("commit");
    must(pp_commit(backend()));
    script_end(me.script, false);
}

static void
evict(void)
{
    must(pp_evict(open_logged(pick(ROLES))));
}

static void
flush(void)
{
    must(pp_flush(open_logged(pick(ROLES))));
}

static void
close_any(void)
{
    close_file(pick(ROLES));
}

static void
checkpoint(void)
{
    begin_step("checkpoint");
    must(pp_checkpoint(backend()));
    script_end(me.script, true);
}

static unsigned
count_open_files(void)
{
    unsigned count = 0;

    for (enum role role = 0; role < ROLES; role++)
        count += me.handles[0][role] || me.handles[1][role];
    return count;
}

static void
act(void)
{
    static const struct {
        void (*run)(void);
        size_t percent;
    } actions[] = {
        {commit_little, 32},
        {commit_much, 18},
        {await, 10},
        {extend, 7},
        {resize, 6},
        {rename_file, 5},
        {unlink_file, 4},
        {flush, 5},
        {replace_by_new_file, 2},
        {roll_back, 2},
        {evict, 2},
        {leave_the_log, 2},
        {change_from_outside, 2},
        {close_any, 2},
        {checkpoint, 1},
    };
    size_t roll = below(100);
    size_t i = 0;

    while (roll >= actions[i].percent)
        roll -= actions[i++].percent;
    while ((me.story->seed & FEW_FILES) && count_open_files() > 2)
        close_any();
    me.turn = (unsigned) below(BACKENDS);
    actions[i].run();
}

/* ---- The story ---- */

struct chapter {
    struct story *story;
    int teller;
    unsigned steps;
    bool awaits_the_end;
};

static int
be_teller(void *arg)
{
    const struct chapter *chapter = arg;

    me.story = chapter->story;
    me.number = chapter->teller;
    me.script = &me.story->scripts[me.number];
    for (enum role role = 0; role < ROLES; role++)
        role_path(me.paths[role], me.number, role);
    for (int i = 0; i < BACKENDS; i++)
        must(pp_attach(test_dir(), &me.backends[i]));
    for (uint64_t last = min_u64(me.script->count + chapter->steps, MOST_STEPS - 16);
         me.script->count < last;)
        act();
    if (chapter->awaits_the_end)
        await();
    for (int i = 0; i < BACKENDS; i++)
        must(pp_detach(me.backends[i]));
    return 0;
}

bool
story_tell(struct story *self, unsigned steps, bool awaits_the_end)
{
    pid_t tellers[TELLERS];
    bool succeeded = true;
    int status;

    for (int i = 0; i < TELLERS; i++)
        tellers[i] = child_start(be_teller, &(struct chapter){self, i, steps, awaits_the_end});
    for (int i = 0; i < TELLERS; i++)
        succeeded &= waitpid(tellers[i], &status, 0) > 0 && status == 0;
    return succeeded;
}
