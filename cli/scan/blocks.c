/* blocks.c - the list of blocks that --blocks gives. */
#include "cli/scan/scan.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool
parse_block(const char **text, pp_block *block)
{
    char *end;

    if (!isdigit((unsigned char) **text))
        return false;
    *block = strtoull(*text, &end, 10);
    *text = end;
    return *block < INT64_MAX;
}

static bool
parse_range(const char **text, struct block_range *range)
{
    pp_block last;

    if (!parse_block(text, &range->first))
        return false;
    range->end = range->first + 1;
    if (**text != '-')
        return true;

    ++*text;
    range->end = PP_END;
    if (**text == ',' || **text == '\0')
        return true;
    if (!parse_block(text, &last))
        return false;
    range->end = last + 1;
    return last >= range->first;
}

static int
compare_ranges(const void *left, const void *right)
{
    const struct block_range *a = left;
    const struct block_range *b = right;

    return (a->first > b->first) - (a->first < b->first);
}

/* A block that is named twice must not have its rows counted twice. */
static void
merge_overlaps(struct block_list *list)
{
    struct block_range *kept = list->ranges;

    qsort(list->ranges, list->count, sizeof *list->ranges, compare_ranges);
    for (size_t i = 1; i < list->count; i++) {
        struct block_range range = list->ranges[i];

        if (range.first >= kept->end)
            *++kept = range;
        else if (range.end > kept->end)
            kept->end = range.end;
    }
    list->count = (size_t) (kept - list->ranges) + 1;
}

int
block_list_parse(const char *text, struct block_list *list)
{
    *list = (struct block_list){.ranges = calloc(strlen(text) / 2 + 1, sizeof *list->ranges)};
    if (!list->ranges)
        return fail(ENOMEM, "no memory for the list of blocks");

    for (;; text++) {
        const char *start = text;

        if (!parse_range(&text, &list->ranges[list->count++]) || (*text != ',' && *text != '\0'))
            return fail(EINVAL, "--blocks: \"%.*s\" is not a block or a rising range, as in 7,10-19,500-",
                        (int) strcspn(start, ","), start);
        if (*text == '\0')
            break;
    }
    merge_overlaps(list);
    return 0;
}

int
block_list_count(const struct block_list *list, uint64_t file_pages, uint64_t *blocks)
{
    *blocks = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct block_range range = list->ranges[i];
        bool is_open = range.end == PP_END;
        pp_block highest = is_open ? range.first : range.end - 1;

        /* "0-" is the whole file, even an empty one. */
        if (highest >= file_pages && !(is_open && range.first == 0))
            return fail(ERANGE, "block %" PRIu64 " is past the end: the file has %" PRIu64 " pages", highest,
                        file_pages);
        *blocks += (is_open ? file_pages : range.end) - range.first;
    }
    return 0;
}

pp_block
block_list_at(const struct block_list *list, struct block_cursor *cursor, uint64_t nth)
{
    for (;; cursor->range++) {
        struct block_range range = list->ranges[cursor->range];

        if (nth - cursor->blocks_before < range.end - range.first)
            return range.first + (nth - cursor->blocks_before);
        cursor->blocks_before += range.end - range.first;
    }
}
