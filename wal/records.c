/* records.c - the records' lengths, and what makes one well formed. */
#include "wal/records.h"

#include <sys/param.h>

uint32_t
wal_file_length(const struct wal_file *file)
{
    return (uint32_t) (offsetof(struct wal_file, path) + strlen(file->path) + 1);
}

uint32_t
wal_set_paths(struct wal_names *names, const char *first, const char *second)
{
    char *end = stpcpy(names->paths, first) + 1;

    if (second)
        end = stpcpy(end, second) + 1;
    return (uint32_t) (end - (char *) names);
}

/* Exactly that many paths, and nothing else. Opening one still has to keep it within the directory. */
static bool
holds_paths(const char *at, size_t length, int count)
{
    for (; count > 0; count--) {
        size_t path = strnlen(at, length);

        if (path == 0 || path == length || path > LONGEST_PATH)
            return false;
        at += path + 1;
        length -= path + 1;
    }
    return length == 0;
}

bool
wal_file_is_sound(const struct wal_file *file, size_t length)
{
    size_t fixed = offsetof(struct wal_file, path);

    return length > fixed && holds_paths((const char *) file + fixed, length - fixed, 1) &&
           file->page_bytes >= MIN_PAGE_BYTES && file->page_bytes <= MAX_PAGE_BYTES &&
           powerof2(file->page_bytes) && file->segment_bytes % file->page_bytes == 0 &&
           file->segment_bytes <= LARGEST_FILE_BYTES && file->synced_bytes <= LARGEST_FILE_BYTES;
}

static bool
party_is_sound(const struct wal_party *party)
{
    return party->part <= WAL_BOUND_PART && party->number < MOST_FILES;
}

static bool
names_are_sound(const struct wal_names *names, size_t length, int count)
{
    size_t fixed = offsetof(struct wal_names, paths);

    return length > fixed && holds_paths((const char *) names + fixed, length - fixed, count) &&
           party_is_sound(&names->subject) && party_is_sound(&names->victim);
}

bool
wal_names_record_is_sound(const char *at)
{
    struct wal_entry entry = {.bytes = at + sizeof entry.record};

    memcpy(&entry.record, at, sizeof entry.record);

    switch (entry.record.kind) {
    case WAL_BIND:
    case WAL_UNBIND:
        return wal_file_is_sound(entry.file, entry.record.length);
    case WAL_RENAME:
        return names_are_sound(entry.names, entry.record.length, 2);
    case WAL_UNLINK:
        return names_are_sound(entry.names, entry.record.length, 1) &&
               entry.names->subject.part == WAL_NO_PART;
    default:
        return false;
    }
}

const char *
wal_kind_name(enum wal_kind kind)
{
    static const char *const names[WAL_KINDS] = {
        [WAL_COMMIT] = "commit", [WAL_WRITE] = "write",   [WAL_GROW] = "grow",
        [WAL_BIND] = "bind",     [WAL_UNBIND] = "unbind", [WAL_TRUNCATE] = "truncate",
        [WAL_RENAME] = "rename", [WAL_UNLINK] = "unlink",
    };

    return names[kind];
}

const char *
wal_stage_name(enum wal_stage stage)
{
    static const char *const names[WAL_STAGES] = {[WAL_DONE] = "done",
                                                  [WAL_INTENDED] = "intended",
                                                  [WAL_FAILED] = "failed",
                                                  [WAL_FORGOTTEN] = "forgotten"};

    return names[stage];
}
