/*
 * fuzz_warm_list.c - any bytes, as pinpool.warm, are refused with a message, or give a list that can be
 * walked and written again. They are tried as they are, and with the checksum that gets them further.
 */
#include "storage/warm_list.h"

#include "base/error.h"
#include "storage/storage.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    MOST_BLOCKS_TO_REWRITE = 100000
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void
require(bool condition)
{
    if (!condition)
        abort();
}

static void
require_round_trip(const struct warm_list *list, size_t blocks)
{
    struct warm_list again;
    size_t files = 0;

    for (struct warm_file file = {0}; warm_list_next_file(list, &file);)
        files++;
    require(warm_list_begin(&again, list->page_bytes, files, blocks) == 0);
    for (struct warm_file file = {0}; warm_list_next_file(list, &file);) {
        require(*file.path && strlen(file.path) <= LONGEST_PATH && !(file.format & ~FORMAT_FLAGS));
        warm_list_add_file(&again, file.path, file.format);
        for (struct warm_run run; warm_file_next_run(&file, &run);)
            for (uint32_t i = 0; i < run.count; i++)
                warm_list_add_block(&again, run.first + i, run.rank);
    }
    warm_list_finish(&again);
    require(warm_list_parse(&again) == 0 && memcmp(again.blocks, list->blocks, sizeof again.blocks) == 0);
    warm_list_free(&again);
}

static void
try_list(const uint8_t *data, size_t size, bool mends_checksum)
{
    struct warm_list list = {.bytes = malloc(size), .length = size};
    uint64_t blocks = 0;

    require(list.bytes != NULL);
    memcpy(list.bytes, data, size);
    if (mends_checksum) {
        uint64_t sum = htole64(XXH3_64bits(data, size - sizeof sum));

        memcpy(list.bytes + size - sizeof sum, &sum, sizeof sum);
    }
    error_format("%s", "");

    int status = warm_list_parse(&list);

    require(status == 0 || ((status == -EBADMSG || status == -EPROTO) && *error_message()));
    for (int rank = 0; rank < WARM_RANKS; rank++)
        blocks += list.blocks[rank];
    if (status == 0 && blocks <= MOST_BLOCKS_TO_REWRITE)
        require_round_trip(&list, blocks);
    warm_list_free(&list);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0)
        try_list(data, size, false);
    if (size >= sizeof(uint64_t))
        try_list(data, size, true);
    return 0;
}
