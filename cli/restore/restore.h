/*
 * restore.h - what the parts of `pinpool restore` and `pinpool start --take-over` share.
 *
 *     restore.c    the command
 *     take_over.c  fences the writer, and readies a directory to go on from its files
 *     download.c   the destination, and the order of the steps
 *     moment.c     finds the moment, and fetches the records up to it
 *     images.c     fetches the files' pages
 *
 * The files are put together in WAL_UNFINISHED_DOWNLOAD, which is made first and removed last. Unless it says
 * otherwise, a function returns 0 or a negative errno.
 */
#ifndef CLI_RESTORE_RESTORE_H
#define CLI_RESTORE_RESTORE_H

#include "cli/cli.h"
#include "cli/progress.h"
#include "proc/directory.h"
#include "remote/bucket.h"
#include "wal/replay.h"

#define LATEST_MOMENT UINT64_MAX

/* A manifest_file's `own`. */
struct restored_file {
    const char *begun_at; /* its last BUCKET_FILE: earlier records do not count */
    uint64_t longest;     /* the most bytes that it has had since */
    struct replay_file replay;
};

struct download {
    struct directory directory;
    bool is_for_pool; /* the directory may hold a pool's settings, and its log */
    int work_fd;
    bool has_moved_files; /* out of the work directory */

    struct bucket bucket;
    struct manifest manifest;
    struct bucket_records records; /* the base's and the log's, mapped from a file with no name */
    uint64_t time_ns;              /* of the moment */

    struct progress progress;
    uint64_t bytes_fetched, bytes_expected;
};

static inline struct restored_file *
restored(const struct manifest_file *file)
{
    return file->own;
}

/* ---- download.c ---- */

/* End it whatever happens afterwards. */
struct download download_new(const char *path, bool is_for_pool);
/* Reads HEAD. */
int download_reach(struct download *self, const struct settings *settings);
/* Makes the directory if need be, locks it, and clears what an unfinished one left. -ENOTEMPTY unless it is
 * fit. */
int download_begin(struct download *self);
/* Leaves the files of the last moment up to that time under their names, synced. */
int download_files(struct download *self, uint64_t at_ns);
int download_finish(struct download *self);
/* Removes what there is of an unfinished one, if it can. */
void download_end(struct download *self);

/* ---- moment.c ---- */

/* Sets `records` and `manifest`. */
int moment_fetch(struct download *self, uint64_t at_ns);
void moment_free(struct download *self);

/* As in 2026-03-01T14:05:00.250000000Z. */
struct time_text {
    char text[48];
};
struct time_text moment_format_time(uint64_t ns);
/* That form, with less of its end if need be, an offset, or no zone for local time; or @SECONDS. */
bool moment_parse_time(const char *text, uint64_t *ns);

/* ---- images.c ---- */

/* Into files that exist, and are empty. */
int images_fetch(struct download *download);

/* ---- take_over.c ---- */

int take_over(const struct arguments *arguments);

#endif
