/* table.c - lays out tables and numbers. */
#include "bench/driver/table.h"

#include <assert.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

/* Whoever closes the stream checks it for errors. */
void
print(FILE *out, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void) vfprintf(out, format, arguments);
    va_end(arguments);
}

struct cell
cell_text(const char *format, ...)
{
    struct cell cell;
    va_list arguments;

    va_start(arguments, format);
    (void) vsnprintf(cell.text, sizeof cell.text, format, arguments);
    va_end(arguments);
    return cell;
}

struct cell
cell_number(double value)
{
    return cell_text("%.*f", value >= 99.95 || value == 0 ? 0 : value >= 9.995 ? 1 : 2, value);
}

static bool
ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static struct cell
cell_time(double ns)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    int unit = 0;

    for (; unit < 3 && ns >= 999.5; unit++)
        ns /= 1000;
    return cell_text("%s %s", cell_number(ns).text, units[unit]);
}

struct cell
cell_figure(const char *name, double value)
{
    if (ends_with(name, "_ns") || strcmp(name, "ns") == 0 || strstr(name, ": ") != NULL)
        return cell_time(value);
    if (ends_with(name, "_bytes"))
        return cell_text("%sMB", cell_number(value / (1 << 20)).text);
    if (ends_with(name, "_percent"))
        return cell_text("%.2f%%", value);
    return cell_text("%.0f", value);
}

void
table_add(struct text_table *table, struct cell cell)
{
    assert(table->lines < TABLE_MAX_LINES && table->filled < TABLE_MAX_COLUMNS);
    table->cells[table->lines][table->filled++] = cell;
    table->columns = MAX(table->columns, table->filled);
}

void
table_add_list(struct text_table *table, const char *list)
{
    do {
        int length = (int) strcspn(list, "|");

        table_add(table, cell_text("%.*s", length, list));
        list += length;
    } while (*list++ != '\0');
}

void
table_end_line(struct text_table *table)
{
    table->lines++;
    table->filled = 0;
}

static void
print_rule(const int *widths, int columns, FILE *out)
{
    for (int column = 0; column < columns; column++) {
        print(out, "|");
        for (int i = 0; i < widths[column] + 2; i++)
            print(out, "-");
    }
    print(out, "|\n");
}

void
table_print(const struct text_table *table, FILE *out)
{
    int widths[TABLE_MAX_COLUMNS] = {0};

    if (table->lines < 2)
        return;
    for (int line = 0; line < table->lines; line++)
        for (int column = 0; column < table->columns; column++)
            widths[column] = MAX(widths[column], (int) strlen(table->cells[line][column].text));
    for (int line = 0; line < table->lines; line++) {
        for (int column = 0; column < table->columns; column++)
            print(out, "| %-*s ", widths[column], table->cells[line][column].text);
        print(out, "|\n");
        if (line == 0)
            print_rule(widths, table->columns, out);
    }
    print(out, "\n");
}
