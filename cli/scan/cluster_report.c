/* cluster_report.c - the result of a cluster's scan, as text or JSON. */
#include "cli/scan/cluster.h"
#include "storage/page_check.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct summary {
    size_t bad_blocks, problems;
    uint64_t bytes;
    double seconds;
    bool at_rest;
};

struct wording {
    char file[2 * PATH_MAX];
    char reason[256];
};

static void
put_into_words(const struct cluster *cluster, const struct finding *finding, struct wording *words)
{
    (void) snprintf(words->file, sizeof words->file, "%s/%s", cluster->dir, finding->path);
    if (finding->computed)
        (void) snprintf(words->reason, sizeof words->reason, "%s: stored %04X, computed %04X", finding->what,
                        finding->stored, finding->computed);
    else
        (void) snprintf(words->reason, sizeof words->reason, "%s%s%s", finding->what,
                        finding->error ? ": " : "", finding->error ? strerror(finding->error) : "");
}

static void
print_findings(const struct cluster *cluster, bool bad_blocks)
{
    struct wording words;

    for (size_t i = 0; i < cluster->findings.count; i++) {
        const struct finding *finding = &cluster->findings.sorted[i];

        if (finding->is_bad_block != bad_blocks)
            continue;
        put_into_words(cluster, finding, &words);
        printf("%-11s", bad_blocks ? "bad block" : "problem");
        print_text(words.file);
        if (finding->block != NO_BLOCK)
            printf(", block %" PRIu32, finding->block);
        printf(": %s\n", words.reason);
    }
}

static void
print_as_text(const struct cluster *cluster, const struct summary *summary)
{
    print_findings(cluster, true);
    print_findings(cluster, false);
    printf("%scluster    ", cluster->findings.count ? "\n" : "");
    print_text(cluster->dir);
    printf("\npool       private, %d backend%s\n", cluster->backends, cluster->backends == 1 ? "" : "s");
    printf("files      %" PRIu64 "\n", cluster->relation_files);
    printf("pages      %" PRIu64 " (%s)\n", cluster->total_pages, format_bytes((double) summary->bytes).text);
    printf("time       %s, %s/s\n", format_duration(summary->seconds * 1e9).text,
           format_bytes((double) summary->bytes / summary->seconds).text);
    printf("checksums  %s\n",
           cluster->control.has_checksums ? "on" : "off, so only the pages' structure was checked");
    if (!summary->at_rest)
        printf("server     " NOT_AT_REST "\n");
    printf("bad blocks %zu\nproblems   %zu\n", summary->bad_blocks, summary->problems);
}

/* NULL if memory runs out. */
static json_t *
findings_to_json(const struct cluster *cluster, bool bad_blocks)
{
    json_t *list = json_array();
    struct wording words;

    for (size_t i = 0; i < cluster->findings.count; i++) {
        const struct finding *finding = &cluster->findings.sorted[i];

        if (finding->is_bad_block != bad_blocks)
            continue;
        put_into_words(cluster, finding, &words);

        json_t *block = finding->block == NO_BLOCK ? json_null() : json_integer(finding->block);

        if (json_array_append_new(list, json_pack("{so so ss}", "file", text_to_json(words.file), "block",
                                                  block, "reason", words.reason)) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

static json_t *
summary_to_json(const struct cluster *cluster, const struct summary *summary)
{
    return json_pack("{so sb sb sb si sI sI sI sf sI so so}", "cluster", text_to_json(cluster->dir), "ok",
                     cluster->findings.count == 0, "checksums", cluster->control.has_checksums, "at_rest",
                     summary->at_rest, "backends", cluster->backends, "files",
                     (json_int_t) cluster->relation_files, "pages", (json_int_t) cluster->total_pages,
                     "bytes", (json_int_t) summary->bytes, "seconds", summary->seconds, "bytes_per_second",
                     (json_int_t) ((double) summary->bytes / summary->seconds), "bad_blocks",
                     findings_to_json(cluster, true), "problems", findings_to_json(cluster, false));
}

int
cluster_report(const struct cluster *cluster)
{
    struct summary summary = {
        .bytes = cluster->total_pages * POSTGRES_PAGE_BYTES,
        .seconds = (double) (monotonic_ns() - cluster->started_ns + 1) / 1e9,
        .at_rest = pg_control_stayed_at_rest(cluster->dir, &cluster->control),
    };
    int code = EXIT_OK;

    for (size_t i = 0; i < cluster->findings.count; i++)
        summary.bad_blocks += cluster->findings.sorted[i].is_bad_block;
    summary.problems = cluster->findings.count - summary.bad_blocks;
    if (cluster->arguments->json)
        code = print_json(summary_to_json(cluster, &summary));
    else
        print_as_text(cluster, &summary);
    return cluster->findings.count ? EXIT_FAILED : code;
}
