/*
 * cluster.h - the parts of a scan of a whole PostgreSQL cluster.
 *
 * The command lists the files and cuts them into tasks; a private pool's backends claim those one by one, and
 * record what they find; the command sorts that and prints it. Each segment is a plain file to the pool, and
 * is judged here, so that a missing or odd segment hides nothing in the others.
 *
 * A bad block is one that pg_checksums names too, or that cannot be read. All else that is wrong is a
 * problem.
 */
#ifndef CLI_SCAN_CLUSTER_H
#define CLI_SCAN_CLUSTER_H

#include "cli/scan/scan.h"

#define NO_BLOCK UINT32_MAX

struct cluster_file {
    char *path; /* from the data directory */
    uint64_t bytes;
    uint32_t segment;
    uint32_t stem_length; /* of the path without ".N", or 0 if it goes on after that number */
};

/* ---- Findings (findings.c) ---- */

/* Its pointers are to memory from before the backends were forked, or to constants. */
struct finding {
    const char *path; /* from the data directory */
    const char *what;
    uint32_t block; /* in its segment, or NO_BLOCK */
    int error;      /* an errno that explains `what`, or 0 */
    bool is_bad_block;
    uint16_t stored, computed; /* checksums, if `computed` is not 0 */
};

struct findings {
    int fd; /* an array of them, in the order found */
    AO_t count;
    struct finding *sorted; /* by path and block, each once; `count` of them, after findings_sort() */
    size_t mapped_bytes;
};

int findings_open(struct findings *findings);
/* For any of the scan's processes, as long as `findings` is in shared memory. */
int findings_add(struct findings *findings, struct finding finding);
int findings_sort(struct findings *findings);
void findings_close(struct findings *findings);

/* ---- The scan ---- */

struct cluster_task {
    const struct cluster_file *file;
    uint32_t first, count; /* blocks */
};

/* In shared memory. The backends change only the AO_t counters, `findings` and `failure`. */
struct cluster {
    const struct arguments *arguments;
    char dir[PATH_MAX]; /* as given, less any slashes at its end */
    int dir_fd;
    struct pg_control control;

    struct cluster_file *files; /* also, with no bytes, whatever else a finding names */
    size_t file_count, file_room;
    uint64_t relation_files;
    bool has_links; /* so the pool's directory is the root */

    struct cluster_task *tasks;
    size_t task_count;
    uint64_t total_pages;
    int backends;
    bool shows_progress;
    uint64_t started_ns;

    _Alignas(64) AO_t tasks_claimed;
    AO_t pages_done;
    struct findings findings;
    struct scan_failure failure;
};

/* cluster_files.c: fills `files`, and records what is wrong with their names and sizes. */
int cluster_list_files(struct cluster *cluster);
/* Records that a file cannot be read, unless a running server may simply have dropped it. */
int cluster_note_unreadable(struct cluster *cluster, const char *path, int error);

/* cluster_backend.c: a pp_main_fn, whose `arg` is the cluster. */
int cluster_backend_run(pp_backend *backend, int index, void *arg);

/* cluster_report.c: returns the exit code. */
int cluster_report(const struct cluster *cluster);

#endif
