/*
 * relation.c - what a scan of one PostgreSQL relation knows of the cluster that it came from.
 *
 * The pool checks a page's checksum unless that is 0, since it knows nothing of clusters. But where checksums
 * are on, 0 is damage; and where they were turned off, pages keep old ones that no longer fit.
 */
#include "cli/scan/scan.h"
#include "storage/page_check.h"
#include "storage/postgres_page.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SAMPLED_PAGES = 64
};

int
relation_read_page(const struct relation *relation, pp_block block, void *page)
{
    char segment[sizeof relation->path + 24];
    uint64_t number = block / POSTGRES_SEGMENT_PAGES;

    (void) snprintf(segment, sizeof segment, number ? "%s.%" PRIu64 : "%s", relation->path, number);

    int fd = open(segment, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    off_t offset = (off_t) (block % POSTGRES_SEGMENT_PAGES) * POSTGRES_PAGE_BYTES;
    bool whole = fd >= 0 && pread(fd, page, POSTGRES_PAGE_BYTES, offset) == POSTGRES_PAGE_BYTES;

    if (fd >= 0)
        close(fd);
    return whole ? 0 : fail(EIO, "%s: cannot read block %" PRIu64, relation->path, block);
}

/* A cluster that never had checksums stores 0 in every page, and a computed checksum is never 0. */
static bool
shows_a_right_checksum(const struct relation *relation)
{
    _Alignas(64) unsigned char page[POSTGRES_PAGE_BYTES];
    struct stat status;
    pp_block pages = stat(relation->path, &status) == 0 ? (pp_block) status.st_size / sizeof page : 0;

    for (pp_block block = 0; block < pages; block += pages / SAMPLED_PAGES + 1)
        if (relation_read_page(relation, block, page) == 0 &&
            postgres_page_stored_checksum(page) == postgres_page_checksum(page, (uint32_t) block))
            return true;
    return false;
}

void
relation_examine(struct relation *relation, const struct scan_target *target, const char *file)
{
    (void) snprintf(relation->path, sizeof relation->path, "%s/%s", target->dir, target->path);
    relation->home = pg_control_find(target->is_private ? file : relation->path, relation->data_dir);
    if (relation->home == HOME_CLUSTER && pg_control_read(relation->data_dir, &relation->control) == 0) {
        relation->has_control = true;
        relation->checksums = relation->control.has_checksums ? CHECKSUMS_ON : CHECKSUMS_OFF;
        return;
    }
    if (relation->home == HOME_CLUSTER)
        print_note("going on without pg_control: %s", pp_errmsg());
    relation->checksums = shows_a_right_checksum(relation) ? CHECKSUMS_ON : CHECKSUMS_UNKNOWN;
}

const char *
relation_doubt(const struct relation *relation)
{
    if (relation->has_control)
        return pg_control_stayed_at_rest(relation->data_dir, &relation->control) ? NULL : NOT_AT_REST;
    if (relation->home == HOME_TABLESPACE)
        return "unknown, so it may be running: name the file through the data directory's pg_tblspc";
    return relation->home == HOME_CLUSTER ? "unknown, so it may be running: pg_control cannot be used" : NULL;
}
