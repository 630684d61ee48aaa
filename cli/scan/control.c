/* control.c - finds and reads pg_control, as a 64-bit server of this machine's byte order writes it. */
#include "cli/scan/control.h"

#include "base/error.h"
#include "storage/page_check.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Byte offsets of 32-bit fields. They are the same in all of `layouts`. */
enum {
    AT_LAYOUT_VERSION = 8,
    AT_CATALOG_VERSION = 12,
    AT_STATE = 16,
    AT_PAGE_BYTES = 216,
    AT_SEGMENT_PAGES = 220,
    AT_CHECKSUM_VERSION = 252,
    CONTROL_BYTES = 512
};

enum {
    STATE_SHUT_DOWN = 1,
    STATE_STANDBY_SHUT_DOWN = 2
};

static const struct layout {
    uint32_t version;
    size_t crc_at; /* it covers all that comes before it */
} layouts[] = {
    {1201, 288}, /* PostgreSQL 12 */
    {1300, 288}, /* 13 to 16 */
    {1700, 288},
    {1800, 292},
};

static uint32_t
field(const unsigned char *bytes, size_t offset)
{
    uint32_t value;

    memcpy(&value, bytes + offset, sizeof value);
    return value;
}

static uint32_t
crc32c(const unsigned char *bytes, size_t length)
{
    uint32_t crc = UINT32_MAX;

    for (size_t i = 0; i < length; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
    }
    return ~crc;
}

static int
parse(const unsigned char bytes[CONTROL_BYTES], const char *path, struct pg_control *control)
{
    const struct layout *layout = NULL;
    uint32_t state = field(bytes, AT_STATE);

    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (layouts[i].version == field(bytes, AT_LAYOUT_VERSION))
            layout = &layouts[i];
    if (!layout)
        return fail(EINVAL, "%s is damaged, or not from PostgreSQL 12 to 18: its version is %u", path,
                    field(bytes, AT_LAYOUT_VERSION));
    *control = (struct pg_control){
        .catalog_version = field(bytes, AT_CATALOG_VERSION),
        .segment_pages = field(bytes, AT_SEGMENT_PAGES),
        .crc = field(bytes, layout->crc_at),
        .has_checksums = field(bytes, AT_CHECKSUM_VERSION) != 0,
        .is_shut_down = state == STATE_SHUT_DOWN || state == STATE_STANDBY_SHUT_DOWN,
    };
    if (control->crc != crc32c(bytes, layout->crc_at) || control->segment_pages == 0)
        return fail(EBADMSG, "%s is damaged: its CRC is wrong", path);
    if (field(bytes, AT_PAGE_BYTES) != POSTGRES_PAGE_BYTES)
        return fail(EINVAL, "%s says that pages have %u bytes, and only 8kB pages can be checked", path,
                    field(bytes, AT_PAGE_BYTES));
    return 0;
}

static bool
name_control_file(char path[PATH_MAX], const char *data_dir)
{
    return snprintf(path, PATH_MAX, "%s/global/pg_control", data_dir) < PATH_MAX;
}

int
pg_control_read(const char *data_dir, struct pg_control *control)
{
    unsigned char bytes[CONTROL_BYTES] = {0};
    char path[PATH_MAX];

    if (!name_control_file(path, data_dir))
        return fail_os(ENAMETOOLONG, "cannot open %.60s...", data_dir);

    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0 && errno == ENOENT)
        return fail(ENOENT, "%s is not a PostgreSQL data directory: it has no global/pg_control", data_dir);
    if (fd < 0)
        return fail_errno("cannot open %s", path);

    int status =
        read(fd, bytes, sizeof bytes) < 0 ? fail_errno("cannot read %s", path) : parse(bytes, path, control);

    close(fd);
    return status;
}

bool
pg_control_stayed_at_rest(const char *data_dir, const struct pg_control *before)
{
    struct pg_control now;

    return before->is_shut_down && pg_control_read(data_dir, &now) == 0 && now.crc == before->crc;
}

/* The length of what comes before the last parts of an absolute path, if they match `pattern`; or -1. */
static int
length_before(const char *path, const char *pattern)
{
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/'))
        if (fnmatch(pattern, slash, FNM_PATHNAME) == 0)
            return (int) (slash - path);
    return -1;
}

static bool
lies_in_cluster(const char *path, char data_dir[PATH_MAX])
{
    static const char *const places[] = {"/global/*", "/base/[0-9]*/*", "/pg_tblspc/[0-9]*/PG_*/[0-9]*/*"};
    char control[PATH_MAX];

    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        int length = length_before(path, places[i]);

        if (length >= 0 && snprintf(data_dir, PATH_MAX, "%.*s", length, path) < PATH_MAX &&
            name_control_file(control, data_dir) && access(control, F_OK) == 0)
            return true;
    }
    return false;
}

/* Makes the path absolute as the shell sees it, with its links unresolved, and without "/." and "//". */
static void
spell_out(const char *path, char to[PATH_MAX])
{
    char *working = path[0] == '/' ? NULL : get_current_dir_name();
    char *end = to;

    (void) snprintf(to, PATH_MAX, "%s/%s", working ? working : "", path);
    free(working);
    for (const char *next = to; *next; next++) {
        if (strncmp(next, "/./", 3) == 0)
            next++;
        else if (strncmp(next, "//", 2) != 0)
            *end++ = *next;
    }
    *end = '\0';
}

/* The real path has lost the way through pg_tblspc, and the given one may hide the cluster behind a link. */
enum relation_home
pg_control_find(const char *path, char data_dir[PATH_MAX])
{
    char given[PATH_MAX];
    char real[PATH_MAX];

    if (!realpath(path, real))
        return HOME_NONE;
    spell_out(path, given);
    if (lies_in_cluster(real, data_dir) || lies_in_cluster(given, data_dir))
        return HOME_CLUSTER;
    return length_before(real, "/PG_[0-9]*_[0-9]*/[0-9]*/*") >= 0 ? HOME_TABLESPACE : HOME_NONE;
}
