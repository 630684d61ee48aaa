/* script.h - what the telling of a story leaves for its judge. */
#ifndef TESTS_WAL_POWER_SCRIPT_H
#define TESTS_WAL_POWER_SCRIPT_H

#include "tests/wal/power/story.h"

#include <xxhash.h>

#undef fail /* the core has its own */

enum {
    TELLERS = 2,
    PAGE = 4096,
    SEGMENT_BYTES = 3 * PAGE,
    MOST_BYTES = 4 * SEGMENT_BYTES,
    MOST_STEPS = 4096,
    NAME_BYTES = 64
};

/* Each teller has one file of each of these, or none. */
enum role {
    PLAIN,
    OTHER_PLAIN,
    NESTED,
    MOVED, /* only ever made by a rename, into a directory that is new */
    PLAIN_ROLES,
    CHECKSUMMED = PLAIN_ROLES,
    SEGMENTED,
    BOTH,
    ROLES
};

/* A file's print is one of these, or else the hash of its bytes. */
enum {
    PRINT_MISSING,
    PRINT_ANY,
    PRINT_MALFORMED
};

enum listing {
    UNLISTED,
    LISTED,
    LISTED_OR_NOT,
    LISTED_WHILE_MADE /* until that ends, the file's name may be only in the kernel's cache */
};

struct state {
    uint64_t prints[ROLES];
    enum listing listings[ROLES]; /* in the pool's catalog of logged files */
};

struct step {
    const char *name;
    uint64_t began, ended; /* UINT64_MAX if it never did */
    bool is_durable;       /* once it has ended */
    struct state after;
};

struct model_file {
    bool exists, is_logged;
    size_t bytes;
    unsigned char contents[MOST_BYTES]; /* zeros past the end, and in place of checksums */
};

struct script {
    uint64_t random;
    struct model_file files[ROLES];
    _Atomic unsigned count;
    struct step steps[MOST_STEPS]; /* the first stands for the empty directory */
};

/* Bits of a story's seed. */
enum {
    SMALL_POOL = 1,
    SMALL_RINGS = 2,
    SHORT_DELAY = 4,
    FEW_FILES = 8 /* the pool's table cannot hold them all */
};

struct story {
    uint64_t seed;
    _Atomic bool expects_failures;
    struct script scripts[TELLERS];
};

const char *role_path(char path[NAME_BYTES], int teller, enum role role);
unsigned role_flags(enum role role);

/* The next step, after which the files are as the model has them now. It counts once it has begun. */
struct step *script_draft(struct script *script, const char *name);
void script_begin(struct script *script);
void script_end(struct script *script, bool is_durable);

static inline uint64_t
print_of(const void *contents, size_t bytes)
{
    return XXH3_64bits(contents, bytes) | UINT64_C(1) << 63;
}

#endif
