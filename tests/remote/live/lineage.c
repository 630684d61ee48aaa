/* lineage.c - see lineage.h. Processes are killed anywhere in here, so it takes no lock. */
#include "tests/remote/live/lineage.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_COMMITS = 1 << 22,
    DATA_BLOCKS = 600, /* more than one node leads to */
    EXTRA_BLOCKS = 3,
    SCRIBBLES = 3,
    LONGEST_TAIL = 1 << 20,
    SEQUEL_ODDS = 40
};

enum {
    DATA,
    TAIL,
    EXTRA,
    FILES
};

enum sequel {
    CUTS,
    RENAMES,
    REPLACES
};

/* What is not in "data". */
struct shape {
    uint64_t tail_bytes, tail_name;
    commit_id extra; /* its maker */
};

struct commit {
    commit_id parent;
    struct shape shape; /* that it leaves, before its sequel */
    _Atomic uint64_t mark;
};

struct state {
    char data[DATA_BLOCKS * PAGE], tail[LONGEST_TAIL], extra[EXTRA_BLOCKS * PAGE];
    struct shape shape;
};

static const char *const tail_names[] = {"tail.0", "tail.1"};

static struct {
    _Atomic commit_id count, published;
    struct commit commits[MOST_COMMITS];
} * tree;

/* ---- What a commit does follows from its number ---- */

struct scribble {
    uint64_t offset, length;
    char bytes[2 * PAGE];
};

static void
make_scribble(commit_id id, unsigned index, struct scribble *scribble)
{
    uint64_t random = id * SCRIBBLES + index;

    scribble->length = 1 + test_random(&random) % (test_random(&random) % 8 ? 64 : sizeof scribble->bytes);
    scribble->offset = sizeof id + test_random(&random) % (DATA_BLOCKS * PAGE - scribble->length - sizeof id);
    memset(scribble->bytes, (int) test_random(&random), scribble->length);
}

static struct shape
shape_after_sequel(commit_id id)
{
    struct shape shape = tree->commits[id].shape;
    uint64_t random = id;
    enum sequel sequel = (enum sequel)(test_random(&random) % SEQUEL_ODDS);

    shape.tail_bytes -= sequel == CUTS ? shape.tail_bytes / 3 : 0;
    shape.tail_name ^= sequel == RENAMES;
    shape.extra = sequel == REPLACES ? id : shape.extra;
    return shape;
}

static void
assert_shape(commit_id id, const struct shape *found)
{
    struct shape later = shape_after_sequel(id);

    if (memcmp(found, &tree->commits[id].shape, sizeof *found) != 0 &&
        memcmp(found, &later, sizeof later) != 0)
        ck_abort_msg("commit %" PRIu64 " does not leave %" PRIu64 " bytes in %s, with the extra of %" PRIu64,
                     id, found->tail_bytes, tail_names[found->tail_name], found->extra);
}

/* ---- The tree ---- */

void
lineage_begin(const char *dir)
{
    char path[64];

    tree = shared_alloc(sizeof *tree);
    ck_assert_int_eq(mkdir(dir, 0700), 0);
    (void) snprintf(path, sizeof path, "%s/data", dir);
    pattern_file(path, PAGE, 0, DATA_BLOCKS);
    (void) snprintf(path, sizeof path, "%s/extra", dir);
    pattern_file(path, PAGE, 0, EXTRA_BLOCKS);
}

void
lineage_log_files(pp_backend *writer)
{
    put_word(open_in(writer, "data", PP_LOGGED), 0, 0);
    open_in(writer, "extra", PP_LOGGED);
    assert_ok(pp_close(open_in(writer, *tail_names, PP_CREATE | PP_LOGGED)));
}

commit_id
lineage_count(void)
{
    return tree->count;
}

uint64_t
lineage_mark(commit_id commit)
{
    return tree->commits[commit].mark;
}

bool
lineage_includes(commit_id state, commit_id commit)
{
    while (state > commit)
        state = tree->commits[state].parent;
    return state == commit;
}

commit_id
lineage_published(void)
{
    return tree->published;
}

void
lineage_note_published(commit_id commit)
{
    commit_id last = tree->published;

    do {
        if (!lineage_includes(commit, last) && !lineage_includes(last, commit))
            ck_abort_msg("commits %" PRIu64 " and %" PRIu64
                         " were both in the bucket, but neither follows the other",
                         last, commit);
    } while (last < commit && !atomic_compare_exchange_weak(&tree->published, &last, commit));
}

/* ---- Files in a pool ---- */

static int
transferred(ssize_t result)
{
    return result < 0 ? (int) result : 0;
}

static commit_id
maker_of(const void *extra)
{
    return (*(const uint64_t *) extra >> 16) - 1; /* see pattern_fill() */
}

static int
open_files(pp_backend *backend, pp_file *files[FILES], struct shape *shape)
{
    uint64_t word = 0;
    pp_file *other = NULL;
    int status = pp_open(backend, tail_names[0], PP_LOGGED, &files[TAIL]);

    if ((shape->tail_name = status == -ENOENT))
        status = pp_open(backend, tail_names[1], PP_LOGGED, &files[TAIL]);
    else if (status == 0 && pp_open(backend, tail_names[1], PP_LOGGED, &other) == 0)
        ck_abort_msg("the tail has both of its names");
    if (status == 0 && (status = pp_size(files[TAIL], &shape->tail_bytes)) == 0 &&
        (status = pp_open(backend, "data", PP_LOGGED, &files[DATA])) == 0 &&
        (status = pp_open(backend, "extra", PP_LOGGED, &files[EXTRA])) == 0)
        status = transferred(pp_pread(files[EXTRA], &word, sizeof word, 0));
    shape->extra = maker_of(&word);
    return status;
}

/* Keeps the message of the failure that led here. */
static int
close_files(pp_backend *backend, pp_file *files[FILES], int status)
{
    if (status == -ENOENT || status == -EBADMSG || status == -ESTALE)
        ck_abort_msg("%s", pp_errmsg());
    pp_rollback(backend);
    for (int i = 0; i < FILES; i++)
        pp_close(files[i]);
    return status;
}

/* ---- Committing ---- */

static int
write_commit(pp_backend *writer, pp_file *files[FILES], commit_id id)
{
    struct scribble scribble;
    int status = pp_begin(writer, 0);

    for (unsigned i = 0; status == 0 && i < SCRIBBLES; i++) {
        make_scribble(id, i, &scribble);
        status = transferred(pp_pwrite(files[DATA], scribble.bytes, scribble.length, scribble.offset));
    }
    if (status == 0 && (status = transferred(pp_pwrite(files[DATA], &id, sizeof id, 0))) == 0 &&
        (status = pp_append(files[TAIL], &id, sizeof id, NULL)) == 0)
        status = pp_commit(writer);
    return status;
}

static int
replace_extra(pp_backend *writer, const char *dir, commit_id id)
{
    char path[64];
    const char *name = path + strlen(dir) + 1;
    pp_file *file;

    (void) snprintf(path, sizeof path, "%s/fresh.%" PRIu64, dir, id);
    pattern_file(path, PAGE, id, EXTRA_BLOCKS);

    int status = pp_open(writer, name, PP_LOGGED, &file);

    return status < 0 || (status = pp_close(file)) < 0 ? status : pp_rename(writer, name, "extra");
}

static int
do_sequel(pp_backend *writer, const char *dir, pp_file *files[FILES], commit_id id)
{
    struct shape now = tree->commits[id].shape;
    struct shape later = shape_after_sequel(id);

    if (later.tail_bytes != now.tail_bytes)
        return pp_truncate(files[TAIL], later.tail_bytes);
    if (later.tail_name != now.tail_name)
        return pp_rename(writer, tail_names[now.tail_name], tail_names[later.tail_name]);
    if (later.extra == now.extra)
        return 0;
    pp_close(files[EXTRA]);
    files[EXTRA] = NULL;
    return replace_extra(writer, dir, id);
}

int
lineage_commit(pp_backend *writer, const char *dir, commit_id *made)
{
    pp_file *files[FILES] = {0};
    struct shape shape = {0};
    commit_id parent;
    uint64_t mark;
    int status = open_files(writer, files, &shape);

    if (status < 0 || (status = transferred(pp_pread(files[DATA], &parent, sizeof parent, 0))) < 0)
        return close_files(writer, files, status);
    assert_shape(parent, &shape);
    shape.tail_bytes += sizeof *made;
    if ((*made = ++tree->count) >= MOST_COMMITS || shape.tail_bytes >= LONGEST_TAIL)
        ck_abort_msg("the test has outgrown its tables");
    tree->commits[*made].parent = parent;
    tree->commits[*made].shape = shape;
    if ((status = write_commit(writer, files, *made)) == 0 && (status = pp_mark(writer, &mark)) == 0) {
        tree->commits[*made].mark = mark;
        status = do_sequel(writer, dir, files, *made);
    }
    return close_files(writer, files, status);
}

/* ---- Judging ---- */

/* The bytes that the path to a commit leaves. It goes on from the last that it gave, if that is on the way.
 */
static const struct state *
state_after(commit_id id)
{
    static struct state state;
    static commit_id at = UINT64_MAX;
    static commit_id path[MOST_COMMITS];
    struct scribble scribble;
    size_t length = 0;

    if (!lineage_includes(id, at)) {
        for (pp_block block = 0; block < DATA_BLOCKS; block++)
            pattern_fill(state.data + block * PAGE, PAGE, block);
        at = 0;
    }
    for (commit_id each = id; each != at; each = tree->commits[each].parent)
        path[length++] = each;
    while (length-- > 0) {
        at = path[length];
        memcpy(state.tail + tree->commits[at].shape.tail_bytes - sizeof at, &at, sizeof at);
        for (unsigned i = 0; i < SCRIBBLES; i++) {
            make_scribble(at, i, &scribble);
            memcpy(state.data + scribble.offset, scribble.bytes, scribble.length);
        }
    }
    memcpy(state.data, &id, sizeof id);
    return &state;
}

static commit_id
judge(struct state *found)
{
    commit_id id = *(commit_id *) found->data;

    ck_assert_msg(id <= tree->count, "no commit has the number %" PRIu64, id);
    found->shape.extra = maker_of(found->extra);
    assert_shape(id, &found->shape);

    const struct state *expected = state_after(id);

    for (size_t block = 0; block < DATA_BLOCKS; block++)
        if (memcmp(found->data + block * PAGE, expected->data + block * PAGE, PAGE) != 0 ||
            (block < EXTRA_BLOCKS &&
             !pattern_matches(found->extra + block * PAGE, PAGE, found->shape.extra + block)))
            ck_abort_msg("block %zu is not as commit %" PRIu64 " left it", block, id);
    ck_assert_msg(memcmp(found->tail, expected->tail, found->shape.tail_bytes) == 0,
                  "the tail is not as commit %" PRIu64 " left it", id);
    return id;
}

static int
read_whole(pp_file *file, void *to, size_t bytes)
{
    uint64_t size;
    ssize_t result = pp_size(file, &size);

    if (result == 0)
        ck_assert_uint_eq(size, bytes);
    for (size_t done = 0; result >= 0 && done < bytes; done += (size_t) result)
        result = pp_pread(file, (char *) to + done, bytes - done, done);
    return transferred(result);
}

int
lineage_judge_pool(pp_backend *backend, commit_id *found)
{
    static struct state state;
    pp_file *files[FILES] = {0};
    int status = open_files(backend, files, &state.shape);

    if (status == 0 && (status = read_whole(files[DATA], state.data, sizeof state.data)) == 0 &&
        (status = read_whole(files[TAIL], state.tail, state.shape.tail_bytes % LONGEST_TAIL)) == 0 &&
        (status = read_whole(files[EXTRA], state.extra, sizeof state.extra)) == 0)
        *found = judge(&state);
    return close_files(backend, files, status);
}

/* Its size, or -1 if it is not there. */
static ssize_t
read_plain(const char *dir, const char *name, void *to, size_t room)
{
    char path[64];

    (void) snprintf(path, sizeof path, "%s/%s", dir, name);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t bytes = fd < 0 ? -1 : read(fd, to, room);

    ck_assert(fd < 0 || (lseek(fd, 0, SEEK_END) == bytes && close(fd) == 0));
    return bytes;
}

commit_id
lineage_judge_files(const char *dir)
{
    static struct state state;
    ssize_t tails[2];

    ck_assert_int_eq(read_plain(dir, "data", state.data, sizeof state.data), sizeof state.data);
    ck_assert_int_eq(read_plain(dir, "extra", state.extra, sizeof state.extra), sizeof state.extra);
    for (int name = 0; name < 2; name++)
        tails[name] = read_plain(dir, tail_names[name], state.tail, sizeof state.tail);
    ck_assert_msg((tails[0] < 0) != (tails[1] < 0), "the tail has both of its names, or neither");
    state.shape.tail_name = tails[0] < 0;
    state.shape.tail_bytes = (uint64_t) tails[state.shape.tail_name];
    return judge(&state);
}
