/* warm_note.c - lists the blocks that the pool holds. It takes no lock: a page that moves may be missed. */
#include "worker/warmer.h"

#include "storage/warm_list.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    STEP_BITS = 3,
    STEPS = 1 << STEP_BITS,
    HOTTEST = WARM_RANKS - 1
};

uint8_t
warm_rank_of(uint32_t heat)
{
    uint64_t wait = (uint64_t) (UINT32_MAX - heat) + STEPS;
    unsigned doublings = 63 - STEP_BITS - (unsigned) __builtin_clzl(wait);

    return (uint8_t) (HOTTEST - (doublings * STEPS + (wait >> doublings) - STEPS));
}

/* The least that has that rank. */
uint32_t
warm_heat_of(uint8_t rank)
{
    unsigned coolness = HOTTEST - rank;
    uint64_t wait = ((uint64_t) (STEPS + coolness % STEPS + 1) << coolness / STEPS) - 1 - STEPS;

    return UINT32_MAX - (uint32_t) min_u64(wait, UINT32_MAX);
}

struct held_page {
    page_tag tag;
    uint8_t rank;
};

static int
compare_tags(const void *left, const void *right)
{
    page_tag one = ((const struct held_page *) left)->tag;
    page_tag other = ((const struct held_page *) right)->tag;

    return (one > other) - (one < other);
}

static size_t
find_pages(const struct bufmgr *self, struct held_page *pages, uint32_t buffers)
{
    size_t count = 0;

    for (buffer_id buffer = 0; buffer < buffers; buffer++) {
        const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
        page_tag tag = word_load(&descriptor->tag);

        if (tag && (word_load(&descriptor->state) & BUFFER_VALID))
            pages[count++] = (struct held_page){tag, warm_rank_of(policy_heat(self, buffer))};
    }
    qsort(pages, count, sizeof *pages, compare_tags);
    return count;
}

static bool
begins_file(const struct held_page *pages, size_t i)
{
    return i == 0 || tag_file(pages[i].tag) != tag_file(pages[i - 1].tag);
}

/* A rename can tear the name, which costs the next pool that file's pages. */
static bool
add_file(const struct storage *storage, struct warm_list *list, file_id file)
{
    char path[PATH_BYTES];

    (void) snprintf(path, sizeof path, "%.*s", LONGEST_PATH, storage_name(storage, file));
    if (!storage_in_use(storage, file) || !*path)
        return false;
    warm_list_add_file(list, path, (unsigned) word_load(&storage->files[file].format));
    return true;
}

static int
make_list(const struct bufmgr *self, struct warm_list *list, const struct held_page *pages, size_t count)
{
    size_t files = 0;
    bool is_listed = false;

    for (size_t i = 0; i < count; i++)
        files += begins_file(pages, i);

    int status = warm_list_begin(list, self->page_bytes, files, count);

    if (status < 0)
        return status;
    for (size_t i = 0; i < count; i++) {
        if (begins_file(pages, i))
            is_listed = add_file(self->storage, list, tag_file(pages[i].tag));
        if (is_listed && (i == 0 || pages[i].tag != pages[i - 1].tag)) /* one that moved may be seen twice */
            warm_list_add_block(list, tag_block(pages[i].tag), pages[i].rank);
    }
    warm_list_finish(list);
    return 0;
}

int
warm_note(const struct bufmgr *self)
{
    uint32_t buffers = bufmgr_span(self);
    struct held_page *pages = malloc(buffers * sizeof *pages);
    struct warm_list list = {0};
    int status = pages ? make_list(self, &list, pages, find_pages(self, pages, buffers))
                       : fail_os(ENOMEM, "cannot list the pool's blocks");

    free(pages);
    if (status == 0)
        status = warm_list_save(&list, self->storage->dir_fd);
    warm_list_free(&list);
    return status;
}
