/*
 * story.h - a seeded run on logged files, and what a power cut at any moment of it may leave.
 *
 * Several processes tell it at once, each with files of its own and two backends. Each notes when its steps
 * began and ended, and what its files held after each. After a cut there must be one moment that explains all
 * the files: every step that ended before it is there, none that began after it is, and nothing that was
 * acknowledged is missing.
 */
#ifndef TESTS_WAL_POWER_STORY_H
#define TESTS_WAL_POWER_STORY_H

#include "tests/support/harness.h"

struct story;

/* It is shared with children. */
struct story *story_new(uint64_t seed);
void story_free(struct story *self);

/* In test_dir(), with settings that follow from the seed. Returns the launcher. */
pid_t story_start_pool(const struct story *self, struct io_mode mode);
/* Goes on for about so many steps in each process. Returns false, having printed why, if a call failed. */
bool story_tell(struct story *self, unsigned steps, bool awaits_the_end);
/* Everything so far is acknowledged, as by a clean stop. */
void story_acknowledge(struct story *self);
unsigned story_steps_told(const struct story *self);
/* Calls that fail from now on are no news. */
void story_expect_failures(struct story *self);

/*
 * NULL if the files in that directory are right for a cut between two readings of clock_now(); or else what
 * is wrong, until the next call. *digest stands for the bytes of all but those that were joining or leaving
 * the log.
 */
const char *story_judge(const struct story *self, int dir_fd, uint64_t earliest, uint64_t latest,
                        uint64_t *digest);

#endif
