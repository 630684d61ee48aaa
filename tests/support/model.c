/* model.c - random changes to a few files, made both through a pool and to plain byte arrays. */
#include "tests/support/model.h"

#include "shmem/layout.h"
#include "storage/path.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEGMENT_PAGES = 4,
    EDITED_PAGES = 3
};

static char scratch[(MODEL_PAGES + SEGMENT_PAGES) << 16];

static void
expect(const struct model *model, const struct model_file *file, bool holds, const char *what)
{
    if (!holds)
        ck_abort_msg("seed %" PRIu64 ", step %u, %s of %s: %s (last error: %s)", model->seed, model->step,
                     model->action, file->name, what, pp_errmsg());
}

#define EXPECT(condition) expect(model, file, (condition), #condition)

static size_t
below(struct model *model, size_t limit)
{
    return test_random(&model->random) % limit;
}

static size_t
capacity(const struct model *model)
{
    return MODEL_PAGES * model->page_bytes;
}

static size_t
blocks(const struct model *model, const struct model_file *file)
{
    return divide_up(file->size, model->page_bytes);
}

/* From 0 to `most`, and often at or next to the edge of a page. */
static size_t
position(struct model *model, size_t most)
{
    size_t any = below(model, most + 1);
    size_t edge = round_up(any, model->page_bytes);
    size_t choices[] = {any, any, edge, edge, edge + 1, edge - 1};

    return min_u64(choices[below(model, sizeof choices / sizeof *choices)], most);
}

static void
randomize(struct model *model, char *bytes, size_t length)
{
    for (size_t done = 0; done < length; done += sizeof(uint64_t))
        memcpy(bytes + done, &(uint64_t){test_random(&model->random)},
               min_u64(length - done, sizeof(uint64_t)));
}

static void
set_size(struct model_file *file, size_t size)
{
    if (size < file->size)
        memset(file->bytes + size, 0, file->size - size);
    file->size = size;
}

static void
open_handle(struct model *model, struct model_file *file, unsigned flags)
{
    EXPECT(pp_open(model->backend, file->name, file->flags | flags, &file->handle) == 0);
}

static void
forget(struct model *model, struct model_file *file)
{
    EXPECT(pp_close(file->handle) == 0);
    file->handle = NULL;
    set_size(file, 0);
}

static void
compare_disk(const struct model *model, const struct model_file *file)
{
    size_t segment_bytes = file->flags ? SEGMENT_PAGES * model->page_bytes : capacity(model);

    for (size_t start = 0; start < capacity(model); start += segment_bytes) {
        char path[PATH_BYTES];
        int fd = open(path_of_segment(path, file->name, start / segment_bytes), O_RDONLY | O_CLOEXEC);
        size_t length = min_u64(file->size - min_u64(file->size, start), segment_bytes);

        EXPECT(fd < 0 ? length == 0 && (start > 0 || !file->handle) : file->handle != NULL);
        if (fd < 0)
            continue;
        EXPECT(read(fd, scratch, sizeof scratch) == (ssize_t) length);
        EXPECT(memcmp(scratch, file->bytes + start, length) == 0);
        close(fd);
    }
}

static void
do_write(struct model *model, struct model_file *file)
{
    size_t offset = position(model, min_u64(file->size + 5 * model->page_bytes, capacity(model)));
    size_t length = position(model, min_u64(6 * model->page_bytes, capacity(model) - offset));

    randomize(model, file->bytes + offset, length);
    EXPECT(pp_pwrite(file->handle, file->bytes + offset, length, offset) == (ssize_t) length);
    if (length > 0)
        file->size = max_u64(file->size, offset + length);
}

static void
do_read(struct model *model, struct model_file *file)
{
    size_t offset = position(model, min_u64(file->size + model->page_bytes, capacity(model)));
    size_t length = position(model, capacity(model));
    size_t found = min_u64(length, file->size - min_u64(file->size, offset));

    EXPECT(pp_pread(file->handle, scratch, length, offset) == (ssize_t) found);
    EXPECT(memcmp(scratch, file->bytes + offset, found) == 0);
}

static void
do_stream(struct model *model, struct model_file *file)
{
    pp_stream *stream;
    pp_page page;

    EXPECT(pp_stream_range(file->handle, 0, PP_END, PP_SHARED, &stream) == 0);
    for (size_t block = 0; block < blocks(model, file); block++) {
        EXPECT(pp_stream_next(stream, &page, NULL) == 1);
        EXPECT(memcmp(page.data, file->bytes + block * model->page_bytes, model->page_bytes) == 0);
        EXPECT(pp_release(&page) == 0);
    }
    EXPECT(pp_stream_next(stream, &page, NULL) == 0);
    EXPECT(pp_stream_close(stream) == 0);
}

static void
edit_page(struct model *model, struct model_file *file, pp_block block, pp_page *page)
{
    size_t in_file = min_u64(file->size - block * model->page_bytes, model->page_bytes);

    EXPECT(pp_pin(file->handle, block, below(model, 4) ? PP_EXCLUSIVE : PP_ZERO, page) == 0);
    for (size_t edits = below(model, 3); edits > 0; edits--) {
        size_t offset = below(model, in_file);
        size_t length = below(model, in_file - offset + 1);
        void *bytes;

        EXPECT(pp_edit(page, offset, length, &bytes) == 0);
        randomize(model, bytes, length);
    }
}

/* Some pages at once, at times with a flush while the edits are open. */
static void
do_edit(struct model *model, struct model_file *file)
{
    pp_page pages[EDITED_PAGES];
    size_t count = 0;
    bool commit = below(model, 3);

    for (pp_block block = below(model, blocks(model, file) + 1);
         block < blocks(model, file) && count < EDITED_PAGES; block += 1 + below(model, 3))
        edit_page(model, file, block, &pages[count++]);
    if (below(model, 4) == 0) {
        EXPECT(pp_flush(file->handle) == 0);
        compare_disk(model, file);
    }
    EXPECT((commit ? pp_commit : pp_rollback)(model->backend) == 0);
    for (size_t i = 0; i < count; i++) {
        if (commit)
            memcpy(file->bytes + pages[i].block * model->page_bytes, pages[i].data, model->page_bytes);
        EXPECT(pp_release(&pages[i]) == 0);
    }
}

static void
do_truncate(struct model *model, struct model_file *file)
{
    set_size(file, position(model, capacity(model)));
    EXPECT(pp_truncate(file->handle, file->size) == 0);
}

static void
do_extend(struct model *model, struct model_file *file)
{
    size_t count = min_u64(1 + below(model, 6), MODEL_PAGES - blocks(model, file));
    pp_block first;

    if (count == 0)
        return;
    EXPECT(pp_extend(file->handle, (uint32_t) count, &first) == 0);
    EXPECT(first == blocks(model, file));
    set_size(file, (first + count) * model->page_bytes);
}

static void
do_flush(struct model *model, struct model_file *file)
{
    EXPECT((below(model, 2) ? pp_flush : pp_evict)(file->handle) == 0);
    compare_disk(model, file);
}

static void
do_sync(struct model *model, struct model_file *file)
{
    EXPECT(pp_sync(file->handle) == 0);
    compare_disk(model, file);
    file->acknowledged = true;
}

static void
do_reopen(struct model *model, struct model_file *file)
{
    EXPECT(pp_close(file->handle) == 0);
    open_handle(model, file, 0);
}

static void
do_rename(struct model *model, struct model_file *file)
{
    struct model_file *target = &model->files[below(model, MODEL_PLAIN_FILES)];

    if (file->flags || target == file)
        return;
    forget(model, target);
    EXPECT(pp_rename(model->backend, file->name, target->name) == 0);
    memcpy(target->bytes, file->bytes, file->size);
    target->size = file->size;
    target->handle = file->handle;
    target->acknowledged = true;
    file->handle = NULL;
    set_size(file, 0);
    compare_disk(model, file);
}

static void
do_unlink(struct model *model, struct model_file *file)
{
    forget(model, file);
    EXPECT(pp_unlink(model->backend, file->name, file->flags) == 0);
    compare_disk(model, file);
}

static void
acknowledge_all(struct model *model)
{
    for (struct model_file *file = model->files; file < model->files + MODEL_FILES; file++) {
        compare_disk(model, file);
        file->acknowledged = true;
    }
}

static void
do_checkpoint(struct model *model, struct model_file *file)
{
    EXPECT(pp_checkpoint(model->backend) == 0);
    acknowledge_all(model);
}

static void
do_restart(struct model *model, struct model_file *file)
{
    small_pool_end(model->backend);
    acknowledge_all(model);
    model->backend = small_pool_start(model->settings);
    for (file = model->files; file < model->files + MODEL_FILES; file++)
        if (file->handle)
            open_handle(model, file, below(model, 4) ? 0 : PP_NO_FD);
}

static void
do_create(struct model *model, struct model_file *file)
{
    open_handle(model, file, PP_CREATE);
}

/* The weights add up to 100. */
static const struct action {
    const char *name;
    void (*run)(struct model *model, struct model_file *file);
    size_t weight;
} actions[] = {
    {"write", do_write, 26},    {"read", do_read, 16},         {"stream", do_stream, 5},
    {"edit", do_edit, 14},      {"truncate", do_truncate, 10}, {"extend", do_extend, 6},
    {"flush", do_flush, 4},     {"sync", do_sync, 7},          {"reopen", do_reopen, 3},
    {"rename", do_rename, 5},   {"unlink", do_unlink, 2},      {"checkpoint", do_checkpoint, 1},
    {"restart", do_restart, 1},
};

void
model_step(struct model *model)
{
    static const struct action create = {"create", do_create, 0};
    struct model_file *file = &model->files[below(model, MODEL_FILES)];
    const struct action *action = file->handle ? actions : &create;
    uint64_t size;

    for (size_t i = 0; i < MODEL_FILES; i++)
        model->files[i].acknowledged = false;
    for (size_t roll = below(model, 100); file->handle && roll >= action->weight; action++)
        roll -= action->weight;
    model->step++;
    model->action = action->name;
    action->run(model, file);
    EXPECT(!file->handle || (pp_size(file->handle, &size) == 0 && size == file->size));
}

void
model_start(struct model *model, const char *const settings[], uint64_t seed)
{
    static const char *const names[MODEL_FILES] = {"a", "b", "sub/c", "s", "sub/t"};

    ck_assert_int_eq(mkdir("sub", 0700), 0);
    *model = (struct model){
        .settings = settings, .backend = small_pool_start(settings), .seed = seed, .random = seed};
    model->page_bytes = pp_page_size(model->backend);
    for (size_t i = 0; i < MODEL_FILES; i++) {
        model->files[i] = (struct model_file){.name = names[i],
                                              .flags = i < MODEL_PLAIN_FILES ? 0 : PP_SEGMENTED,
                                              .bytes = calloc(MODEL_PAGES, model->page_bytes)};
        ck_assert_ptr_nonnull(model->files[i].bytes);
    }
}

void
model_end(struct model *model)
{
    model->action = "stop";
    small_pool_end(model->backend);
    acknowledge_all(model);
    for (size_t i = 0; i < MODEL_FILES; i++)
        free(model->files[i].bytes);
}
