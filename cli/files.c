/* files.c - files: those in the pool's table, and the logged ones that are not. */
#include "cli/survey.h"

#include "base/descriptor.h"
#include "base/error.h"
#include "wal/catalog.h"
#include "wal/disk.h"

#include <fcntl.h>
#include <unistd.h>

struct file_listing {
    struct listing listing;
    int dir_fd;
    json_t *listed; /* a set of paths, spelled as in the catalog */
};

static void
list_row(struct listing *listing, bool is_logged, unsigned format, int64_t openers, int64_t bytes,
         const char *path)
{
    listing_flag(listing, is_logged);
    listing_flag(listing, format & (PP_SEGMENTED | PP_POSTGRES));
    listing_flag(listing, format & (PP_CHECKSUM | PP_POSTGRES));
    listing_number(listing, openers);
    listing_number(listing, bytes);
    listing_text(listing, path);
}

static int
list_from_catalog(void *arg, const struct wal_file *file)
{
    struct file_listing *self = arg;
    unsigned format = (file->segment_bytes ? PP_SEGMENTED : 0) | (file->has_checksums ? PP_CHECKSUM : 0);

    if (!json_object_get(self->listed, file->path) && faccessat(self->dir_fd, file->path, F_OK, 0) == 0)
        list_row(&self->listing, true, format, 0, INSPECT_NOBODY, file->path);
    return 0;
}

static void
list_table(struct file_listing *self, const struct survey *survey)
{
    char resolved[PATH_BYTES];
    struct file_info file;

    for (uint32_t i = 0; i < survey->pool.settings.max_files; i++) {
        if (!inspect_file(survey->inspector, i, &file))
            continue;
        list_row(&self->listing, file.is_logged, file.format, file.openers, (int64_t) file.bytes, file.path);
        if (path_resolve(self->dir_fd, file.path, !(file.format & PP_SEGMENTED), resolved) == 0)
            json_object_set_new_nocheck(self->listed, resolved, json_true());
    }
}

static int
files(const struct arguments *arguments)
{
    static const struct column columns[] = {{"logged", -6}, {"segmented", -9},  {"checksum", -8},
                                            {"openers", 7}, {"file_bytes", 14}, {"file", -1},
                                            {NULL, 0}};
    struct file_listing self = {.dir_fd = disk_open_directory(AT_FDCWD, arguments->dir),
                                .listed = json_object()};
    struct survey survey;
    int status = self.dir_fd < 0 ? self.dir_fd : survey_open(&survey, arguments->dir);
    bool runs = status == 0;

    if (runs || status == -ECONNREFUSED) {
        listing_begin(&self.listing, columns, arguments->json);
        if (runs) {
            list_table(&self, &survey);
            survey_close(&survey);
        }
        status = catalog_exists(self.dir_fd) ? catalog_list(self.dir_fd, list_from_catalog, &self) : 0;
        listing_end(&self.listing);
    }
    json_decref(self.listed);
    descriptor_close(&self.dir_fd);
    return status < 0 ? print_pool_failure() : EXIT_OK;
}

const struct command files_command = {
    .name = "files",
    .summary = "list the files that the pool knows, and which are logged",
    .details = "Lists each file that is open or cached, and each other file that is logged.\n"
               "With no pool running, it lists the logged files.",
    .example = "pinpool files -D data",
    .takes = TAKES_JSON,
    .run = files,
};
