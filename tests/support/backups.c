/* backups.c - see backups.h. */
#include "tests/support/backups.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void
source_start(const char *setting)
{
    char dir[PATH_MAX];

    (void) snprintf(dir, sizeof dir, "%s/data", test_dir());
    setenv("PINPOOL_DIR", dir, 1);
    pinpool_ok("start", "-c", "page_size=4kB", "-c", "shared_buffers=256", "-c", "segment_size=16kB", "-c",
               "max_backends=8", "-c", "huge_pages=off", "-c", "io_workers=2", "-c",
               setting ? setting : "io_method=worker");
    assert_ok(chdir(dir));
    assert_ok(pp_attach(NULL, &backend));
}

void
source_stop(void)
{
    if (backend && pinpool("status").code == 0)
        pinpool_ok("stop", "-m", "immediate");
    pp_detach(backend);
    backend = NULL;
}

pp_file *
make_logged(const char *path, unsigned flags, size_t length, char letter)
{
    pp_file *file = must_open(backend, path, PP_CREATE | PP_LOGGED | flags);

    if (length > 0)
        must_write(file, 0, length, letter);
    return file;
}
