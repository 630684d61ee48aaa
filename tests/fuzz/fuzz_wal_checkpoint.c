/* fuzz_wal_checkpoint.c - any bytes, with their checksum, as the checkpoint file and as a logged file's
 * entry. */
#include "tests/fuzz/scratch.h"

#include "shmem/settings.h"
#include "wal/checkpoint_file.h"
#include "wal/survey.h"

#include <xxhash.h>

static int
check_file(void *unused, const struct wal_file *file)
{
    (void) unused;
    require(strnlen(file->path, PATH_BYTES) <= LONGEST_PATH && file->page_bytes >= MIN_PAGE_BYTES);
    return 0;
}

static void
read_checkpoint(void)
{
    struct checkpoint_file file;
    int status = checkpoint_file_read(scratch_directory(), &file);

    require(status == 0 || status == -EBADMSG || status == -EPROTO);
    if (status == 0) {
        struct wal_survey *survey = calloc(1, sizeof *survey);

        require(survey);
        (void) survey_records(survey, file.bindings);
        survey_free(survey);
    }
    checkpoint_note_gap(&file.head, 1, 2);
    require(file.head.gap_count <= WAL_MOST_GAPS);
    free(file.memory);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t checksum = XXH3_64bits(data, size);
    char *bytes = malloc(size + 2 * sizeof checksum);

    require(bytes);
    memcpy(bytes, &checksum, sizeof checksum);
    memcpy(bytes + sizeof checksum, data, size);
    memcpy(bytes + sizeof checksum + size, &checksum, sizeof checksum);
    scratch_write(CATALOG_DIRECTORY "/entry", bytes, size + sizeof checksum);
    scratch_write(WAL_CHECKPOINT_NAME, bytes + sizeof checksum, size + sizeof checksum);
    free(bytes);
    require(catalog_list(scratch_directory(), check_file, NULL) == 0);
    read_checkpoint();
    return 0;
}
