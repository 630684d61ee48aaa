/*
 * counter.c - a program written against the first release. It runs with either release's library.
 *
 *     counter add FORMAT    adds 1 to page after page until the pool stops, and prints how many commits it
 * made counter sum FORMAT    prints the sum of all the pages
 */
#include <errno.h>
#include <inttypes.h>
#include <pinpool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PAGES = 200
};

static int
add_one(pp_backend *backend, pp_file *file, pp_block block)
{
    pp_page page;
    void *bytes;
    int status = pp_pin(file, block, PP_EXCLUSIVE, &page);

    if (status == 0 && (status = pp_edit(&page, 0, sizeof(uint64_t), &bytes)) == 0) {
        ++*(uint64_t *) bytes;
        status = pp_commit(backend);
    }
    pp_release(&page);
    return status;
}

static int
add(pp_backend *backend, pp_file *file, uint64_t *count)
{
    pp_block first;
    int status = pp_extend(file, PAGES, &first);

    while (status == 0 && (status = add_one(backend, file, first + *count % PAGES)) == 0)
        if (++*count == 2 * (uint64_t) PAGES)
            (void) fputs("busy\n", stderr);
    return status == -ESHUTDOWN ? 0 : status;
}

static int
sum(pp_file *file, uint64_t *total)
{
    pp_page page;
    int status = 0;

    for (pp_block block = 0; block < PAGES && (status = pp_pin(file, block, PP_SHARED, &page)) == 0;
         block++) {
        *total += *(const uint64_t *) page.data;
        pp_release(&page);
    }
    return status;
}

int
main(int argc, char **argv)
{
    pp_backend *backend;
    pp_file *file;
    uint64_t result = 0;

    if (argc != 3)
        return EXIT_FAILURE;

    unsigned format = strcmp(argv[2], "checksummed") == 0 ? PP_CHECKSUM
                      : strcmp(argv[2], "segmented") == 0 ? PP_SEGMENTED
                                                          : 0;
    int status = pp_attach(NULL, &backend);

    if (status == 0 && (status = pp_open(backend, argv[2], PP_CREATE | format, &file)) == 0)
        status = strcmp(argv[1], "add") == 0 ? add(backend, file, &result) : sum(file, &result);
    if (status < 0) {
        (void) fprintf(stderr, "%s: %s\n", strerror(-status), pp_errmsg());
        return EXIT_FAILURE;
    }
    printf("%" PRIu64 "\n", result);
    return EXIT_SUCCESS;
}
