/* listings.c - buffers, backends and ios: what is in the pool, a row for each. */
#include "cli/survey.h"

#include <stdlib.h>

enum {
    BUFFERS_SUMMARY
};
enum {
    BACKENDS_ALL
};

static const char *
buffer_state(const struct buffer_info *buffer)
{
    if (buffer->reading)
        return "reading";
    if (buffer->writing)
        return "writing";
    return buffer->valid ? "valid" : "invalid";
}

static void
list_pids(struct listing *listing, const struct survey *survey, const uint16_t *slots, uint32_t slot_count)
{
    int64_t pids[MAX_BACKENDS];
    size_t count = 0;

    for (uint32_t i = 0; i < slot_count; i++) {
        pid_t pid = survey_pid(survey, slots[i]);

        if (pid != INSPECT_NOBODY)
            pids[count++] = pid;
    }
    listing_numbers(listing, pids, count);
}

static int
list_buffers(const struct survey *survey, const struct arguments *arguments)
{
    static const struct column columns[] = {{"buffer", 7},      {"block", 10}, {"state", -7},
                                            {"dirty", -5},      {"usage", 5},  {"locked_by", 9},
                                            {"pinned_by", -15}, {"file", -1},  {NULL, 0}};
    struct buffer_info buffer;
    struct file_info file;
    struct listing listing;

    listing_begin(&listing, columns, arguments->json);
    for (uint32_t i = 0; i < survey->pool.settings.shared_buffers; i++) {
        if (!inspect_buffer(survey->inspector, i, &buffer))
            continue;
        listing_number(&listing, i);
        listing_number(&listing, (int64_t) buffer.block);
        listing_text(&listing, buffer_state(&buffer));
        listing_flag(&listing, buffer.dirty);
        listing_number(&listing, buffer.usage);
        listing_number(&listing, survey_pid(survey, buffer.exclusive_slot));
        list_pids(&listing, survey, buffer.pinned_by, buffer.pin_count);
        listing_text(&listing, survey_path(survey, buffer.file, &file));
    }
    listing_end(&listing);
    return EXIT_OK;
}

static int
list_files(const struct survey *survey, const struct arguments *arguments)
{
    static const struct column columns[] = {{"buffers", 9},     {"dirty", 9}, {"pinned", 7},
                                            {"file_bytes", 14}, {"file", -1}, {NULL, 0}};
    const struct settings *settings = &survey->pool.settings;
    struct file_usage *usages = calloc(settings->max_files, sizeof *usages);
    struct buffer_info buffer;
    struct file_info file;
    struct listing listing;

    if (!usages)
        return print_failure("out of memory");
    for (uint32_t i = 0; i < settings->shared_buffers; i++)
        if (inspect_buffer(survey->inspector, i, &buffer))
            file_usage_count(&usages[buffer.file], &buffer);
    file_usage_sort(usages, settings->max_files);
    listing_begin(&listing, columns, arguments->json);
    for (uint32_t i = 0; i < settings->max_files && usages[i].buffers > 0; i++) {
        if (!inspect_file(survey->inspector, usages[i].file, &file))
            continue;
        listing_number(&listing, usages[i].buffers);
        listing_number(&listing, usages[i].dirty);
        listing_number(&listing, usages[i].pinned);
        listing_number(&listing, (int64_t) file.bytes);
        listing_text(&listing, file.path);
    }
    listing_end(&listing);
    free(usages);
    return EXIT_OK;
}

static int
buffers(const struct arguments *arguments)
{
    return survey_run(arguments, arguments->options[BUFFERS_SUMMARY] ? list_files : list_buffers);
}

const struct command buffers_command = {
    .name = "buffers",
    .summary = "list the cached pages",
    .details = "Lists each buffer that holds a page: its file and block, whether it is dirty,\n"
               "its usage count, and the pids that pin it or have its exclusive lock.",
    .example = "pinpool buffers -D data --summary",
    .takes = TAKES_JSON,
    .options = {[BUFFERS_SUMMARY] = {"summary", NULL, "one row for each file, the most cached first", 0}},
    .run = buffers,
};

static int
list_backends(const struct survey *survey, const struct arguments *arguments)
{
    static const struct column columns[] = {
        {"slot", 4},    {"pid", 7},   {"role", -17},       {"pins", 5},  {"waits_for", -14},
        {"held_by", 7}, {"block", 8}, {"blocked_by", -15}, {"file", -1}, {NULL, 0}};
    struct process_info process;
    struct buffer_info buffer;
    struct file_info file;
    struct listing listing;

    listing_begin(&listing, columns, arguments->json);
    for (uint32_t slot = 0; slot < survey->pool.all_slots; slot++) {
        if (!inspect_process(survey->inspector, slot, &process) ||
            !(process.is_backend || arguments->options[BACKENDS_ALL]))
            continue;

        bool on_page = process.wait_buffer != INSPECT_NOBODY &&
                       inspect_buffer(survey->inspector, (uint32_t) process.wait_buffer, &buffer);

        listing_number(&listing, slot);
        listing_number(&listing, process.pid);
        listing_text(&listing, process.role);
        listing_number(&listing, process.pins);
        listing_text(&listing, process.waits_for);
        listing_number(&listing, survey_pid(survey, process.holder_slot));
        listing_number(&listing, on_page ? (int64_t) buffer.block : INSPECT_NOBODY);
        list_pids(&listing, survey, process.blockers, process.blocker_count);
        listing_text(&listing, on_page ? survey_path(survey, buffer.file, &file)
                               : process.wait_file != INSPECT_NOBODY
                                   ? survey_path(survey, (uint32_t) process.wait_file, &file)
                                   : NULL);
    }
    listing_end(&listing);
    return EXIT_OK;
}

static int
backends(const struct arguments *arguments)
{
    return survey_run(arguments, list_backends);
}

const struct command backends_command = {
    .name = "backends",
    .summary = "list the backends, and what they wait for",
    .details = "Lists each backend with the number of buffers it pins. For one that waits, it\n"
               "gives what for, the page concerned, and the pids of all that are in its way.\n"
               "A file with no block stands for that file's end.",
    .example = "pinpool backends -D data --all",
    .takes = TAKES_JSON,
    .options = {[BACKENDS_ALL] = {"all", NULL, "list the pool's own workers too", 0}},
    .run = backends,
};

static int
list_ios(const struct survey *survey, const struct arguments *arguments)
{
    static const struct column columns[] = {{"handle", 6},      {"operation", -9}, {"state", -10},
                                            {"started_by", 10}, {"held_by", 7},    {"block", 10},
                                            {"blocks", 6},      {"file", -1},      {NULL, 0}};
    struct file_info file;
    struct listing listing;
    struct io_info io;

    listing_begin(&listing, columns, arguments->json);
    for (uint32_t handle = 0; handle < survey->pool.handles; handle++) {
        if (!inspect_io(survey->inspector, handle, &io))
            continue;
        listing_number(&listing, handle);
        listing_text(&listing, io.operation);
        listing_text(&listing, io.state);
        listing_number(&listing, survey_pid(survey, io.started_by));
        listing_number(&listing, survey_pid(survey, io.held_by));
        listing_number(&listing, io.blocks > 0 ? (int64_t) io.block : INSPECT_NOBODY);
        listing_number(&listing, io.blocks);
        listing_text(&listing, survey_path(survey, io.file, &file));
    }
    listing_end(&listing);
    return EXIT_OK;
}

static int
ios(const struct arguments *arguments)
{
    return survey_run(arguments, list_ios);
}

const struct command ios_command = {
    .name = "ios",
    .summary = "list the I/Os in flight",
    .details = "Lists each read, write, sync or other file operation in flight, with the pid\n"
               "that started it and the pid that holds it now.",
    .example = "pinpool ios -D data",
    .takes = TAKES_JSON,
    .run = ios,
};
