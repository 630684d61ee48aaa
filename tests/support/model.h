/* model.h - random changes to a few files, made both through a pool and to plain byte arrays. */
#ifndef TESTS_SUPPORT_MODEL_H
#define TESTS_SUPPORT_MODEL_H

#include "tests/support/writing.h"

enum {
    MODEL_PLAIN_FILES = 3, /* these come first; the others are segmented */
    MODEL_FILES = 5,
    MODEL_PAGES = 20, /* the most in one file */
};

struct model_file {
    const char *name;
    unsigned flags;
    pp_file *handle; /* NULL while no file has that name */
    size_t size;
    char *bytes;       /* zero from `size` on */
    bool acknowledged; /* the latest step was told that all of it is durable */
};

struct model {
    const char *const *settings;
    pp_backend *backend;
    size_t page_bytes;
    uint64_t seed, random;
    unsigned step;
    const char *action; /* of the latest step */
    struct model_file files[MODEL_FILES];
};

/* Starts a small pool. `settings` must outlast the model. */
void model_start(struct model *model, const char *const settings[], uint64_t seed);
/* Does one thing, and asserts that whatever it reads is right. */
void model_step(struct model *model);
/* Stops the pool, and asserts that the disk has every byte. */
void model_end(struct model *model);

#endif
