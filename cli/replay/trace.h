/* trace.h - a user's trace: a block number on each line. */
#ifndef CLI_REPLAY_TRACE_H
#define CLI_REPLAY_TRACE_H

#include "cli/cli.h"

/* Its blocks are renumbered to fit a small file. They keep their order, and neighbours stay neighbours. */
struct trace {
    pp_block *blocks;
    size_t references;
    size_t distinct;
    pp_block file_blocks;
};

/* "-" is stdin. False once the reason is printed. Either way the caller frees `blocks`. */
bool trace_load(struct trace *trace, const char *path);

#endif
