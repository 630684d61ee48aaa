/*
 * publishing.h - all that the publisher knows. Calls go one way:
 *
 *     publisher.c  sessions: each claims the bucket, learns what it holds, and goes on from there
 *     sweep.c      deletes what no retained HEAD needs
 *     copying.c    images for files whose contents are not in the log; bases
 *     image.c      one file's tree, from its last one and the pages on disk
 *     pump.c       keeps the log flowing to the store, while any of those works or waits
 *     translate.c  the write-ahead log's records into the bucket's
 *
 * Any call that waits pumps, and so may change or free any file of the manifest. Only IDs last across one.
 */
#ifndef REMOTE_PUBLISHING_H
#define REMOTE_PUBLISHING_H

#include "remote/nodes.h"
#include "remote/outbox.h"
#include "remote/publisher.h"
#include "remote/stub.h"
#include "wal/roll.h"
#include "wal/tail.h"

#define NOT_CUT UINT64_MAX

/* The pages under one of an image's lowest nodes that have been written. */
struct written_leaf {
    uint64_t first_block; /* first, as the key */
    uint64_t bits[BUCKET_NODE_REFS / 64];
};

/* What has happened to a file since the point in the log at which its image was begun. */
struct changes {
    void *leaves; /* a tsearch() tree */
    size_t leaf_count;
    struct written_leaf *last_written;
    uint64_t cut_to;
};

/* A manifest_file's `own`. */
struct published_file {
    struct rolled_file *source; /* NULL until this session has matched it with a file on disk */
    uint64_t history;           /* of the source, for which its records stand */
    uint64_t contents;          /* counts its BUCKET_FILE records */
    bool awaits_image;
    uint64_t unwritten_epoch; /* then the disk may lack its commits up to this one; or 0 */
    struct changes changes;
    char *path; /* the name that it was last given */
};

/* The segment that is being filled. */
struct packer {
    uint64_t id;
    char *bytes; /* NULL if there is none */
    uint32_t used;
    struct bucket_uses sent; /* the sizes of those that unfinished images may use */
};

struct publisher {
    struct wal *wal;
    struct member *member;
    struct remote_state *state;
    int dir_fd;
    struct bucket bucket;
    struct nodes *nodes;
    bool distrusts_bucket; /* an object was damaged, so the next session sends everything */
    uint64_t failing_since, complained_at;

    /* The rest is the session's. */
    struct stub *stub;
    struct wal_tail tail;
    bool has_tail; /* not once the log is closed */
    struct roll *roll;
    struct manifest manifest;
    struct outbox outbox;
    struct packer packer;
    uint32_t ids;
    int pump_status; /* its first failure, which ends the session whoever was waiting */
    bool is_flowing; /* the manifest is level with the roll, so records go out */

    uint64_t epoch;          /* of the last frame read */
    uint64_t epoch_ns;       /* when that was sealed; or when the files were listed, if that was later */
    uint64_t awaited_images; /* no moment can be declared while there are any */
    bool owes_moment;

    uint64_t goal;     /* + 1: a HEAD is to be written as soon as there is a moment with this mark; or 0 */
    uint64_t taken_at; /* when the HEAD under way was decided on */
    uint64_t read_at, head_seen_at;

    uint64_t log_bytes; /* since the base's first log object */
    bool base_is_stale; /* those are more than moments */
    bool is_making_base;
    uint64_t weighed_log; /* the last after which a new base was considered */
    uint64_t sweep_at, swept_base;
};

/* ---- translate.c ---- */

static inline struct published_file *
published(const struct manifest_file *file)
{
    return file->own;
}

void changes_clear(struct changes *changes);
/* For manifest.forget. */
void translate_forget(void *publisher, struct manifest_file *file);
int translate_new_id(struct publisher *self, uint64_t *id);

/* Takes in records that are in the bucket already. */
int translate_recall(struct publisher *self, struct bucket_records records);
/* Measures the files that are not bound, so that the roll will tell whether they are bound as they are now.
 */
void translate_keep_files(struct publisher *self);
/* Brings the manifest level with the roll, and drops the stub's notes that no longer hold. */
int translate_begin(struct publisher *self);
/* Takes in the next frame. */
int translate_frame(struct publisher *self, struct wal_frame *frame);
/* After the roll has been told something about that name, or that file, that the log does not say. */
int translate_name(struct publisher *self, const char *path);
int translate_file(struct publisher *self, struct rolled_file *source);
int translate_image(struct publisher *self, uint64_t id, const struct bucket_image *image,
                    const struct bucket_uses *uses);
/* Declares a moment, if one is owed and can be. */
int translate_moment(struct publisher *self);
/* One of its names. */
const char *translate_path_of(const struct publisher *self, const struct manifest_file *file);

typedef int record_put_fn(void *arg, struct bucket_record record, const void *payload);
int translate_put_image(record_put_fn *put, void *arg, uint64_t id, const struct bucket_image *image,
                        const struct bucket_uses *uses);

/* ---- pump.c. Each fails with -ESHUTDOWN once the worker is to exit, or has given up on a stop. ---- */

/* Does what can be done now. */
int pump(struct publisher *self);
/* The same, after a short wait for anything to happen. */
int pump_awhile(struct publisher *self);
/* The same, for a caller that waits for nothing but work. */
int pump_idly(struct publisher *self);
/* Reads on until the log has told of everything that the disk can have shown so far. */
int pump_until_settled(struct publisher *self);
/* Until the files on disk have all commits up to that epoch. */
int pump_until_written(struct publisher *self, uint64_t epoch);
/* Until HEAD leads to the last moment declared so far, and to the outbox's base. */
int pump_until_published(struct publisher *self);
/* Takes this thread's message. */
void pump_note_failure(struct publisher *self, int status);

/* ---- image.c ---- */

struct image_job {
    uint64_t id, contents; /* of the file when the job was made */
    struct bucket_format format;
    uint64_t bytes;
    bool reads_all; /* or else only the pages in `changes`, and those in `thin` segments */
    struct changes changes;
    const struct bucket_uses *thin;
    int (*between_leaves)(struct publisher *self); /* may make other images */

    struct bucket_image image; /* the last one, and then the new one */
    struct bucket_uses uses, old_uses;
    bool has_read;
    uint64_t changed_ns; /* the file's ctime after that */
};

struct bucket_use *uses_find(const struct bucket_uses *uses, uint64_t segment);
int uses_append(struct bucket_uses *uses, const struct bucket_use *list, size_t count);

/* Would image_make() read anything? */
bool image_is_due(const struct image_job *job);
/* `fd` is the file's first segment, and is closed. */
int image_make(struct publisher *self, struct image_job *job, const struct wal_file *described, int fd);
/* Returns once the store has every segment. */
int image_send_all(struct publisher *self);
/* After that: completes its uses. */
void image_finish(const struct publisher *self, struct image_job *job);

/* ---- copying.c ---- */

int copying_serve_images(struct publisher *self);
bool copying_wants_base(struct publisher *self);
int copying_make_base(struct publisher *self);

/* ---- sweep.c ---- */

/* Sets `sweep_at`. */
int sweep(struct publisher *self);

#endif
