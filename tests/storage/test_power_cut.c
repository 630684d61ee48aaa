/*
 * test_power_cut.c - all that the pool acknowledged survives a power cut.
 *
 * Each sync is replaced by a record of what it covers: a file's bytes, or a directory's names. A cut builds a
 * directory from those records, and a second pool reads it. A real disk may also have any of what was not
 * synced, so some cuts take each file and directory either as recorded or as it is now.
 */
#include "tests/support/model.h"
#include "tests/support/wrappers/intercept.h"

#include "shmem/layout.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FILE_BYTES = MODEL_PAGES * PAGE,
    MOST_INODES = 512,
    MOST_NAMES = 16,
    PATH_LENGTH = 64,
    PROBLEM_BYTES = 256,
    STEPS = 250,
};

struct inode {
    ino_t number;
    size_t size; /* bytes of a file, or names in a directory */
    union {
        char bytes[FILE_BYTES];
        struct {
            char name[16];
            ino_t number;
        } names[MOST_NAMES];
    };
};

static struct disk {
    pthread_mutex_t lock;
    mode_t ignored_type; /* syncs of this type of inode are lost */
    size_t count;
    struct inode inodes[MOST_INODES];
    char problem[PROBLEM_BYTES];
} * disk;

/* What a name must lead to after a cut. */
static struct promise {
    bool made;
    size_t least_size, most_size;
    char bytes[FILE_BYTES];
    bool changed_since[FILE_BYTES];
} promises[MODEL_FILES];

/* One that was never synced is empty. */
static struct inode *
recorded(ino_t number)
{
    struct inode *inode = disk->inodes;

    while (inode < disk->inodes + disk->count && inode->number != number)
        inode++;
    if (inode == disk->inodes + disk->count && ++disk->count == MOST_INODES)
        abort();
    inode->number = number;
    return inode;
}

static ino_t
number_of(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static int
is_data(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && !strstr(entry->d_name, "pinpool") && strcmp(entry->d_name, "cut") != 0;
}

static void
read_inode(const char *path, struct inode *inode)
{
    struct dirent **entries;
    int count = scandir(path, &entries, is_data, alphasort);

    if (count < 0) {
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        ssize_t length = read(fd, inode->bytes, sizeof inode->bytes);

        if (length < 0)
            abort();
        inode->size = (size_t) length;
        close(fd);
        return;
    }
    inode->size = min_u64((size_t) count, MOST_NAMES);
    for (size_t i = 0; i < inode->size; i++) {
        char entry[PATH_LENGTH];

        (void) snprintf(inode->names[i].name, sizeof inode->names[i].name, "%.15s", entries[i]->d_name);
        (void) snprintf(entry, sizeof entry, "%s/%s", path, inode->names[i].name);
        inode->names[i].number = number_of(entry);
        free(entries[i]);
    }
    free(entries);
}

/* Runs in the workers. */
static void
record_sync(int fd)
{
    char path[PATH_LENGTH];
    struct stat status;

    (void) snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (fstat(fd, &status) != 0 || (status.st_mode & S_IFMT) == disk->ignored_type)
        return;
    pthread_mutex_lock(&disk->lock);
    read_inode(path, recorded(status.st_ino));
    pthread_mutex_unlock(&disk->lock);
}

static void
start_recording(void)
{
    pthread_mutexattr_t attributes;

    disk = shared_alloc(sizeof *disk);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&disk->lock, &attributes);
    intercept_replace_syncs(record_sync);
}

/* Holds every file open for the rest of the test, so that no later one gets its inode number. */
static void
keep_inodes(const char *directory)
{
    static ino_t kept[MOST_INODES];
    static struct inode listing;

    read_inode(directory, &listing);
    for (size_t i = 0; i < listing.size; i++) {
        char path[PATH_LENGTH];
        ino_t *slot = kept;

        while (*slot && *slot != listing.names[i].number)
            slot++;
        (void) snprintf(path, sizeof path, "%s/%s", directory, listing.names[i].name);
        if (!*slot)
            ck_assert_int_ge(open(path, O_PATH | O_CLOEXEC), 0);
        *slot = listing.names[i].number;
    }
}

/* With `luck`, which is the state of a generator, half of the inodes were written out with no sync. */
static void
read_survivor(const char *path, ino_t number, uint64_t *luck, struct inode *inode)
{
    *inode = *recorded(number);
    if (luck && test_random(luck) % 2 && number_of(path) == number)
        read_inode(path, inode);
}

static void
empty_directory(const char *directory)
{
    static struct inode listing;
    char path[PATH_LENGTH];

    mkdir(directory, 0700);
    read_inode(directory, &listing);
    for (size_t i = 0; i < listing.size; i++) {
        (void) snprintf(path, sizeof path, "%s/%s", directory, listing.names[i].name);
        unlink(path);
    }
}

/* Copies a directory's surviving files to beneath "cut". True if the name "sub" survives in it. */
static bool
copy_survivors(const char *directory, uint64_t *luck)
{
    static struct inode listing;
    static struct inode file;
    bool has_sub = false;

    read_survivor(directory, number_of(directory), luck, &listing);
    for (size_t i = 0; i < listing.size; i++) {
        char copy[PATH_LENGTH];

        if (strcmp(listing.names[i].name, "sub") == 0) {
            has_sub = true;
            continue;
        }
        (void) snprintf(copy, sizeof copy, "cut/%s/%s", directory, listing.names[i].name);
        read_survivor(copy + strlen("cut/"), listing.names[i].number, luck, &file);

        int fd = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

        if (write(fd, file.bytes, file.size) != (ssize_t) file.size)
            ck_abort_msg("cannot write %s", copy);
        close(fd);
    }
    return has_sub;
}

static void
update_promise(struct promise *promise, const struct model_file *file)
{
    if (file->acknowledged) {
        promise->made = true;
        promise->least_size = promise->most_size = file->size;
        memcpy(promise->bytes, file->bytes, FILE_BYTES);
        memset(promise->changed_since, false, FILE_BYTES);
    }
    promise->made &= file->handle != NULL;
    promise->least_size = min_u64(promise->least_size, file->size);
    promise->most_size = max_u64(promise->most_size, file->size);
    for (size_t i = 0; i < FILE_BYTES; i++)
        promise->changed_since[i] |= promise->bytes[i] != file->bytes[i];
}

static const char *
find_breach(pp_backend *backend, const struct model_file *expected, const struct promise *promise)
{
    static char bytes[FILE_BYTES];
    pp_file *file;
    int status = pp_open(backend, expected->name, expected->flags | PP_RDONLY, &file);

    if (!expected->handle)
        return status == -ENOENT ? NULL : "a name that was removed is back";
    if (status < 0)
        return status == -ENOENT && !promise->made ? NULL : pp_errmsg();

    ssize_t size = pp_pread(file, bytes, sizeof bytes, 0);

    if (size < 0)
        return pp_errmsg();
    if (!promise->made)
        return NULL;
    if ((size_t) size < promise->least_size || (size_t) size > promise->most_size)
        return "it has a size that it never had since its sync";
    for (size_t i = 0; i < promise->least_size; i++)
        if (!promise->changed_since[i] && bytes[i] != promise->bytes[i])
            return "a byte that was synced is lost";
    return NULL;
}

static int
examine_cut(pp_backend *backend, int index, void *arg)
{
    const struct model *model = arg;

    (void) index;
    for (size_t i = 0; i < MODEL_FILES; i++) {
        const char *breach = find_breach(backend, &model->files[i], &promises[i]);

        if (breach)
            return snprintf(disk->problem, PROBLEM_BYTES, "seed %" PRIu64 ", after step %u, %s: %s: %s",
                            model->seed, model->step, model->action, model->files[i].name, breach);
    }
    return 0;
}

/* False, with disk->problem set, if a promise is broken. */
static bool
survives_cut(struct model *model, uint64_t *luck)
{
    empty_directory("cut");
    empty_directory("cut/sub");
    pthread_mutex_lock(&disk->lock);
    if (copy_survivors(".", luck))
        copy_survivors("sub", luck);
    pthread_mutex_unlock(&disk->lock);

    int failed =
        pp_run("cut",
               SETTINGS("private=on", "page_size=4kB", "shared_buffers=32", "segment_size=4",
                        "max_backends=1", "max_files=8", "io_workers=1", "io_method=sync", "huge_pages=off"),
               1, examine_cut, model);

    ck_assert_msg(failed >= 0, "%s", pp_errmsg());
    return failed == 0;
}

static bool
is_worth_a_cut(const char *action)
{
    return !strstr("read stream edit reopen", action);
}

static bool
survives_every_cut(const char *const settings[], uint64_t seed)
{
    struct model model;
    uint64_t luck = seed;
    bool survived = true;

    model_start(&model, settings, seed);
    while (survived && model.step < STEPS) {
        bool acknowledged = false;

        model_step(&model);
        keep_inodes(".");
        keep_inodes("sub");
        for (size_t i = 0; i < MODEL_FILES; i++) {
            update_promise(&promises[i], &model.files[i]);
            acknowledged |= model.files[i].acknowledged;
        }
        if (is_worth_a_cut(model.action))
            survived =
                survives_cut(&model, acknowledged || strcmp(model.action, "unlink") == 0 ? NULL : &luck);
    }
    model_end(&model);
    return survived;
}

START_TEST(acknowledged_bytes_sizes_and_names_survive_a_cut_after_any_step)
{
    static const int modes[] = {0, 3, 5};
    struct io_mode mode;

    if (!io_mode_get(modes[_i], &mode))
        return;
    start_recording();

    bool survived = survives_every_cut(SETTINGS(mode.method, mode.direct, "shared_buffers=16"),
                                       test_seed(1) * 100 + (uint64_t) _i);

    ck_assert_msg(survived, "%s", disk->problem);
}
END_TEST

START_TEST(the_cuts_notice_if_files_or_directories_are_not_synced)
{
    start_recording();
    disk->ignored_type = _i ? S_IFDIR : S_IFREG;
    ck_assert(!survives_every_cut(SETTINGS("shared_buffers=16"), 1));
    ck_assert_str_ne(disk->problem, "");
}
END_TEST

/* The earlier pool may have been killed with its writes still in the kernel's cache. */
START_TEST(the_first_sync_covers_what_an_earlier_writer_left_unsynced)
{
    start_recording();

    pp_backend *backend = small_pool_start(NULL);
    pp_file *file = must_make(backend, "a", "a5000");

    assert_ok(_i ? pp_checkpoint(backend) : pp_sync(file));
    empty_directory("cut");
    copy_survivors(".", NULL);
    assert_on_disk("cut/a", "a5000");
    small_pool_end(backend);
}
END_TEST

START_TEST(a_file_that_left_the_table_is_covered_by_the_next_checkpoint)
{
    start_recording();

    pp_backend *backend = small_pool_start(SETTINGS("max_files=1"));
    pp_file *file = must_open(backend, "a", PP_CREATE);

    must_write(file, 0, 5000, 'a');
    assert_ok(pp_flush(file));
    assert_ok(pp_close(file));
    must_open(backend, "b", PP_CREATE);
    assert_ok(pp_checkpoint(backend));
    empty_directory("cut");
    copy_survivors(".", NULL);
    assert_on_disk("cut/a", "a5000");
    small_pool_end(backend);
}
END_TEST

START_TEST(a_sync_covers_the_directories_above_its_file)
{
    start_recording();
    ck_assert_int_eq(mkdir("sub", 0700), 0);

    pp_backend *backend = small_pool_start(NULL);

    assert_ok(pp_sync(must_open(backend, "sub/a", PP_CREATE)));
    empty_directory("cut");
    ck_assert(copy_survivors(".", NULL));
    ck_assert_uint_eq(recorded(number_of("sub"))->size, 1);
    small_pool_end(backend);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("power_cut");
    TCase *tcase = test_case(suite, "power_cut");

    tcase_add_loop_test(tcase, acknowledged_bytes_sizes_and_names_survive_a_cut_after_any_step, 0, 3);
    tcase_add_loop_test(tcase, the_cuts_notice_if_files_or_directories_are_not_synced, 0, 2);
    tcase_add_loop_test(tcase, the_first_sync_covers_what_an_earlier_writer_left_unsynced, 0, 2);
    tcase_add_test(tcase, a_file_that_left_the_table_is_covered_by_the_next_checkpoint);
    tcase_add_test(tcase, a_sync_covers_the_directories_above_its_file);
    return suite;
}
