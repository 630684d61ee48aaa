/*
 * warm_list.h - pinpool.warm, the list of the blocks that a pool held. docs/formats.md has its bytes.
 *
 * It is only advice: it has names and block numbers, and nothing of the files' contents.
 */
#ifndef STORAGE_WARM_LIST_H
#define STORAGE_WARM_LIST_H

#include "pinpool.h"

#define WARM_LIST_NAME "pinpool.warm"
#define WARM_DRAFT_NAME WARM_LIST_NAME ".new"

enum {
    WARM_RANKS = 256
};

/* Neighbouring blocks of one rank. The higher that is, the hotter they were. */
struct warm_run {
    pp_block first;
    uint32_t count;
    uint8_t rank;
};

struct warm_file {
    const char *path;
    unsigned format;
    const char *next_run;
};

/* All zeros is an empty one. */
struct warm_list {
    char *bytes;
    size_t length, capacity;
    uint32_t page_bytes;
    uint64_t blocks[WARM_RANKS]; /* how many it has of each, once it is parsed */
    struct warm_run last_run;    /* while it is being made */
};

void warm_list_free(struct warm_list *self);

/* ---- Making one: for each file, its blocks in ascending order ---- */

/* With room for so many. */
int warm_list_begin(struct warm_list *self, uint32_t page_bytes, size_t files, size_t blocks);
void warm_list_add_file(struct warm_list *self, const char *path, unsigned format);
void warm_list_add_block(struct warm_list *self, pp_block block, uint8_t rank);
void warm_list_finish(struct warm_list *self);
/* One process at a time. A failure, a kill or a power cut leaves this list or the last one. */
int warm_list_save(const struct warm_list *self, int dir_fd);

/* ---- Reading one ---- */

/* Reads it and parses it. -ENOENT if there is none. */
int warm_list_load(struct warm_list *self, int dir_fd);
/* Checks all of `bytes`, so that the walk below need not. -EBADMSG, or -EPROTO for another version. */
int warm_list_parse(struct warm_list *self);

/* `file` begins as zeros. Each is false at the end. */
bool warm_list_next_file(const struct warm_list *self, struct warm_file *file);
bool warm_file_next_run(struct warm_file *file, struct warm_run *run);

#endif
