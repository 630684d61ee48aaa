/* table.h - Markdown tables whose columns line up in a terminal too, and the numbers in them. */
#ifndef BENCH_DRIVER_TABLE_H
#define BENCH_DRIVER_TABLE_H

#include <stdio.h>

struct cell {
    char text[128];
};

struct cell cell_text(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Three digits, or more if they come before the point. */
struct cell cell_number(double value);
/* In the unit that the name ends in: "ns", "bytes" or "percent". A probe's figure is a time, any other a
 * count. */
struct cell cell_figure(const char *name, double value);

enum {
    TABLE_MAX_COLUMNS = 10,
    TABLE_MAX_LINES = 96
};

/* Starts zeroed. The first line is the heading. */
struct text_table {
    int lines;
    int columns;
    int filled; /* cells of the line in progress */
    struct cell cells[TABLE_MAX_LINES][TABLE_MAX_COLUMNS];
};

/* Both add to the line in progress: one cell, or cells that are separated by '|'. */
void table_add(struct text_table *table, struct cell cell);
void table_add_list(struct text_table *table, const char *list);
void table_end_line(struct text_table *table);
/* Ends with an empty line. Prints nothing if there is only the heading. */
void table_print(const struct text_table *table, FILE *out);

void print(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
