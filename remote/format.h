/*
 * format.h - a bucket as it is stored, and its decoders, which trust nothing. docs/formats.md has the bytes.
 *
 *     HEAD          names the present base, and the last log object. It is the only object that changes.
 *     log/N-TERM    records. Log objects are numbered from 1, without a gap, whoever writes them.
 *     base/ID       the records that make each file and name, as they were before some log object
 *     segment/ID    pages, and the nodes of the trees that lead to them. It is read by range.
 *
 * A file is its *image*, which is a tree of pages, with its records since then applied over that in order. An
 * image is read from disk while the file is in use, so it may hold bytes from later records. Those are
 * written blindly, which mends that: the files are right at each BUCKET_MOMENT from the end of `whole_log`
 * on.
 *
 * R1: an object is complete before HEAD leads to it, and a key is never given other bytes.
 * R2: whoever is to write objects first raises the term, by a conditional write of HEAD.
 * R3: a segment that a base does not use, and that has a lower ID, is never used again.
 */
#ifndef REMOTE_FORMAT_H
#define REMOTE_FORMAT_H

#include "wal/format.h"

#define BUCKET_HEAD_KEY "HEAD"
#define BUCKET_LOG_FOLDER "log/"
#define BUCKET_BASE_FOLDER "base/"
#define BUCKET_SEGMENT_FOLDER "segment/"

#define BUCKET_HEAD_MAGIC "PPS3HEAD"
#define BUCKET_LOG_MAGIC "PPS3LOGS"
#define BUCKET_BASE_MAGIC "PPS3BASE"

/* In the pool's directory: which history it continues. */
#define BUCKET_STUB_NAME "pinpool.remote"
#define BUCKET_EARLIER_STUBS "pinpool.histories"

enum {
    BUCKET_VERSION = 1,
    BUCKET_KEY_BYTES = 48,
    BUCKET_MOST_SPANS = 64,
    BUCKET_MOST_FILES = 1 << 20, /* and names */
    BUCKET_LARGEST_LOG = 8 << 20,
    BUCKET_LARGEST_SEGMENT = 8 << 20,
    BUCKET_LARGEST_BASE = 256 << 20,
    BUCKET_LARGEST_PAYLOAD = 64 << 10,
    BUCKET_NODE_SHIFT = 9,
    BUCKET_NODE_REFS = 1 << BUCKET_NODE_SHIFT,
    BUCKET_DEEPEST_TREE = 6
};

/* An ID, of a file, a base or a segment, has its term above a count. So it is never used twice. 0 is none. */
static inline uint64_t
bucket_id(uint64_t term, uint32_t count)
{
    return term << 32 | count;
}

/* Each object but a segment begins with this. */
struct bucket_seal {
    char magic[WAL_MAGIC_BYTES];
    uint64_t checksum; /* of all that follows it in the object */
    uint32_t version;
    uint32_t zero;
    uint64_t history; /* random, from the first HEAD on. It seeds the checksums of pages and nodes. */
    uint64_t number;  /* a log object's; a base's ID; in HEAD a random one, so that no two are alike */
    uint64_t term;    /* of its writer */
};

/* The log objects from `first_log` up to the next span's have that term in their keys. */
struct bucket_span {
    uint64_t first_log, term;
};

/* Stored up to the last gap. */
struct bucket_head {
    struct bucket_seal seal;
    uint64_t owner; /* random: the directory that knows it continues the history */

    uint64_t base;                /* 0: there are no files before `first_log` */
    uint64_t first_log;           /* the first that goes over the base */
    uint64_t whole_log, whole_ns; /* the last that the base cannot do without, and its last moment's time */
    uint64_t last_log;            /* it ends with a moment. There is none if this is below `first_log`. */
    uint64_t mark, time_ns;       /* of that moment. The time is 0 until there are files to be had. */

    uint32_t page_bytes; /* the writer's page_size */
    uint32_t span_count;
    struct bucket_span spans[BUCKET_MOST_SPANS]; /* oldest first. They reach back to `first_log` at least. */
    uint64_t gap_count;
    struct wal_gap gaps[WAL_MOST_GAPS]; /* marks that a crash or a takeover lost */
};

/* Followed by records: BUCKET_FILE, BUCKET_IMAGE, BUCKET_USES and BUCKET_NAME. */
struct bucket_base {
    struct bucket_seal seal;
    struct bucket_head previous; /* a HEAD with the base before, whose log reaches this one's `whole_log` */
};

enum bucket_kind {
    /* The records so far are a prefix of the commits: those that mark `value` covers. `file` is the time. */
    BUCKET_MOMENT = 1,
    BUCKET_WRITE,    /* the payload goes at byte `value`, within one page */
    BUCKET_GROW,     /* the file has at least `value` bytes */
    BUCKET_TRUNCATE, /* it has `value` bytes, and whatever it had past them is zeros */
    /*
     * A new file, or new contents for a known one: no earlier record or image of it counts. It has `value`
     * bytes, and a bucket_format. Unless that is 0 bytes, an image comes before the next moment.
     */
    BUCKET_FILE,
    BUCKET_IMAGE,  /* a bucket_ref to the root of a tree `value` deep. It lies *under* the file's records. */
    BUCKET_USES,   /* bucket_uses of that image, by segment, after those of earlier such records */
    BUCKET_NAME,   /* the path, with its NUL, leads to the file, and no longer to any other */
    BUCKET_UNNAME, /* the path leads nowhere. A file that loses its last name, in either way, is gone. */
    BUCKET_KINDS
};

/* Followed by its payload, and by zeros up to a multiple of 8. */
struct bucket_record {
    uint32_t kind;
    uint32_t length;
    uint64_t file; /* its ID */
    uint64_t value;
};

struct bucket_format {
    uint64_t segment_bytes; /* 0 unless it is PP_SEGMENTED */
    uint32_t page_bytes;
    uint32_t has_checksums; /* then a page to which records are applied must be sealed afresh */
};

/* To a whole page, or to a node: refs, without the empty ones at its end. All zero: there are only zeros. */
struct bucket_ref {
    uint64_t segment;
    uint32_t offset, bytes;
    uint64_t checksum;
};

struct bucket_node {
    struct bucket_ref refs[BUCKET_NODE_REFS];
};

/* At depth 0 the root is the first page. */
struct bucket_image {
    struct bucket_ref root;
    uint32_t depth;
};

struct bucket_use {
    uint64_t segment;
    uint32_t used_bytes, segment_bytes;
};

/* Aligned to 8. */
struct bucket_records {
    const char *at, *end;
};

/* A record where it lies. */
struct bucket_entry {
    struct bucket_record record;
    union {
        const char *bytes;
        const char *path;
        const struct bucket_format *format;
        const struct bucket_ref *root;
        const struct bucket_use *uses;
    };
};

static inline size_t
bucket_record_bytes(uint32_t length)
{
    return sizeof(struct bucket_record) + round_up(length, sizeof(uint64_t));
}

/* How many pages lie under one ref, at that height above them. */
static inline uint64_t
bucket_reach(uint32_t depth)
{
    return UINT64_C(1) << (BUCKET_NODE_SHIFT * depth);
}

/* For sorting and searching things that begin with a uint64_t. */
int bucket_compare_numbers(const void *a, const void *b);

/* ---- Keys. Each returns `key`. ---- */

const char *bucket_key(char key[BUCKET_KEY_BYTES], const char *folder, uint64_t id);
const char *bucket_log_key(char key[BUCKET_KEY_BYTES], uint64_t number, uint64_t term);

/* 0 if that log object is from before the spans. Then those after it do not follow on from what it leaves. */
uint64_t bucket_log_term(const struct bucket_head *head, uint64_t number);

/* ---- Decoding. Objects are aligned to 8. -EBADMSG for damage, and -EPROTO for another version. ---- */

int bucket_check_seal(const struct bucket_seal *object, size_t bytes, const char *magic, const char *key);
int bucket_decode_head(const void *object, size_t bytes, struct bucket_head *head);
/* Of head->base. The records lie in `object`. `previous` may be NULL. */
int bucket_decode_base(const struct bucket_head *head, const void *object, size_t bytes,
                       struct bucket_head *previous, struct bucket_records *records);
int bucket_decode_log(const struct bucket_head *head, uint64_t number, const void *object, size_t bytes,
                      struct bucket_records *records);
/* 1: a record that is well formed, down to its path. 0: the end. */
int bucket_next_record(struct bucket_records *records, struct bucket_entry *entry);

/* Are these the bytes that the ref leads to? */
int bucket_check_page(uint64_t history, const struct bucket_ref *ref, const void *page, uint32_t page_bytes);
/* The same for a node, whose ref->bytes are at the start of `node`. It zeroes the rest. */
int bucket_decode_node(uint64_t history, const struct bucket_ref *ref, struct bucket_node *node);
/* Before a ref's range is fetched: does it fit what it should lead to? */
int bucket_check_ref(const struct bucket_ref *ref, uint32_t depth, uint32_t page_bytes);

/* Does it stay inside a directory, and off the pool's own files? */
bool bucket_path_is_sound(const char *path);
/* -ENOTRECOVERABLE if the mark's commits were lost. */
int bucket_check_mark(const struct bucket_head *head, uint64_t mark);

/* ---- Encoding ---- */

uint64_t bucket_checksum(uint64_t history, const void *bytes, size_t length);
/* Sets the magic, the version and the checksum of an object that is otherwise complete. */
void bucket_seal(struct bucket_seal *object, size_t bytes, const char *magic);
size_t bucket_head_bytes(const struct bucket_head *head);
/* Returns where the next one goes. */
char *bucket_put_record(char *at, struct bucket_record record, const void *payload);

#endif
