/* format.c - the bucket's keys, and what makes its objects well formed. */
#include "remote/format.h"

#include "base/conf.h"
#include "base/error.h"
#include "storage/storage.h"
#include "storage/warm_list.h"
#include "storage/xxh3.h"
#include "wal/fences.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define UNFINISHED "pinpool.unfinished-"

/* Leaves room to add to a number from the bucket. */
#define LARGEST_NUMBER (UINT64_C(1) << 62)

int
bucket_compare_numbers(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *) a;
    uint64_t right = *(const uint64_t *) b;

    return (left > right) - (left < right);
}

const char *
bucket_key(char key[BUCKET_KEY_BYTES], const char *folder, uint64_t id)
{
    (void) snprintf(key, BUCKET_KEY_BYTES, "%s%016" PRIx64, folder, id);
    return key;
}

const char *
bucket_log_key(char key[BUCKET_KEY_BYTES], uint64_t number, uint64_t term)
{
    (void) snprintf(key, BUCKET_KEY_BYTES, BUCKET_LOG_FOLDER "%016" PRIx64 "-%08" PRIx64, number, term);
    return key;
}

uint64_t
bucket_log_term(const struct bucket_head *head, uint64_t number)
{
    for (uint32_t i = head->span_count; i-- > 0;)
        if (head->spans[i].first_log <= number)
            return head->spans[i].term;
    return 0;
}

/* ---- Whole objects ---- */

static int
fail_damaged(const char *key)
{
    return fail(EBADMSG, "the bucket's object %s is damaged", key);
}

static uint64_t
checksum_of(const struct bucket_seal *object, size_t bytes)
{
    size_t skipped = offsetof(struct bucket_seal, version);

    return XXH3_64bits((const char *) object + skipped, bytes - skipped);
}

void
bucket_seal(struct bucket_seal *object, size_t bytes, const char *magic)
{
    memcpy(object->magic, magic, WAL_MAGIC_BYTES);
    object->version = BUCKET_VERSION;
    object->checksum = checksum_of(object, bytes);
}

int
bucket_check_seal(const struct bucket_seal *object, size_t bytes, const char *magic, const char *key)
{
    if (bytes < sizeof *object || memcmp(object->magic, magic, WAL_MAGIC_BYTES) != 0 ||
        object->checksum != checksum_of(object, bytes))
        return fail_damaged(key);
    if (object->version != BUCKET_VERSION)
        return fail(EPROTO, "%s has version %u of its format, and this pinpool reads version %d", key,
                    object->version, BUCKET_VERSION);
    return 0;
}

static bool
is_page_size(uint32_t bytes)
{
    return bytes >= MIN_PAGE_BYTES && bytes <= MAX_PAGE_BYTES && powerof2(bytes);
}

static bool
lists_are_sound(const struct bucket_head *head)
{
    if (head->span_count > BUCKET_MOST_SPANS || head->gap_count > WAL_MOST_GAPS)
        return false;
    for (uint32_t i = 0; i < head->span_count; i++)
        if (head->spans[i].term == 0 || head->spans[i].term > head->seal.term ||
            (i > 0 && head->spans[i].first_log <= head->spans[i - 1].first_log))
            return false;
    for (uint64_t i = 0; i < head->gap_count; i++)
        if (head->gaps[i].first > head->gaps[i].last || head->gaps[i].last > LARGEST_NUMBER ||
            (i > 0 && head->gaps[i].first <= head->gaps[i - 1].last))
            return false;
    return true;
}

static bool
head_is_sound(const struct bucket_head *head)
{
    return lists_are_sound(head) && head->seal.term > 0 && head->seal.term < UINT32_MAX &&
           head->base >> 32 <= head->seal.term && is_page_size(head->page_bytes) &&
           head->mark <= LARGEST_NUMBER && head->last_log <= LARGEST_NUMBER && head->first_log > 0 &&
           head->first_log - 1 <= head->whole_log && head->whole_log <= head->last_log &&
           (head->first_log > head->last_log || bucket_log_term(head, head->first_log) != 0);
}

size_t
bucket_head_bytes(const struct bucket_head *head)
{
    return offsetof(struct bucket_head, gaps) + head->gap_count * sizeof *head->gaps;
}

int
bucket_decode_head(const void *object, size_t bytes, struct bucket_head *head)
{
    struct bucket_head decoded = {0};
    int status = bucket_check_seal(object, bytes, BUCKET_HEAD_MAGIC, BUCKET_HEAD_KEY);

    if (status < 0)
        return status;
    memcpy(&decoded, object, min_u64(bytes, sizeof decoded));
    if (!head_is_sound(&decoded) || bytes != bucket_head_bytes(&decoded))
        return fail_damaged(BUCKET_HEAD_KEY);
    *head = decoded;
    return 0;
}

static int
check_is(const struct bucket_seal *object, const struct bucket_head *head, uint64_t number, uint64_t term,
         const char *key)
{
    if (object->history != head->seal.history || object->number != number || object->term != term)
        return fail(EBADMSG, "the bucket's object %s has been replaced by another", key);
    return 0;
}

int
bucket_decode_base(const struct bucket_head *head, const void *object, size_t bytes,
                   struct bucket_head *previous, struct bucket_records *records)
{
    const struct bucket_base *base = object;
    char key[BUCKET_KEY_BYTES];
    int status =
        bucket_check_seal(object, bytes, BUCKET_BASE_MAGIC, bucket_key(key, BUCKET_BASE_FOLDER, head->base));

    if (status < 0 || (status = check_is(object, head, head->base, head->base >> 32, key)) < 0)
        return status;
    if (bytes < sizeof *base || !head_is_sound(&base->previous) || base->previous.base >= head->base ||
        base->previous.seal.history != head->seal.history)
        return fail_damaged(key);
    *records = (struct bucket_records){(const char *) (base + 1), (const char *) object + bytes};
    if (previous)
        *previous = base->previous;
    return 0;
}

int
bucket_decode_log(const struct bucket_head *head, uint64_t number, const void *object, size_t bytes,
                  struct bucket_records *records)
{
    uint64_t term = bucket_log_term(head, number);
    char key[BUCKET_KEY_BYTES];
    int status = bucket_check_seal(object, bytes, BUCKET_LOG_MAGIC, bucket_log_key(key, number, term));

    if (status < 0 || (status = check_is(object, head, number, term, key)) < 0)
        return status;
    *records = (struct bucket_records){(const char *) object + sizeof(struct bucket_seal),
                                       (const char *) object + bytes};
    return 0;
}

int
bucket_check_mark(const struct bucket_head *head, uint64_t mark)
{
    for (uint64_t i = 0; i < head->gap_count; i++)
        if (mark >= head->gaps[i].first && mark <= head->gaps[i].last)
            return fail(ENOTRECOVERABLE, "a crash or a takeover lost commits that mark %" PRIu64 " covers",
                        mark);
    return 0;
}

/* ---- Pages and nodes ---- */

uint64_t
bucket_checksum(uint64_t history, const void *bytes, size_t length)
{
    return xxh3(bytes, length, history);
}

static bool
ref_is_sound(const struct bucket_ref *ref)
{
    return ref->segment ? ref->bytes > 0 && (uint64_t) ref->offset + ref->bytes <= BUCKET_LARGEST_SEGMENT
                        : ref->bytes == 0;
}

static int
fail_damaged_at(const struct bucket_ref *ref)
{
    char key[BUCKET_KEY_BYTES];

    return fail(EBADMSG, "the bucket's object %s is damaged at byte %u",
                bucket_key(key, BUCKET_SEGMENT_FOLDER, ref->segment), ref->offset);
}

int
bucket_check_ref(const struct bucket_ref *ref, uint32_t depth, uint32_t page_bytes)
{
    bool fits = depth == 0 ? ref->bytes == page_bytes
                           : ref->bytes <= sizeof(struct bucket_node) && ref->bytes % sizeof *ref == 0;

    if (!ref_is_sound(ref) || (ref->segment && !fits))
        return fail(EBADMSG, "the bucket has a tree of pages that is not well formed");
    return 0;
}

int
bucket_check_page(uint64_t history, const struct bucket_ref *ref, const void *page, uint32_t page_bytes)
{
    return bucket_checksum(history, page, page_bytes) == ref->checksum ? 0 : fail_damaged_at(ref);
}

int
bucket_decode_node(uint64_t history, const struct bucket_ref *ref, struct bucket_node *node)
{
    int status = bucket_check_ref(ref, 1, 0);

    if (status < 0 || (status = bucket_check_page(history, ref, node, ref->bytes)) < 0)
        return status;
    memset((char *) node + ref->bytes, 0, sizeof *node - ref->bytes);
    for (size_t i = 0; i < ref->bytes / sizeof *ref; i++)
        if (!ref_is_sound(&node->refs[i]))
            return fail_damaged_at(ref);
    return 0;
}

/* ---- Records ---- */

static bool
is_pools_own(const char *path)
{
    static const char *const own[] = {
        CONF_FILE_NAME,   LOG_NAME,       WAL_DIRECTORY,     WAL_CHECKPOINT_NAME, FENCES_DIRECTORY,
        BUCKET_STUB_NAME, "pinpool.sock", "pinpool.running", WARM_LIST_NAME,      BUCKET_EARLIER_STUBS};

    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (strncmp(path, own[i], strlen(own[i])) == 0) {
            const char *rest = path + strlen(own[i]);

            return !*rest || *rest == '/' || strcmp(rest, ".new") == 0;
        }
    return strncmp(path, UNFINISHED, strlen(UNFINISHED)) == 0;
}

bool
bucket_path_is_sound(const char *path)
{
    if (strlen(path) > LONGEST_PATH || is_pools_own(path))
        return false;
    for (const char *part = path;; part++) {
        size_t length = strcspn(part, "/");

        if (length <= 2 && strspn(part, ".") == length)
            return false;
        part += length;
        if (!*part)
            return true;
    }
}

static bool
format_is_sound(const struct bucket_format *format)
{
    return is_page_size(format->page_bytes) && format->segment_bytes % format->page_bytes == 0 &&
           format->segment_bytes <= LARGEST_FILE_BYTES && format->has_checksums <= 1;
}

static bool
is_sound(const struct bucket_entry *entry)
{
    const struct bucket_record *record = &entry->record;

    if (record->value > (record->kind == BUCKET_MOMENT ? LARGEST_NUMBER : LARGEST_FILE_BYTES))
        return false;
    switch (record->kind) {
    case BUCKET_MOMENT:
    case BUCKET_GROW:
    case BUCKET_TRUNCATE:
        return record->length == 0;
    case BUCKET_WRITE:
        return record->value + record->length <= LARGEST_FILE_BYTES;
    case BUCKET_FILE:
        return record->file != 0 && record->length == sizeof *entry->format && format_is_sound(entry->format);
    case BUCKET_IMAGE:
        return record->length == sizeof *entry->root && record->value <= BUCKET_DEEPEST_TREE;
    case BUCKET_USES:
        return record->length % sizeof *entry->uses == 0;
    case BUCKET_NAME:
    case BUCKET_UNNAME:
        return strnlen(entry->path, record->length) + 1 == record->length &&
               bucket_path_is_sound(entry->path);
    default:
        return false;
    }
}

int
bucket_next_record(struct bucket_records *records, struct bucket_entry *entry)
{
    size_t left = (size_t) (records->end - records->at);

    if (left == 0)
        return 0;
    if (left >= sizeof entry->record) {
        memcpy(&entry->record, records->at, sizeof entry->record);
        entry->bytes = records->at + sizeof entry->record;
        if (entry->record.length <= BUCKET_LARGEST_PAYLOAD &&
            bucket_record_bytes(entry->record.length) <= left && is_sound(entry)) {
            records->at += bucket_record_bytes(entry->record.length);
            return 1;
        }
    }
    return fail(EBADMSG, "the bucket holds a record or a name that this version cannot have written");
}

char *
bucket_put_record(char *at, struct bucket_record record, const void *payload)
{
    char *end = at + bucket_record_bytes(record.length);

    memset(end - sizeof(uint64_t), 0, sizeof(uint64_t));
    memcpy(at, &record, sizeof record);
    if (record.length > 0)
        memcpy(at + sizeof record, payload, record.length);
    return end;
}
