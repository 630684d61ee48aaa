/* records.h - putting records into a run of bytes, and taking them out of one that may hold anything. */
#ifndef WAL_RECORDS_H
#define WAL_RECORDS_H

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

/* 1: a record that is well formed, down to its paths. 0: the end. Or -EBADMSG. */
int wal_next_record(struct wal_records *records, struct wal_entry *entry);
bool wal_file_is_sound(const struct wal_file *file, size_t length);

/* Does it come twice, as an intent and with an outcome? */
static inline bool
wal_kind_has_intent(enum wal_kind kind)
{
    return kind == WAL_TRUNCATE || kind == WAL_RENAME || kind == WAL_UNLINK;
}

const char *wal_kind_name(enum wal_kind kind);
const char *wal_stage_name(enum wal_stage stage);

#endif
