/* restore.c - restore: makes plain files from a bucket. */
#include "cli/restore/restore.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    RESTORE_AT
};

/* The URL is no setting here, but is held to the same limits. */
static int
read_settings(const struct arguments *arguments, struct settings *settings)
{
    struct settings_origins origins;
    const char *url = arguments->operands[0];
    int status = settings_gather(settings, &origins,
                                 &(struct settings_sources){.dir_fd = -1, .overrides = arguments->settings});

    if (status == 0 &&
        (size_t) snprintf(settings->remote, sizeof settings->remote, "%s", url) >= sizeof settings->remote)
        return fail(ENAMETOOLONG, "the URL is longer than %zu bytes", sizeof settings->remote - 1);
    return status;
}

static int
report(const struct download *self, uint64_t elapsed_ns, bool json)
{
    struct time_text time = moment_format_time(self->time_ns);
    uint64_t bytes = 0;

    for (const struct manifest_file *file = self->manifest.files; file; file = file->next)
        bytes += file->bytes;
    progress_erase();
    if (json)
        return print_json(json_pack("{sI sI ss sI}", "files", (json_int_t) self->manifest.name_count, "bytes",
                                    (json_int_t) bytes, "time", time.text, "elapsed_ms",
                                    (json_int_t) (elapsed_ns / NS_PER_MS)));
    printf("restored %" PRIu64 " files (%s) as of %s in %s\n", self->manifest.name_count,
           format_bytes((double) bytes).text, time.text, format_duration((double) elapsed_ns).text);
    return EXIT_OK;
}

static int
restore(const struct arguments *arguments)
{
    const char *at = arguments->options[RESTORE_AT];
    uint64_t at_ns = LATEST_MOMENT;
    uint64_t began = clock_now();
    struct settings settings;

    if (at && !moment_parse_time(at, &at_ns))
        return print_misuse(
            arguments->command,
            "--at takes a time such as 2026-03-01T14:05:00Z, \"2026-03-01 15:05\" or @1772373900, not \"%s\"",
            at);
    if (!*arguments->operands[1])
        return print_misuse(arguments->command, "DEST is empty");

    struct download download = download_new(arguments->operands[1], false);
    bool failed = read_settings(arguments, &settings) < 0 || download_reach(&download, &settings) < 0 ||
                  download_begin(&download) < 0 || download_files(&download, at_ns) < 0 ||
                  download_finish(&download) < 0;
    int code = failed ? EXIT_FAILED : report(&download, clock_now() - began, arguments->json);

    download_end(&download);
    return failed ? print_pool_failure() : code;
}

const struct command restore_command = {
    .name = "restore",
    .summary = "make plain files from what a pool has published",
    .details = "Downloads the logged files at URL, which is s3://bucket/prefix, as of the latest\n"
               "moment between commits. DEST must be new or empty. It changes nothing in the\n"
               "store, and the writer may go on. Until all is synced, DEST holds\n" WAL_UNFINISHED_DOWNLOAD
               ", and no pool starts there.\n"
               "\n"
               "TIME is 2026-03-01T14:05:00Z, with any offset or none for local time, or\n"
               "@SECONDS since 1970. Credentials come from the AWS_* variables, and the store\n"
               "from AWS_ENDPOINT_URL or -c remote_endpoint=URL.",
    .example = "pinpool restore s3://bucket/prefix copy --at '2026-03-01 14:05'",
    .takes = TAKES_URL | TAKES_DEST | TAKES_SETTINGS | TAKES_JSON | NEEDS_NO_DIR,
    .options = {[RESTORE_AT] = {"at", "TIME", "as of that time, within the writer's remote_retention", 0}},
    .run = restore,
};
