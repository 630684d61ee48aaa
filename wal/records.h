/* records.h - putting records into a run of bytes, and taking them out of one that may hold anything. */
#ifndef WAL_RECORDS_H
#define WAL_RECORDS_H

#include "base/error.h"
#include "storage/storage.h"
#include "wal/format.h"

#include <string.h>

/* Returns where the next one goes. `payload` may be NULL if there is none. */
static inline char *
wal_put_record(char *at, struct wal_record record, const void *payload)
{
    char *end = at + wal_record_bytes(record.length);

    memset(end - sizeof(uint64_t), 0, sizeof(uint64_t));
    memcpy(at, &record, sizeof record);
    if (record.length == sizeof(uint64_t))
        memcpy(at + sizeof record, payload, sizeof(uint64_t)); /* spares the commonest a call */
    else if (record.length > 0)
        memcpy(at + sizeof record, payload, record.length);
    return end;
}

uint32_t wal_file_length(const struct wal_file *file);
/* `second` is NULL for an unlink. Returns the length of the payload. */
uint32_t wal_set_paths(struct wal_names *names, const char *first, const char *second);

static inline const char *
wal_second_path(const struct wal_names *names)
{
    return names->paths + strlen(names->paths) + 1;
}

/* Aligned to 8. */
struct wal_records {
    const char *at, *end;
};

/* A record where it lies. Its payload is only as long as `length` says, though the struct may be longer. */
struct wal_entry {
    struct wal_record record;
    union {
        const char *bytes;
        const struct wal_file *file;
        const struct wal_names *names;
    };
};

bool wal_file_is_sound(const struct wal_file *file, size_t length);
/* For the record there, whose payload is all in memory, if it is of a kind that has paths. False for any
 * other. */
bool wal_names_record_is_sound(const char *at);

static inline bool
wal_record_is_sound(struct wal_record record, const char *at)
{
    if (record.stage >= WAL_STAGES || record.value > LARGEST_FILE_BYTES)
        return false;
    if (record.kind == WAL_WRITE)
        return record.length <= MAX_PAGE_BYTES && record.value + record.length <= LARGEST_FILE_BYTES;
    if (record.kind == WAL_COMMIT || record.kind == WAL_GROW || record.kind == WAL_TRUNCATE)
        return record.length == 0;
    return wal_names_record_is_sound(at);
}

/*
 * 1: a record that is well formed, down to its paths. 0: the end. Or -EBADMSG. It is inline because a
 * gigabyte of log can hold fifty million.
 */
static inline int
wal_next_record(struct wal_records *records, struct wal_entry *entry)
{
    size_t left = (size_t) (records->end - records->at);

    if (left == 0)
        return 0;
    if (left >= sizeof entry->record) {
        memcpy(&entry->record, records->at, sizeof entry->record);
        entry->bytes = records->at + sizeof entry->record;
        if (wal_record_bytes(entry->record.length) <= left &&
            wal_record_is_sound(entry->record, records->at)) {
            records->at += wal_record_bytes(entry->record.length);
            return 1;
        }
    }
    return fail(EBADMSG, "the log holds a record that this version cannot have written");
}

/* Does it come twice, as an intent and with an outcome? */
static inline bool
wal_kind_has_intent(enum wal_kind kind)
{
    return kind == WAL_TRUNCATE || kind == WAL_RENAME || kind == WAL_UNLINK;
}

const char *wal_kind_name(enum wal_kind kind);
const char *wal_stage_name(enum wal_stage stage);

#endif
