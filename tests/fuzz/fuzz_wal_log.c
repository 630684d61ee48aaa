/*
 * fuzz_wal_log.c - any bytes as a log of three files, for the readers that recovery and a backup use.
 *
 * No mutation would get past a checksum, so the input is what differs from a sound log: first the second
 * file's header, as bits to flip, and then pieces with no padding, whose first three fields are bits to flip
 * too.
 */
#include "tests/fuzz/scratch.h"

#include "wal/reader.h"
#include "wal/roll.h"
#include "wal/survey.h"

#include <xxhash.h>

enum {
    RUN = 7,
    FILES = 3,
    PART_BYTES = 4 * WAL_BLOCK_BYTES,
    LOG_BYTES = FILES * PART_BYTES
};

static void
lay_out(char *log, const uint8_t *data, size_t size)
{
    struct wal_piece piece;

    for (uint64_t position = 0, epoch = 1; size >= sizeof piece && position < LOG_BYTES;) {
        memcpy(&piece, data, sizeof piece);

        size_t bytes = min_u64(sizeof piece + piece.bytes, min_u64(size, LOG_BYTES - position));

        piece.position ^= position;
        piece.epoch ^= epoch;
        memcpy(log + position, data, bytes);
        memcpy(log + position, &piece, sizeof piece);
        piece.checksum ^=
            XXH3_64bits_withSeed(log + position + sizeof piece.checksum, bytes - sizeof piece.checksum, RUN);
        memcpy(log + position, &piece, sizeof piece);
        position += round_up(bytes, WAL_BLOCK_BYTES);
        epoch += piece.is_last != 0;
        data += bytes;
        size -= bytes;
    }
}

static void
write_file(const char *log, uint64_t position, const uint8_t *flips)
{
    static char file[WAL_BLOCK_BYTES + PART_BYTES];
    struct wal_file_header header = {WAL_FILE_MAGIC, WAL_VERSION, .run = RUN, position, PART_BYTES};
    char name[LOG_FILE_NAME_BYTES];

    for (size_t i = 0; flips && i < sizeof header; i++)
        ((uint8_t *) &header)[i] ^= flips[i];
    header.checksum ^= XXH3_64bits(&header, offsetof(struct wal_file_header, checksum));
    memcpy(file, &header, sizeof header);
    memcpy(file + WAL_BLOCK_BYTES, log + position, PART_BYTES);
    scratch_write(log_file_name(name, position), file, sizeof file);
}

/* In memory of their own size, so that the sanitizer sees a read past their end. */
static void
take_records(const struct wal_frame *frame, struct wal_survey *survey, struct roll *roll)
{
    size_t bytes = (size_t) (frame->records.end - frame->records.at);
    char *copy = malloc(max_u64(bytes, 1));
    struct rolled_file *changed;
    struct wal_entry entry;

    require(copy && bytes < frame->end - frame->position);
    memcpy(copy, frame->records.at, bytes);

    struct wal_records records = {copy, copy + bytes};

    (void) survey_records(survey, records);
    while (wal_next_record(&records, &entry) > 0 && roll_apply(roll, frame->epoch, &entry, &changed) == 0)
        require(entry.bytes + entry.record.length <= records.at && wal_kind_name(entry.record.kind));
    free(copy);
}

static void
read_log(void)
{
    struct wal_reader reader =
        wal_reader_begin(scratch_directory(), &(struct wal_checkpoint){.run = RUN, .epoch = 1});
    struct wal_survey *survey = calloc(1, sizeof *survey);
    struct wal_frame frame;
    struct roll *roll;
    int status;

    require(survey && roll_begin(scratch_directory(), (struct wal_records){0}, &roll) == 0);
    for (uint64_t end = 0, epoch = 1; (status = wal_reader_next(&reader, &frame)) > 0; end = frame.end) {
        require(frame.epoch == epoch++ && frame.position == end && frame.end > end && frame.end <= LOG_BYTES);
        take_records(&frame, survey, roll);
    }
    if (status == 0)
        status = wal_reader_check_end(&reader);
    require(status == 0 || status == -ENOENT || status == -EBADMSG || status == -EXDEV || status == -EPROTO);
    roll_free(roll);
    survey_free(survey);
    wal_reader_end(&reader);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char log[LOG_BYTES];

    if (size < sizeof(struct wal_file_header))
        return 0;
    memset(log, 0, sizeof log);
    lay_out(log, data + sizeof(struct wal_file_header), size - sizeof(struct wal_file_header));
    for (uint64_t position = 0; position < LOG_BYTES; position += PART_BYTES)
        write_file(log, position, position == PART_BYTES ? data : NULL);
    read_log();
    return 0;
}
