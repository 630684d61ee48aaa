/* memory.c - reads the limits on memory from /proc and the cgroup file systems. */
#include "shmem/memory.h"

#include "shmem/layout.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNKNOWN UINT64_MAX

/* What the two versions of cgroups call things. */
static const struct hierarchy {
    const char *type;       /* of its file system */
    const char *controller; /* in /proc/self/cgroup and among the mount's options; "" in version 2 */
    const char *limit_file, *limit_label;
    const char *anonymous_label, *shared_label; /* in memory.stat: what the kernel cannot just drop */
} hierarchies[] = {
    {"cgroup2", "", "memory.max", "", "anon ", "shmem "},
    /* This figure also covers the ancestors that a container's mount hides. */
    {"cgroup", "memory", "memory.stat", "hierarchical_memory_limit ", "total_rss ", "total_shmem "},
};

/* The lines of a file, which may be missing. The last call of lines_next() is the one that returns NULL. */
struct lines {
    FILE *file;
    char *line;
    size_t capacity;
};

static struct lines
lines_open(const char *dir, const char *name)
{
    char path[PATH_MAX];
    bool fits = snprintf(path, sizeof path, "%s/%s", dir, name) < (int) sizeof path;

    return (struct lines){.file = fits ? fopen(path, "re") : NULL};
}

static char *
lines_next(struct lines *self)
{
    if (self->file && getline(&self->line, &self->capacity, self->file) > 0) {
        self->line[strcspn(self->line, "\n")] = '\0';
        return self->line;
    }
    if (self->file)
        (void) fclose(self->file);
    free(self->line);
    return NULL;
}

/* The number on the line that begins with `label`, or `otherwise`. */
static uint64_t
figure(const char *dir, const char *name, const char *label, uint64_t otherwise)
{
    struct lines lines = lines_open(dir, name);
    uint64_t found = otherwise;

    for (char *line; (line = lines_next(&lines));) {
        if (strncmp(line, label, strlen(label)) != 0)
            continue;

        char *end;
        uint64_t value = strtoull(line + strlen(label), &end, 10);

        found = end > line + strlen(label) ? value : otherwise;
    }
    return found;
}

static bool
list_has(char *list, const char *wanted)
{
    for (const char *item; (item = strsep(&list, ","));)
        if (strcmp(item, wanted) == 0)
            return true;
    return false;
}

/* A line is "number:controllers:path". */
static bool
find_own_group(const char *proc, const struct hierarchy *hierarchy, char group[PATH_MAX])
{
    struct lines lines = lines_open(proc, "self/cgroup");
    bool found = false;

    for (char *rest; (rest = lines_next(&lines));) {
        strsep(&rest, ":");
        if (list_has(strsep(&rest, ":"), hierarchy->controller) && rest)
            found = snprintf(group, PATH_MAX, "%s", rest) < PATH_MAX;
    }
    return found;
}

/* mountinfo writes white space and backslashes as \ooo. systemd's names of groups have backslashes. */
static char *
unescape(char *text)
{
    char *to = text;

    for (const char *from = text; *from; to++) {
        bool escaped = *from == '\\' && strspn(from + 1, "01234567") >= 3;

        *to = (char) (escaped ? (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0') : *from);
        from += escaped ? 4 : 1;
    }
    *to = '\0';
    return text;
}

/* The group's own limit may be "max" while one above it has a number. */
static uint64_t
room_up_to_mount(const struct hierarchy *hierarchy, const char *mount, const char *below)
{
    char dir[PATH_MAX];
    uint64_t least = UNKNOWN;
    int length = snprintf(dir, sizeof dir, "%s%s", mount, below);

    for (char *end = length < PATH_MAX ? dir + length : NULL; end; end = strrchr(dir + strlen(mount), '/')) {
        *end = '\0';

        uint64_t limit = figure(dir, hierarchy->limit_file, hierarchy->limit_label, UNKNOWN);

        if (limit != UNKNOWN)
            least = min_u64(
                least, limit - min_u64(limit, figure(dir, "memory.stat", hierarchy->anonymous_label, 0) +
                                                  figure(dir, "memory.stat", hierarchy->shared_label, 0)));
    }
    return least;
}

/* `line` is "id parent device root mount-point options... - type source options". */
static uint64_t
room_in_mount(const struct hierarchy *hierarchy, const char *group, char *line)
{
    char *tail = strstr(line, " - ");

    if (!tail)
        return UNKNOWN;
    *tail = '\0';
    tail += strlen(" - ");
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");

    char *root = strsep(&line, " ");
    char *mount = strsep(&line, " ");
    const char *type = strsep(&tail, " ");

    strsep(&tail, " ");
    if (!mount || strcmp(type, hierarchy->type) != 0 ||
        (*hierarchy->controller && !list_has(tail, hierarchy->controller)))
        return UNKNOWN;

    /* In a container, what is mounted may be only a branch of the tree. */
    size_t hidden = strcmp(unescape(root), "/") == 0 ? 0 : strlen(root);

    if (strncmp(group, root, hidden) != 0 || (group[hidden] != '/' && group[hidden] != '\0'))
        return UNKNOWN;
    return room_up_to_mount(hierarchy, unescape(mount), group + hidden);
}

struct memory_room
memory_room(const char *proc)
{
    uint64_t machine = figure(proc, "meminfo", "MemAvailable:", UNKNOWN >> 10) << 10;
    uint64_t least = machine;
    char group[PATH_MAX];

    for (size_t i = 0; i < sizeof hierarchies / sizeof *hierarchies; i++) {
        if (!find_own_group(proc, &hierarchies[i], group))
            continue;

        struct lines mounts = lines_open(proc, "self/mountinfo");

        for (char *line; (line = lines_next(&mounts));)
            least = min_u64(least, room_in_mount(&hierarchies[i], group, line));
    }
    return (struct memory_room){.bytes = least, .by_cgroup = least < machine};
}
