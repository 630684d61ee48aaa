/* survey.c - questions about a running pool that several commands ask. */
#include "cli/survey.h"

#include "proc/stats.h"

#include <assert.h>
#include <stdlib.h>

int
survey_open(struct survey *survey, const char *dir)
{
    int status = inspect_open(dir, &survey->inspector);

    if (status == 0)
        inspect_pool(survey->inspector, &survey->pool);
    return status;
}

void
survey_close(struct survey *survey)
{
    inspect_close(survey->inspector);
    survey->inspector = NULL;
}

int
survey_run(const struct arguments *arguments, survey_fn *show)
{
    struct survey survey;

    if (survey_open(&survey, arguments->dir) != 0)
        return print_pool_failure();

    int code = show(&survey, arguments);

    survey_close(&survey);
    return code;
}

uint64_t
survey_stat(const struct survey *survey, const char *name)
{
    struct stat_info stat = {0};
    int index = stats_find(name);

    assert(index >= 0);
    inspect_stat(survey->inspector, (size_t) index, &stat);
    return stat.value;
}

pid_t
survey_pid(const struct survey *survey, int slot)
{
    struct process_info process;

    if (slot == INSPECT_NOBODY || !inspect_process(survey->inspector, (uint32_t) slot, &process))
        return INSPECT_NOBODY;
    return process.pid;
}

const char *
survey_path(const struct survey *survey, int64_t file, struct file_info *info)
{
    return file != INSPECT_NOBODY && inspect_file(survey->inspector, (uint32_t) file, info) ? info->path
                                                                                            : NULL;
}

static int
compare_usage(const void *left, const void *right)
{
    const struct file_usage *a = left;
    const struct file_usage *b = right;

    if (a->buffers != b->buffers)
        return a->buffers > b->buffers ? -1 : 1;
    return (a->file > b->file) - (a->file < b->file);
}

void
file_usage_sort(struct file_usage *usages, size_t count)
{
    qsort(usages, count, sizeof *usages, compare_usage);
}
