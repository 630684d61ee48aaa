/* survey.h - questions about a running pool that several commands ask. */
#ifndef CLI_SURVEY_H
#define CLI_SURVEY_H

#include "cli/cli.h"
#include "proc/inspect.h"

struct survey {
    struct inspector *inspector;
    struct pool_info pool; /* as of survey_open() */
};

/* 0, or a negative errno with pp_errmsg(). */
int survey_open(struct survey *survey, const char *dir);
void survey_close(struct survey *survey);

/* Runs `show` on the pool that the arguments name, and returns an exit code: its own, if there is a pool. */
typedef int survey_fn(const struct survey *survey, const struct arguments *arguments);
int survey_run(const struct arguments *arguments, survey_fn *show);

/* `name` must be one that pp_stat() knows. */
uint64_t survey_stat(const struct survey *survey, const char *name);
/* INSPECT_NOBODY for a free slot, and for INSPECT_NOBODY. */
pid_t survey_pid(const struct survey *survey, int slot);
/* The path, kept in *info. NULL for an unused entry, and for INSPECT_NOBODY. */
const char *survey_path(const struct survey *survey, int64_t file, struct file_info *info);

struct file_usage {
    uint32_t file;
    uint32_t buffers, dirty, pinned;
};

static inline void
file_usage_count(struct file_usage *usage, const struct buffer_info *buffer)
{
    usage->file = buffer->file;
    usage->buffers++;
    usage->dirty += buffer->dirty;
    usage->pinned += buffer->pin_count > 0;
}

/* Sorts them so that the file with most buffers is first. */
void file_usage_sort(struct file_usage *usages, size_t count);

#endif
