/* cluster.c - `pinpool scan --postgres DATADIR`: plans the work, and runs it in one private pool. */
#include "cli/scan/cluster.h"
#include "storage/page_check.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    TASK_PAGES = 2048, /* long enough for look-ahead to pay, short enough for all to end together */
    MOST_DEFAULT_BACKENDS = 8,
    BUFFERS_FOR_EACH = 256
};

static int
plan_tasks(struct cluster *cluster)
{
    size_t room = 1;

    for (size_t i = 0; i < cluster->file_count; i++)
        room += cluster->files[i].bytes / POSTGRES_PAGE_BYTES / TASK_PAGES + 1;
    cluster->tasks = calloc(room, sizeof *cluster->tasks);
    if (!cluster->tasks)
        return fail(ENOMEM, "no memory for the list of files");

    for (size_t i = 0; i < cluster->file_count; i++) {
        uint64_t pages = cluster->files[i].bytes / POSTGRES_PAGE_BYTES;

        for (uint64_t first = 0; first < pages; first += TASK_PAGES)
            cluster->tasks[cluster->task_count++] =
                (struct cluster_task){&cluster->files[i], (uint32_t) first,
                                      pages - first < TASK_PAGES ? (uint32_t) (pages - first) : TASK_PAGES};
        cluster->total_pages += pages;
    }
    return 0;
}

static int
default_backends(void)
{
    cpu_set_t processors;
    int count = sched_getaffinity(0, sizeof processors, &processors) == 0 ? CPU_COUNT(&processors)
                                                                          : MOST_DEFAULT_BACKENDS;

    return count < MOST_DEFAULT_BACKENDS ? count : MOST_DEFAULT_BACKENDS;
}

/*
 * No page is wanted twice, so the pool is just large enough for look-ahead, and starts quickly.
 *
 * Links may lead anywhere, and then its directory is the root. A nearer common ancestor might be one that the
 * user cannot list, or one such as /tmp, where anybody could have left a pinpool.conf. Only our own backends
 * can use a private pool, and it writes nothing.
 */
static void
run_pool(struct cluster *cluster)
{
    char buffers[32];
    char files[32];
    const char *const defaults[] = {"page_size=8kB", buffers, files, "edit_log_size=1", "io_workers=1", NULL};

    (void) snprintf(buffers, sizeof buffers, "shared_buffers=%d", BUFFERS_FOR_EACH * cluster->backends);
    (void) snprintf(files, sizeof files, "max_files=%d", 4 * cluster->backends);
    private_pool_run(&(struct private_pool){.dir = cluster->has_links ? "/" : cluster->dir,
                                            .defaults = defaults,
                                            .given = cluster->arguments->settings,
                                            .backends = cluster->backends,
                                            .fn = cluster_backend_run,
                                            .arg = cluster},
                     &cluster->failure);
    if (cluster->shows_progress)
        progress_hide();
}

static int
check_and_report(struct cluster *cluster)
{
    if (cluster_list_files(cluster) < 0 || plan_tasks(cluster) < 0)
        return print_pool_failure();
    run_pool(cluster);
    if (cluster->failure.count)
        return print_failure("%s", cluster->failure.message);
    return findings_sort(&cluster->findings) < 0 ? print_pool_failure() : cluster_report(cluster);
}

static int
open_and_check(struct cluster *cluster)
{
    if (pg_control_read(cluster->dir, &cluster->control) < 0)
        return print_pool_failure();
    cluster->dir_fd = open(cluster->dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (cluster->dir_fd < 0)
        return print_failure("cannot open %s: %s", cluster->dir, strerror(errno));

    int code = findings_open(&cluster->findings) < 0 ? print_pool_failure() : check_and_report(cluster);

    findings_close(&cluster->findings);
    close(cluster->dir_fd);
    return code;
}

int
scan_cluster(const struct arguments *arguments)
{
    struct cluster *cluster =
        mmap(NULL, sizeof *cluster, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const char *dir = arguments->operands[0];
    size_t length = strlen(dir);

    if (cluster == MAP_FAILED)
        return print_failure("no memory for the scan");
    while (length > 1 && dir[length - 1] == '/')
        length--;
    (void) snprintf(cluster->dir, sizeof cluster->dir, "%.*s", (int) length, dir);
    cluster->arguments = arguments;
    cluster->backends = arguments->jobs ? arguments->jobs : default_backends();
    cluster->shows_progress = isatty(STDERR_FILENO);
    cluster->started_ns = monotonic_ns();

    int code = open_and_check(cluster);

    for (size_t i = 0; i < cluster->file_count; i++)
        free(cluster->files[i].path);
    free(cluster->files);
    free(cluster->tasks);
    (void) munmap(cluster, sizeof *cluster);
    return code;
}
