/* report.c - the tables. */
#include "bench/driver/report.h"

#include "bench/driver/results.h"
#include "bench/driver/table.h"
#include "bench/trial/probe.h"

#include <string.h>

/* What a section is made from. */
struct sheet {
    const json_t *results;
    FILE *out;
    struct text_table table;
};

static void
add_heading(struct sheet *sheet, const char *list)
{
    table_add_list(&sheet->table, list);
    table_end_line(&sheet->table);
}

static void
add_row_name(struct sheet *sheet, const struct row *row)
{
    table_add(&sheet->table, cell_text("`%s`", row->name));
}

/* "missing", "failed", or "" for those that were not asked to run. */
static const char *
absence(const json_t *entry)
{
    if (json_object_get(entry, "failed") != NULL)
        return "failed";
    return json_object_get(entry, "missing") != NULL ? "missing" : "";
}

static void
add_median(struct sheet *sheet, const json_t *result, unsigned among, const char *figure)
{
    const char *word = "";
    double median;

    if (result_best(result, among, figure, &median) >= 0) {
        table_add(&sheet->table, cell_figure(figure, median));
        return;
    }
    for (int i = 0; i < CONTESTANT_COUNT && *word == '\0'; i++)
        if ((among & 1U << i) != 0)
            word = absence(result_entry(result, i));
    table_add(&sheet->table, cell_text("%s", word));
}

/* Adds four cells: our time, theirs, who they are, and the ratio. False if there is no ratio. */
static bool
add_ratio(struct sheet *sheet, const json_t *result, const struct goal *goal, struct ratio *ratio)
{
    bool is_known = result_ratio(result, goal, ratio);

    add_median(sheet, result, PINPOOL, ratio->figure);
    add_median(sheet, result, goal->against, ratio->figure);
    if (!is_known) {
        table_add_list(&sheet->table, "|");
        return false;
    }
    table_add(&sheet->table, cell_text("%s", contestants[ratio->against].title));
    table_add(&sheet->table, cell_text("**%sx** (%s-%s)", cell_number(ratio->median).text,
                                       cell_number(ratio->least).text, cell_number(ratio->greatest).text));
    return true;
}

#define GOAL_HEADING "row|work|pinpool|theirs|who|our speed over theirs"

static void
add_goal(struct sheet *sheet, const struct row *row, const struct goal *goal)
{
    struct ratio ratio;

    add_row_name(sheet, row);
    table_add(&sheet->table, goal->figure == NULL ? cell_text("%s", row->title)
                                                  : cell_text("%s, %s", row->title, goal->figure));

    bool is_known = add_ratio(sheet, results_row(sheet->results, row), goal, &ratio);

    if (goal->target > 0)
        table_add(&sheet->table, cell_text("%.*gx%s", goal->target < 1 ? 2 : 3, goal->target,
                                           is_known && ratio.median < goal->target ? ", not met" : ""));
    table_end_line(&sheet->table);
}

static void
add_goals(struct sheet *sheet, bool of_remote_rows)
{
    add_heading(sheet, GOAL_HEADING "|target");
    for (const struct row *row = rows; row < rows + row_count; row++)
        for (const struct goal *goal = row->goals; goal < row->goals + MAX_GOALS; goal++)
            if (goal->against != 0 && goal->against != PINPOOL_PINNING &&
                row->job.is_remote == of_remote_rows && results_row(sheet->results, row) != NULL)
                add_goal(sheet, row, goal);
}

static void
write_ratios(struct sheet *sheet)
{
    add_goals(sheet, false);
}

static void
write_remote(struct sheet *sheet)
{
    add_goals(sheet, true);
}

static void
write_headlines(struct sheet *sheet)
{
    add_heading(sheet, "work|pinpool|theirs|who|our speed over theirs");
    for (const struct row *row = rows; row < rows + row_count; row++) {
        const json_t *result = results_row(sheet->results, row);

        if (result == NULL || !row->is_headline)
            continue;
        table_add(&sheet->table, cell_text("%s", row->title));
        add_ratio(sheet, result, row->goals, &(struct ratio){0});
        table_end_line(&sheet->table);
    }
}

static void
write_contestants(struct sheet *sheet)
{
    static const unsigned columns[] = {
        PINPOOL, POSTGRES_SYNC, POSTGRES_WORKER, POSTGRES_URING, BDB, PREAD, MMAP, FIO};

    add_heading(sheet, "row|pinpool|PostgreSQL sync|worker|io_uring|Berkeley DB|pread|mmap|fio");
    for (const struct row *row = rows; row < rows + row_count; row++) {
        const json_t *result = results_row(sheet->results, row);

        if (result == NULL || (row->others & PEERS) == 0 || row->job.work == WORK_PROBE ||
            row->job.is_remote || row->job.work == WORK_SQL || row->job.work == WORK_WARM ||
            work_is_logged(row->job.work) || work_is_calls(row->job.work))
            continue;
        add_row_name(sheet, row);
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            add_median(sheet, result, columns[i], "ns");
        table_end_line(&sheet->table);
    }
}

static void
write_transfers(struct sheet *sheet)
{
    static const unsigned columns[] = {PINPOOL, BDB, LMDB, SQLITE, DISK_BUFFERED, DISK_DIRECT};

    add_heading(sheet, "transfers a second|pinpool|Berkeley DB|LMDB|SQLite WAL|the disk|direct");
    for (const struct row *row = rows; row < rows + row_count; row++) {
        const json_t *result = results_row(sheet->results, row);

        if (result == NULL || row->job.work != WORK_TRANSFER || row->job.is_remote)
            continue;
        add_row_name(sheet, row);
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            add_median(sheet, result, columns[i], "per_second");
        table_end_line(&sheet->table);
    }
}

static void
write_beside(struct sheet *sheet)
{
    static const unsigned lines[] = {PINPOOL, SYSTEM_CALLS};
    static const char *const figures[] = {"median_ns", "ns", "worst_ns", "write_ns"};
    const json_t *result = json_object_get(json_object_get(sheet->results, "rows"), "miss-writer");

    add_heading(sheet, "`miss-writer`|a read, median|99.9th percentile|worst|a write, mean");
    for (size_t line = 0; result != NULL && line < COUNT_OF(lines); line++) {
        table_add(&sheet->table, cell_text("%s", contestants[__builtin_ctz(lines[line])].title));
        for (size_t i = 0; i < COUNT_OF(figures); i++)
            add_median(sheet, result, lines[line], figures[i]);
        table_end_line(&sheet->table);
    }
}

/* Compares every time that both versions have. */
static void
write_base(struct sheet *sheet)
{
    add_heading(sheet, "row|figure|this version|the other|who|our speed over its");
    for (const struct row *row = rows; row < rows + row_count; row++) {
        const json_t *result = results_row(sheet->results, row);
        json_t *figures = json_object_get(result_entry(result, __builtin_ctz(PINPOOL_BASE)), "figures");

        for (void *at = json_object_iter(figures); at != NULL; at = json_object_iter_next(figures, at)) {
            struct goal goal = {.against = PINPOOL_BASE, .figure = json_object_iter_key(at)};

            if (strcmp(goal.figure, "ns") != 0 && strstr(goal.figure, "_ns") == NULL)
                continue;
            add_row_name(sheet, row);
            table_add(&sheet->table, cell_text("%s", goal.figure));
            add_ratio(sheet, result, &goal, &(struct ratio){0});
            table_end_line(&sheet->table);
        }
    }
}

/* A line of pinpool's own figures for the row of that name, or for each row of that group. */
static void
add_rows(struct sheet *sheet, const char *name, const char *const figures[])
{
    for (const struct row *row = rows; row < rows + row_count; row++) {
        const json_t *result = results_row(sheet->results, row);

        if (result == NULL || (strcmp(row->group, name) != 0 && strcmp(row->name, name) != 0))
            continue;
        add_row_name(sheet, row);
        table_add(&sheet->table, cell_text("%s", row->title));
        for (const char *const *figure = figures; *figure != NULL; figure++)
            add_median(sheet, result, PINPOOL, *figure);
        table_end_line(&sheet->table);
    }
}

static void
write_scaling(struct sheet *sheet)
{
    add_heading(sheet, "row|pool|start|attach|reclaim|checkpoint");
    add_rows(sheet, "scaling",
             (const char *[]){"start_ns", "attach_ns", "reclaim_ns", "checkpoint_ns", NULL});
}

static void
write_memory(struct sheet *sheet)
{
    add_heading(sheet, "row|pool|shared memory|overhead|of the pool");
    add_rows(sheet, "memory", (const char *[]){"segment_bytes", "overhead_bytes", "overhead_percent", NULL});
}

static void
write_recovery(struct sheet *sheet)
{
    add_heading(sheet, "row|pool|after it is gone, median|worst of 21|after the signal, median");
    add_rows(sheet, "recovery",
             (const char *[]){"after_gone_ns", "worst_after_gone_ns", "after_signal_ns", NULL});
}

static void
write_forwarding(struct sheet *sheet)
{
    static const char *const figures[] = {"ns",
                                          "reads",
                                          "splits_leading_cached",
                                          "splits_later_cached",
                                          "splits_in_progress",
                                          "splits_segment",
                                          "pins_forwarded",
                                          NULL};

    add_heading(sheet,
                "row|scan|time|reads|splits: leading cached|later cached|in progress|segment|pins forwarded");
    add_rows(sheet, "forwarding", figures);
    add_rows(sheet, "count", figures);
}

static void
add_probe_line(struct sheet *sheet, const json_t *result, const char *operation, unsigned who)
{
    char figure[NAME_BYTES];
    double median;

    if (result_best(result, who, FORMAT(figure, "%s: %s", operation, probe_statistic_names[0]), &median) < 0)
        return;
    table_add(&sheet->table, cell_text("%s", operation));
    table_add_list(&sheet->table, who == PINPOOL ? "pinpool" : "PostgreSQL");
    for (int i = 0; i < PROBE_STATISTICS; i++) {
        result_best(result, who, FORMAT(figure, "%s: %s", operation, probe_statistic_names[i]), &median);
        table_add(&sheet->table, cell_text("%.1f", median));
    }
    table_end_line(&sheet->table);
}

static void
write_probe(struct sheet *sheet)
{
    const json_t *result = json_object_get(json_object_get(sheet->results, "rows"), "probe");

    table_add_list(&sheet->table, "operation, ns|table");
    for (int i = 0; i < PROBE_STATISTICS; i++)
        table_add_list(&sheet->table, probe_statistic_names[i]);
    table_end_line(&sheet->table);
    for (int i = 0; i < PROBE_OPERATIONS; i++) {
        add_probe_line(sheet, result, probe_operation_names[i], PINPOOL);
        add_probe_line(sheet, result, probe_operation_names[i], POSTGRES);
    }
}

static void
write_slots(struct sheet *sheet)
{
    add_heading(sheet, GOAL_HEADING);
    for (const struct row *row = rows; row < rows + row_count; row++)
        if (row->others == PINPOOL_PINNING && results_row(sheet->results, row) != NULL)
            add_goal(sheet, row, row->goals);
}

/* `notes` maps a sentence to the rows that it holds for. */
static void
add_note(json_t *notes, const struct row *row, json_t *sentence)
{
    const char *key = json_string_value(sentence);

    if (json_object_get(notes, key) == NULL)
        json_object_set_new(notes, key, json_object());
    json_object_set_new(json_object_get(notes, key), row->name, json_true());
    json_decref(sentence);
}

static const char *
text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text != NULL ? text : "";
}

static void
print_notes(FILE *out, json_t *notes, bool names_rows)
{
    for (void *note = json_object_iter(notes); note != NULL; note = json_object_iter_next(notes, note)) {
        json_t *names = json_object_iter_value(note);
        const char *separator = ": ";

        print(out, "- %s", json_object_iter_key(note));
        for (void *at = json_object_iter(names); names_rows && at != NULL;
             at = json_object_iter_next(names, at)) {
            print(out, "%s`%s`", separator, json_object_iter_key(at));
            separator = ", ";
        }
        print(out, ".\n");
    }
    json_decref(notes);
}

static void
write_setup(struct sheet *sheet)
{
    json_t *versions = json_object();
    json_t *absences = json_object();

    for (const struct row *row = rows; row < rows + row_count; row++) {
        const json_t *result = results_row(sheet->results, row);

        if (result != NULL)
            add_note(versions, row,
                     json_sprintf("pinpool at `%s`, measured on %s", text_of(result, "commit"),
                                  text_of(result, "date")));
        for (int i = 0; i < CONTESTANT_COUNT; i++) {
            const json_t *entry = result_entry(result, i);
            const char *word = absence(entry);

            if (*word != '\0')
                add_note(absences, row,
                         json_sprintf("%s, %s (%s)", contestants[i].title, word, text_of(entry, word)));
            else if (*text_of(entry, "version") != '\0')
                add_note(versions, row, json_string(text_of(entry, "version")));
        }
    }
    print(sheet->out, "- %s.\n", text_of(sheet->results, "machine"));
    print_notes(sheet->out, versions, false);
    print_notes(sheet->out, absences, true);
    print(sheet->out, "\n");
}

static const struct {
    const char *name;
    void (*write)(struct sheet *sheet);
} sections[] = {
    {"ratios", write_ratios}, {"contestants", write_contestants},
    {"beside", write_beside}, {"transfers", write_transfers},
    {"remote", write_remote}, {"scaling", write_scaling},
    {"memory", write_memory}, {"recovery", write_recovery},
    {"probe", write_probe},   {"forwarding", write_forwarding},
    {"slots", write_slots},   {"base", write_base},
    {"setup", write_setup},   {"headlines", write_headlines},
};

bool
report_section(const json_t *results, const char *name, FILE *out)
{
    struct sheet sheet = {.results = results, .out = out};

    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        if (strcmp(sections[i].name, name) == 0) {
            sections[i].write(&sheet);
            table_print(&sheet.table, out);
            return true;
        }
    }
    return false;
}

void
report_all(const json_t *results, FILE *out)
{
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        if (sections[i].write != write_headlines)
            report_section(results, sections[i].name, out);
}
