/* warming.h - what the tests of warm_restart=on share. They have one backend, and files of BLOCKS patterned
 * pages. */
#ifndef TESTS_WORKER_WARMING_H
#define TESTS_WORKER_WARMING_H

#include "tests/support/deaths.h"
#include "tests/support/program.h"
#include "tests/support/wrappers/intercept.h"

#define WARM(...) SMALL_POOL("warm_restart=on", "shared_buffers=256", "segment_size=16", __VA_ARGS__)
#define USUAL WARM("io_combine_limit=8")

enum {
    BLOCKS = 64,
    HOT = 200 /* a rank */
};

extern pp_backend *backend;

void start(const char *const settings[]);
void start_and_warm(const char *const settings[]);
void stop(void);
uint32_t warmer_slot(void);

void make_file(const char *path);
pp_file *open_file(const char *path, unsigned flags);
/* In both, block N has the pattern of N + `shift`. The second returns how many were misses. */
void fill_through_pool(const char *path, unsigned flags, pp_block shift);
uint64_t read_blocks(const char *path, unsigned flags, pp_block first, pp_block count, pp_block shift);

struct listed {
    const char *path;
    unsigned format;
    uint8_t rank;
};

/* The first BLOCKS blocks of each. */
#define write_list(...) write_list_of((const struct listed[]){__VA_ARGS__, {NULL, 0, 0}})
void write_list_of(const struct listed *files);
uint64_t blocks_listed(void);

#endif
