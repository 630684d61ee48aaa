/*
 * manifest.h - a bucket's files, with their names, sizes and images, as of the last record applied.
 *
 * It begins empty, and takes a base's records and then the log's. It keeps no written bytes. A page of a file
 * is its image's, with zeros from `image_bytes` on, and then the file's writes and truncates in order.
 */
#ifndef REMOTE_MANIFEST_H
#define REMOTE_MANIFEST_H

#include "remote/format.h"

struct bucket_uses {
    struct bucket_use *list; /* by segment */
    size_t count;
};

struct manifest_file {
    uint64_t id; /* first, as the key */
    struct bucket_format format;
    uint64_t bytes;
    uint32_t names;

    uint64_t image_bytes; /* the least size that it has had since its BUCKET_FILE */
    bool lacks_image;     /* since then; `image` is still the one from before */
    struct bucket_image image;
    struct bucket_uses uses;

    void *own; /* the caller's */
    struct manifest_file *previous, *next;
};

struct manifest_name {
    const char *path; /* first, as the key */
    struct manifest_file *file;
    struct manifest_name *previous, *next;
};

/* All zero is an empty one. */
struct manifest {
    struct manifest_file *files;
    struct manifest_name *names;
    uint64_t file_count, name_count;
    uint64_t mark, time_ns;                                /* of the last moment */
    void (*forget)(void *arg, struct manifest_file *file); /* the caller's, or NULL: before a file is freed */
    void *arg;

    uint64_t lacking_images;
    void *file_tree, *name_tree;
    struct manifest_file *last_found;
};

/* Leaves it empty, with its `forget`. */
void manifest_clear(struct manifest *self);

/*
 * -EBADMSG if the record makes no sense here. Sets *file, unless that is NULL, to the one that the record is
 * about: NULL for a moment or a BUCKET_UNNAME.
 */
int manifest_apply(struct manifest *self, const struct bucket_entry *entry, struct manifest_file **file);
int manifest_apply_all(struct manifest *self, struct bucket_records records);

/* Of all the files together. The caller frees the list. */
int manifest_sum_uses(const struct manifest *self, struct bucket_uses *sum);

struct manifest_file *manifest_find_file(struct manifest *self, uint64_t id);
struct manifest_name *manifest_find_name(const struct manifest *self, const char *path);

#endif
