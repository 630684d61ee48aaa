/* judge.c - finds the moment of a story that explains a directory's files. */
#include "tests/wal/power/script.h"

#include "storage/page_check.h"
#include "wal/catalog.h"

#include <fcntl.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* What one teller's files hold, and the steps of which one must be the last that they show. */
struct evidence {
    const struct script *script;
    struct state found;
    unsigned first, last;
};

static uint64_t
print_file(int dir_fd, const char *path, unsigned flags)
{
    static alignas(64) unsigned char contents[2 * MOST_BYTES];
    size_t segment_bytes = flags & PP_SEGMENTED ? SEGMENT_BYTES : MOST_BYTES;
    size_t bytes = 0;
    size_t segments = 0;

    for (size_t segment = 0; segment < MOST_BYTES / segment_bytes; segment++) {
        char name[PATH_BYTES];
        int fd = openat(dir_fd, path_of_segment(name, path, segment), O_RDONLY | O_CLOEXEC);

        if (fd < 0)
            continue;

        size_t got = (size_t) read(fd, contents + bytes, segment_bytes + 1);

        close(fd);
        if (segments++ != segment || got > segment_bytes || (got > 0 && bytes != segment * segment_bytes))
            return PRINT_MALFORMED;
        bytes += got;
    }
    for (size_t at = 0; (flags & PP_CHECKSUM) && at < bytes; at += PAGE) {
        if (page_check(PP_CHECKSUM, contents + at, PAGE, at / PAGE))
            return PRINT_MALFORMED;
        memset(contents + at + PAGE - PAGE_CHECKSUM_BYTES, 0, PAGE_CHECKSUM_BYTES);
    }
    return segments > 0 ? print_of(contents, bytes) : PRINT_MISSING;
}

static int
note_listed(void *arg, const struct wal_file *file)
{
    struct evidence *evidence = arg;
    char path[NAME_BYTES];

    for (int teller = 0; teller < TELLERS; teller++)
        for (enum role role = 0; role < ROLES; role++)
            if (strcmp(file->path, role_path(path, teller, role)) == 0)
                evidence[teller].found.listings[role] = LISTED;
    return 0;
}

static bool
has_bytes_of(const struct evidence *evidence, unsigned step, enum role role)
{
    uint64_t print = evidence->script->steps[step].after.prints[role];

    return print == PRINT_ANY || print == evidence->found.prints[role];
}

static bool
has_listing_of(const struct evidence *evidence, unsigned step, enum role role)
{
    enum listing listing = evidence->script->steps[step].after.listings[role];

    return listing == LISTED_OR_NOT || (listing == UNLISTED) == (evidence->found.listings[role] == UNLISTED);
}

static bool
shows(const struct evidence *evidence, unsigned step)
{
    for (enum role role = 0; role < ROLES; role++)
        if (!has_bytes_of(evidence, step, role) || !has_listing_of(evidence, step, role))
            return false;
    return true;
}

/* A step takes effect somewhere between its beginning and its end. */
static bool
fits_moment(const struct evidence *evidence, uint64_t moment)
{
    const struct step *steps = evidence->script->steps;

    for (unsigned step = evidence->first; step <= evidence->last && steps[step].began <= moment; step++)
        if ((step == evidence->last || moment <= steps[step + 1].ended) && shows(evidence, step))
            return true;
    return false;
}

/* If any moment fits, then so does the beginning of some step. */
static bool
is_explained(const struct evidence evidence[TELLERS])
{
    for (const struct evidence *one = evidence; one < evidence + TELLERS; one++) {
        for (unsigned step = one->first; step <= one->last; step++) {
            int fitting = 0;

            while (fitting < TELLERS && fits_moment(&evidence[fitting], one->script->steps[step].began))
                fitting++;
            if (fitting == TELLERS)
                return true;
        }
    }
    return false;
}

static const char *
describe(const struct evidence evidence[TELLERS])
{
    static char text[3000];
    FILE *out = fmemopen(text, sizeof text - 1, "w");
    char path[NAME_BYTES];

    (void) fprintf(out, "no moment explains the files");
    for (int teller = 0; teller < TELLERS; teller++) {
        const struct evidence *one = &evidence[teller];

        for (unsigned step = one->first; step <= one->last; step++) {
            (void) fprintf(out, "\n  teller %d, after step %u (%s):", teller, step,
                           one->script->steps[step].name);
            for (enum role role = 0; role < ROLES; role++)
                if (!has_bytes_of(one, step, role) || !has_listing_of(one, step, role))
                    (void) fprintf(out, " %s is %s;", role_path(path, teller, role),
                                   has_bytes_of(one, step, role)                ? "listed wrongly"
                                   : one->found.prints[role] == PRINT_MISSING   ? "missing"
                                   : one->found.prints[role] == PRINT_MALFORMED ? "malformed"
                                                                                : "different");
        }
    }
    (void) fclose(out);
    return text;
}

const char *
story_judge(const struct story *self, int dir_fd, uint64_t earliest, uint64_t latest, uint64_t *digest)
{
    struct evidence evidence[TELLERS] = {0};
    char path[NAME_BYTES];

    *digest = 0;
    for (int teller = 0; teller < TELLERS; teller++) {
        struct evidence *one = &evidence[teller];
        const struct script *script = one->script = &self->scripts[teller];

        for (unsigned step = 0; step < script->count && script->steps[step].began <= latest; step++) {
            one->last = step;
            if (script->steps[step].is_durable && script->steps[step].ended < earliest)
                one->first = step;
        }
        for (enum role role = 0; role < ROLES; role++) {
            one->found.prints[role] = print_file(dir_fd, role_path(path, teller, role), role_flags(role));
            if (script->steps[one->last].after.listings[role] <= LISTED)
                *digest = *digest * 31 + one->found.prints[role];
        }
    }
    if (catalog_exists(dir_fd) && catalog_list(dir_fd, note_listed, evidence) < 0)
        return pp_errmsg();
    return is_explained(evidence) ? NULL : describe(evidence);
}
