/* findings.c - what a cluster's scan finds wrong. Any number of processes add to a list of any length. */
#include "cli/scan/cluster.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int
findings_open(struct findings *findings)
{
    *findings = (struct findings){.fd = memfd_create("findings", MFD_CLOEXEC)};
    return findings->fd < 0 ? fail_errno("cannot keep a list of bad blocks") : 0;
}

int
findings_add(struct findings *findings, struct finding finding)
{
    off_t offset = (off_t) (AO_fetch_and_add1(&findings->count) * sizeof finding);
    ssize_t written = pwrite(findings->fd, &finding, sizeof finding, offset);

    return written == sizeof finding
               ? 0
               : fail_os(written < 0 ? errno : ENOSPC, "cannot keep the list of bad blocks");
}

static int
compare_findings(const void *left, const void *right)
{
    const struct finding *a = left;
    const struct finding *b = right;
    int order = a->path == b->path ? 0 : strverscmp(a->path, b->path);

    if (order == 0)
        order = (a->block > b->block) - (a->block < b->block);
    return order ? order : strcmp(a->what, b->what);
}

/* A file that cannot be opened is found so by each of its tasks, and is listed once. */
int
findings_sort(struct findings *findings)
{
    size_t bytes = findings->count * sizeof(struct finding);

    if (bytes == 0)
        return 0;

    struct finding *all = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, findings->fd, 0);
    size_t kept = 1;

    if (all == MAP_FAILED)
        return fail_errno("cannot read the list of bad blocks");
    qsort(all, findings->count, sizeof *all, compare_findings);
    for (size_t i = 1; i < findings->count; i++)
        if (compare_findings(&all[kept - 1], &all[i]) != 0)
            all[kept++] = all[i];
    findings->sorted = all;
    findings->mapped_bytes = bytes;
    findings->count = kept;
    return 0;
}

void
findings_close(struct findings *findings)
{
    if (findings->sorted)
        (void) munmap(findings->sorted, findings->mapped_bytes);
    close(findings->fd);
}
