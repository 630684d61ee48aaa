/*
 * format.h - the write-ahead log as it is stored. docs/formats.md gives the same, byte by byte.
 *
 * The log is one run of bytes, cut into files. It holds a frame for each epoch, in pieces that each have a
 * checksum, and a frame holds records. The checkpoint file says where to begin reading, and which file each
 * number stood for at that point.
 */
#ifndef WAL_FORMAT_H
#define WAL_FORMAT_H

#include "shmem/layout.h"
#include "storage/path.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "these structs are stored as they are");

#define WAL_DIRECTORY "pinpool.wal"
#define WAL_CHECKPOINT_NAME "pinpool.checkpoint"
/* A directory. While it exists, the one that holds it is a backup that has not been finished. */
#define WAL_UNFINISHED_BACKUP "pinpool.unfinished-backup"
#define WAL_UNFINISHED_DOWNLOAD "pinpool.unfinished-download"

#define WAL_FILE_MAGIC "PPWALLOG"
#define WAL_CHECKPOINT_MAGIC "PPWALCKP"

enum {
    WAL_VERSION = 1,
    WAL_MAGIC_BYTES = 8,
    WAL_BLOCK_BYTES = 4096, /* no two pieces share one, so a torn write cannot harm a frame that was synced */
    WAL_LARGEST_PIECE = 1 << 20,
    WAL_MOST_GAPS = 250
};

/* Alone in the first block of each log file. That block is not part of the run of bytes. */
struct wal_file_header {
    char magic[WAL_MAGIC_BYTES];
    uint32_t version;
    uint32_t zero;
    uint64_t run;      /* random: tells this start of this directory's pool from all others */
    uint64_t position; /* of its first byte in the log; also its name */
    uint64_t bytes;
    uint64_t checksum; /* of the above */
};

/* A file is reused with its old pieces in it. They cannot pass for new ones, as they name their position. */
struct wal_piece {
    uint64_t checksum; /* of the rest of this and of the payload, seeded with the run */
    uint64_t position;
    uint64_t epoch;
    uint64_t time_ns; /* when the epoch was sealed, since 1970 */
    uint32_t bytes;   /* of payload */
    uint32_t is_last; /* of its frame */
};

enum wal_kind {
    WAL_COMMIT = 1, /* those up to the next one were made together, by the slot `number` */
    WAL_WRITE,      /* the payload goes at byte `value` of file `number` */
    WAL_GROW,       /* that file has at least `value` bytes */
    WAL_BIND,       /* `number` stands for this wal_file from now on. It is synced, and has `value` bytes. */
    WAL_UNBIND,     /* ... and no longer does. The wal_file is synced, or is gone. */
    WAL_TRUNCATE,   /* file `number` is cut to `value` bytes */
    WAL_RENAME,     /* a wal_names, for the caller in slot `number` */
    WAL_UNLINK,     /* likewise */
    WAL_KINDS
};

/* The last three kinds come twice: before the operation, and with its outcome. */
enum wal_stage {
    WAL_DONE,
    WAL_INTENDED,
    WAL_FAILED,
    WAL_FORGOTTEN, /* of WAL_UNBIND: the file is not even logged any more */
    WAL_STAGES
};

/* Followed by its payload, and by zeros up to a multiple of 8. */
struct wal_record {
    uint8_t kind;
    uint8_t stage;
    uint16_t number;
    uint32_t length;
    uint64_t value;
};

/* No device number: that can change when the machine restarts. */
struct wal_identity {
    uint64_t inode;
    uint64_t incarnation;
};

/* Stored up to the end of the path, with its NUL. A path has no symbolic link among its directories. */
struct wal_file {
    struct wal_identity identity;
    uint64_t changed_ns;    /* its ctime, when it was bound or unbound */
    uint64_t synced_bytes;  /* it is at least this long on disk, until it is truncated */
    uint64_t segment_bytes; /* 0 unless it is segmented */
    uint32_t has_checksums;
    uint32_t page_bytes;
    char path[PATH_BYTES];
};

enum wal_part {
    WAL_NO_PART, /* there is no such file, or it is not logged */
    WAL_LOGGED_PART,
    WAL_BOUND_PART
};

/* Stored up to the end of the paths: one for an unlink and two for a rename, each with its NUL. */
struct wal_names {
    struct wal_party {
        struct wal_identity identity;
        uint32_t part;
        uint32_t number; /* if it is bound */
    } subject, victim;   /* the file that is renamed, and the one that loses its name */
    uint32_t is_segmented;
    uint32_t zero;
    char paths[2 * PATH_BYTES];
};

/* Epochs that were given out as marks, and then lost. */
struct wal_gap {
    uint64_t first, last;
};

/* Followed by a WAL_BIND record for each bound file, and by a checksum of all that. */
struct wal_checkpoint {
    char magic[WAL_MAGIC_BYTES];
    uint32_t version;
    uint32_t needs_replay;
    uint64_t run;
    uint64_t epoch;    /* the first to replay, or else the next to be used */
    uint64_t position; /* of its frame */
    struct wal_identity directory, log_directory;
    uint64_t gap_count;
    struct wal_gap gaps[WAL_MOST_GAPS]; /* oldest first. To make room, the oldest two become one. */
};

static inline size_t
wal_record_bytes(uint32_t length)
{
    return sizeof(struct wal_record) + round_up(length, sizeof(uint64_t));
}

static inline struct wal_identity
wal_identity_of(const struct file_identity *identity)
{
    return (struct wal_identity){identity->inode, identity->incarnation};
}

static inline bool
wal_identity_equal(struct wal_identity a, struct wal_identity b)
{
    return a.inode == b.inode && a.incarnation == b.incarnation;
}

#endif
