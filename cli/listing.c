/* listing.c - tables and their JSON form. Nothing is buffered: a pool may have a billion rows. */
#include "cli/cli.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

static bool
is_last(const struct column *column)
{
    return column[1].key == NULL;
}

/* No padding trails a line. */
static int
cell_width(const struct column *column)
{
    return is_last(column) && column->width < 0 ? 0 : column->width;
}

static void
cell_begin(const struct listing *listing)
{
    bool first = listing->next == listing->columns;

    if (!listing->json)
        printf("%s", first ? "" : "  ");
    else if (first)
        printf("%s\n  {\"%s\": ", listing->rows ? "," : "", listing->next->key);
    else
        printf(", \"%s\": ", listing->next->key);
}

static void
cell_end(struct listing *listing)
{
    if (!is_last(listing->next++))
        return;
    putchar(listing->json ? '}' : '\n');
    listing->next = listing->columns;
    listing->rows++;
}

/* A cell of our own words. */
static void
cell(struct listing *listing, const char *in_table, const char *in_json)
{
    cell_begin(listing);
    if (listing->json)
        printf("%s", in_json);
    else
        printf("%*s", cell_width(listing->next), in_table);
    cell_end(listing);
}

void
listing_begin(struct listing *listing, const struct column *columns, bool json)
{
    *listing = (struct listing){.columns = columns, .next = columns, .json = json};
    if (json) {
        putchar('[');
        return;
    }
    for (const struct column *column = columns; column->key; column++) {
        char heading[32] = "";

        for (size_t i = 0; column->key[i] && i < sizeof heading - 1; i++)
            heading[i] = (char) toupper((unsigned char) column->key[i]);
        cell(listing, heading, "");
    }
}

void
listing_text(struct listing *listing, const char *text)
{
    if (!text) {
        cell(listing, "-", "null");
        return;
    }
    cell_begin(listing);
    if (listing->json) {
        json_t *string = text_to_json(text);

        print_json_value(string ? string : json_null());
        json_decref(string);
    } else if (is_last(listing->next)) {
        print_text(text);
    } else {
        printf("%*s", listing->next->width, text);
    }
    cell_end(listing);
}

void
listing_number(struct listing *listing, int64_t number)
{
    char text[24];

    (void) snprintf(text, sizeof text, "%" PRId64, number);
    cell(listing, number < 0 ? "-" : text, number < 0 ? "null" : text);
}

void
listing_flag(struct listing *listing, bool flag)
{
    cell(listing, flag ? "yes" : "no", flag ? "true" : "false");
}

void
listing_numbers(struct listing *listing, const int64_t *numbers, size_t count)
{
    int printed = 0;

    if (count == 0) {
        cell(listing, "-", "[]");
        return;
    }
    cell_begin(listing);
    if (listing->json)
        putchar('[');
    for (size_t i = 0; i < count; i++)
        printed += printf("%s%" PRId64, i ? "," : "", numbers[i]);
    if (listing->json)
        putchar(']');
    else if (printed < -cell_width(listing->next))
        printf("%*s", -cell_width(listing->next) - printed, "");
    cell_end(listing);
}

void
listing_end(struct listing *listing)
{
    if (listing->json)
        puts(listing->rows ? "\n]" : "]");
}
