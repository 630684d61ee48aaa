/* report.c - what a scan prints: the result for one file, as text or JSON. */
#include "cli/scan/scan.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

struct result {
    uint64_t figures[SCAN_FIGURES];
    double seconds;
    double bytes_per_second;
    double mean_read_bytes;
    pp_block *bad_blocks; /* sorted */
    size_t bad_count;
    const char *doubt; /* from relation_doubt() */
};

static void
add_up_shares(const struct scan *scan, struct result *result)
{
    uint64_t *figures = result->figures;
    uint64_t started_ns = UINT64_MAX;
    uint64_t ended_ns = 0;

    for (const struct scan_share *share = scan->shares; share < scan->shares + scan->backends; share++) {
        for (int i = 0; i < SCAN_FIGURES; i++)
            figures[i] += share->figures[i];
        if (share->started_ns < started_ns)
            started_ns = share->started_ns;
        if (share->ended_ns > ended_ns)
            ended_ns = share->ended_ns;
    }
    result->seconds = (double) (ended_ns - started_ns) / 1e9;
    if (ended_ns > started_ns)
        result->bytes_per_second = (double) figures[SCAN_BYTES] / result->seconds;
    if (figures[SCAN_READS] > 0)
        result->mean_read_bytes =
            (double) (figures[SCAN_BLOCKS_READ] * scan->page_bytes) / (double) figures[SCAN_READS];
}

static int
compare_blocks(const void *left, const void *right)
{
    pp_block a = *(const pp_block *) left;
    pp_block b = *(const pp_block *) right;

    return (a > b) - (a < b);
}

static int
map_bad_blocks(const struct scan *scan, struct result *result)
{
    result->bad_count = scan->bad_pages;
    if (result->bad_count == 0)
        return 0;
    result->bad_blocks = mmap(NULL, result->bad_count * sizeof(pp_block), PROT_READ | PROT_WRITE, MAP_SHARED,
                              scan->bad_blocks_fd, 0);
    if (result->bad_blocks == MAP_FAILED)
        return fail_errno("cannot read the list of bad pages");
    qsort(result->bad_blocks, result->bad_count, sizeof(pp_block), compare_blocks);
    return 0;
}

static bool
count_is_exact(const struct result *result)
{
    return result->figures[SCAN_UNDECIDED_ROWS] == 0 && result->bad_count == 0 && !result->doubt;
}

/* ---- Text ---- */

/* In the syntax of --blocks. */
static void
print_bad_pages(const struct result *result)
{
    const pp_block *blocks = result->bad_blocks;

    printf("bad pages  %zu", result->bad_count);
    for (size_t i = 0; i < result->bad_count; i++) {
        bool continues_run = i > 0 && blocks[i] == blocks[i - 1] + 1;
        bool ends_run = i + 1 == result->bad_count || blocks[i + 1] != blocks[i] + 1;

        if (!continues_run)
            printf("%s%" PRIu64, i == 0 ? ": " : ",", blocks[i]);
        else if (ends_run)
            printf("-%" PRIu64, blocks[i]);
    }
    printf("\n");
}

static void
print_checksums(const struct relation *relation, const uint64_t figures[SCAN_FIGURES])
{
    uint64_t with = figures[SCAN_PAGES_WITH_CHECKSUM];
    uint64_t without = figures[SCAN_PAGES_WITHOUT_CHECKSUM];

    if (relation->checksums == CHECKSUMS_OFF)
        printf("checksums  off: the cluster has no checksums, so only the pages' structure was checked\n");
    else if (relation->checksums == CHECKSUMS_ON && without > 0)
        printf("checksums  right on %" PRIu64 " pages, and missing from %" PRIu64 " pages\n", with, without);
    else if (with > 0 && without > 0)
        printf("checksums  missing from %" PRIu64 " pages: that is damage, unless the cluster has them off\n",
               without);
    else if (without > 0)
        printf("checksums  none: the cluster has no checksums, so only the pages' structure was checked\n");
    else if (with > 0)
        printf("checksums  right on %" PRIu64 " pages\n", with);
}

static void
print_rows(const struct result *result)
{
    uint64_t live = result->figures[SCAN_LIVE_ROWS];
    uint64_t undecided = result->figures[SCAN_UNDECIDED_ROWS];

    printf("live rows  %" PRIu64, live);
    if (undecided > 0)
        printf(" to %" PRIu64, live + undecided);
    if (result->bad_count > 0)
        printf(", and those on bad pages");
    printf("%s\n", count_is_exact(result) ? " (exact)" : "");
    printf("dead rows  %" PRIu64 "\n", result->figures[SCAN_DEAD_ROWS]);
    if (undecided > 0)
        printf("undecided  %" PRIu64
               ": hint bits do not settle them; VACUUM and CHECKPOINT, then scan again\n",
               undecided);
    if (result->figures[SCAN_INDEX_PAGES] > 0)
        printf("index      %" PRIu64 " pages, which hold no rows\n", result->figures[SCAN_INDEX_PAGES]);
}

static void
print_as_text(const struct scan *scan, const struct result *result)
{
    const uint64_t *figures = result->figures;

    printf("file       ");
    print_text(scan->arguments->operands[0]);
    printf("\npool       ");
    print_text(scan->target.is_private ? "private" : scan->target.dir);
    printf(", %d backend%s\n", scan->backends, scan->backends == 1 ? "" : "s");
    printf("pages      %" PRIu64 " (%s)\n", figures[SCAN_PAGES],
           format_bytes((double) figures[SCAN_BYTES]).text);
    printf("time       %s, %s/s\n", format_duration(result->seconds * 1e9).text,
           format_bytes(result->bytes_per_second).text);
    printf("hits       %" PRIu64 "\n", figures[SCAN_HITS]);
    printf("reads      %" PRIu64, figures[SCAN_READS]);
    if (figures[SCAN_READS] > 0)
        printf(", mean size %s", format_bytes(result->mean_read_bytes).text);
    printf("\n");
    if (scan->format & (PP_POSTGRES | PP_CHECKSUM) || result->bad_count > 0)
        print_bad_pages(result);
    if (scan->format & PP_POSTGRES) {
        print_checksums(&scan->relation, figures);
        print_rows(result);
        if (result->doubt)
            printf("server     %s\n", result->doubt);
    }
}

/* ---- JSON ---- */

/* jansson's setters fail on NULL, so running out of memory anywhere shows in their results. */
static int
set_number(json_t *object, const char *key, uint64_t value)
{
    return json_object_set_new(object, key, json_integer((json_int_t) value));
}

static int
set_postgres_members(json_t *object, const struct result *result)
{
    const uint64_t *figures = result->figures;

    return set_number(object, "pages_without_checksum", figures[SCAN_PAGES_WITHOUT_CHECKSUM]) ||
           set_number(object, "index_pages", figures[SCAN_INDEX_PAGES]) ||
           set_number(object, "live_rows", figures[SCAN_LIVE_ROWS]) ||
           set_number(object, "dead_rows", figures[SCAN_DEAD_ROWS]) ||
           set_number(object, "undecided_rows", figures[SCAN_UNDECIDED_ROWS]) ||
           json_object_set_new(object, "at_rest", json_boolean(!result->doubt)) ||
           json_object_set_new(object, "exact", json_boolean(count_is_exact(result)));
}

static int
set_bad_pages(json_t *object, const struct result *result)
{
    json_t *blocks = json_array();
    int failed = json_object_set_new(object, "bad_pages", blocks);

    for (size_t i = 0; i < result->bad_count && !failed; i++)
        failed = json_array_append_new(blocks, json_integer((json_int_t) result->bad_blocks[i]));
    return failed;
}

static json_t *
result_to_json(const struct scan *scan, const struct result *result)
{
    const struct scan_target *target = &scan->target;
    const uint64_t *figures = result->figures;
    json_t *object = json_object();

    if (json_object_set_new(object, "file", text_to_json(scan->arguments->operands[0])) ||
        json_object_set_new(object, "pool", target->is_private ? json_null() : text_to_json(target->dir)) ||
        set_number(object, "backends", (uint64_t) scan->backends) ||
        set_number(object, "pages", figures[SCAN_PAGES]) ||
        set_number(object, "bytes", figures[SCAN_BYTES]) ||
        json_object_set_new(object, "seconds", json_real(result->seconds)) ||
        set_number(object, "bytes_per_second", (uint64_t) result->bytes_per_second) ||
        set_number(object, "hits", figures[SCAN_HITS]) || set_number(object, "reads", figures[SCAN_READS]) ||
        set_number(object, "mean_read_bytes", (uint64_t) result->mean_read_bytes) ||
        set_bad_pages(object, result) ||
        (scan->format & PP_POSTGRES && set_postgres_members(object, result))) {
        json_decref(object);
        return NULL;
    }
    return object;
}

int
scan_report(const struct scan *scan)
{
    struct result result = {.doubt = relation_doubt(&scan->relation)};
    int code = EXIT_OK;

    add_up_shares(scan, &result);
    if (map_bad_blocks(scan, &result) < 0)
        return print_pool_failure();

    if (scan->arguments->json)
        code = print_json(result_to_json(scan, &result));
    else
        print_as_text(scan, &result);

    if (result.bad_count == 0)
        return code;
    (void) munmap(result.bad_blocks, result.bad_count * sizeof(pp_block));
    return EXIT_FAILED;
}
