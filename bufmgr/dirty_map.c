/* dirty_map.c - where each file's dirty pages are. */
#include "bufmgr/dirty_map.h"

#include <stdlib.h>

enum {
    GROUP_BUFFERS = 64,
    WORD_GROUPS = 32,
    WORD_BUFFERS = GROUP_BUFFERS * WORD_GROUPS,
    LINE_WORDS = CACHE_LINE / sizeof(AO_t),
    LINE_BUFFERS = WORD_BUFFERS * LINE_WORDS
};

/* Above a word's groups: this flag, and then the count. */
#define WATCHED ((AO_t) 1 << WORD_GROUPS)
#define ONE_MARK (WATCHED << 1)

/* Every file's first line, then every file's second, and so on: so the maps grow at one end. */
void
dirty_map_layout(struct bufmgr *self, struct layout *layout)
{
    size_t layer_bytes = (size_t) self->member->settings.max_files * CACHE_LINE;

    self->dirty_maps = layout_region(layout, divide_up(self->capacity, LINE_BUFFERS), layer_bytes);
    layout_growth(layout,
                  (struct growth){.step_buffers = LINE_BUFFERS, .step_bytes = layer_bytes, .rows = 1});
}

static AO_t *
word_of(const struct bufmgr *self, file_id file, buffer_id buffer)
{
    size_t line = (size_t) (buffer / LINE_BUFFERS) * self->member->settings.max_files + file;

    return &self->dirty_maps[line * LINE_WORDS + buffer / WORD_BUFFERS % LINE_WORDS];
}

static AO_t
bit_of(buffer_id buffer)
{
    return (AO_t) 1 << buffer / GROUP_BUFFERS % WORD_GROUPS;
}

void
dirty_map_mark(const struct bufmgr *self, buffer_id buffer)
{
    AO_t *word = word_of(self, tag_file(word_load(&bufmgr_descriptor(self, buffer)->tag)), buffer);

    for (AO_t value; ((value = word_load(word)) & (bit_of(buffer) | WATCHED)) != bit_of(buffer);)
        if (word_swap_if(word, value, ((value | bit_of(buffer)) & ~WATCHED) + ONE_MARK))
            break;
}

bool
dirty_map_is_marked(const struct bufmgr *self, file_id file, buffer_id buffer)
{
    return word_load(word_of(self, file, buffer)) & bit_of(buffer);
}

/* Lists the file's dirty pages among the buffers of one word, stopping soon after `enough`. */
static size_t
search_word(const struct bufmgr *self, file_id file, buffer_id first, size_t enough, struct dirty_page *pages)
{
    AO_t *word = word_of(self, file, first);
    AO_t clean_groups = 0;
    size_t count = 0;

    if (!(uint32_t) word_load(word))
        return 0;
    word_set(word, WATCHED);

    AO_t value = word_load(word);
    buffer_id span = bufmgr_span(self); /* after the word, so that it covers each page which that shows */

    for (uint32_t groups = (uint32_t) value; groups && count < enough; groups &= groups - 1) {
        buffer_id start = first + (buffer_id) __builtin_ctz(groups) * GROUP_BUFFERS;
        size_t before = count;

        for (buffer_id buffer = start; buffer < min_u64(start + GROUP_BUFFERS, span); buffer++) {
            const struct descriptor *descriptor = bufmgr_descriptor(self, buffer);
            page_tag tag = word_load(&descriptor->state) & BUFFER_DIRTY ? word_load(&descriptor->tag) : 0;

            if (tag_file(tag) == file)
                pages[count++] = (struct dirty_page){tag, buffer};
        }
        clean_groups |= count == before ? bit_of(start) : 0;
    }
    if (clean_groups && (value & WATCHED))
        word_swap_if(word, value, value & ~clean_groups);
    return count;
}

bool
dirty_map_any(const struct bufmgr *self, file_id file)
{
    struct dirty_page pages[GROUP_BUFFERS];

    for (buffer_id first = 0; first < bufmgr_span(self); first += WORD_BUFFERS)
        if (search_word(self, file, first, 1, pages) > 0)
            return true;
    return false;
}

int
dirty_map_collect(const struct bufmgr *self, file_id file, struct dirty_page **pages, size_t *count)
{
    size_t capacity = 0;

    *pages = NULL;
    *count = 0;
    for (buffer_id first = 0; first < bufmgr_span(self); first += WORD_BUFFERS) {
        if (!(uint32_t) word_load(word_of(self, file, first)))
            continue;
        if (capacity < *count + WORD_BUFFERS) {
            capacity = 2 * *count + WORD_BUFFERS;

            struct dirty_page *grown = reallocarray(*pages, capacity, sizeof *grown);

            if (!grown)
                return fail_os(ENOMEM, "cannot list the dirty pages of %s",
                               storage_name(self->storage, file));
            *pages = grown;
        }
        *count += search_word(self, file, first, SIZE_MAX, *pages + *count);
    }
    return 0;
}
