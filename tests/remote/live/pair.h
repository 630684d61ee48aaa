/* pair.h - a writer and a follower, with a backend on each and the file "data" open in both. */
#ifndef TESTS_REMOTE_LIVE_PAIR_H
#define TESTS_REMOTE_LIVE_PAIR_H

#include "tests/remote/live/following.h"

extern pp_backend *writer, *follower;
extern pp_file *written, *followed;

/* The file has its pattern before it is logged, so its pages have to be fetched. */
void start_both(pp_block blocks, const char *const follower_arguments[]);

void assert_streams_pattern(pp_block blocks, unsigned flags);
uint64_t size_of(pp_file *file);
void assert_same_as_writer(pp_file *original, pp_file *copy);

#endif
