/* trace.c - reads a trace, however its editor or shell has saved it. */
#include "cli/replay/trace.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LINE_BYTES = 256,
    QUOTED_BYTES = 40
};

struct source {
    FILE *file;
    const char *name;
    uint64_t number; /* of the line */
    size_t length;   /* LINE_BYTES if it is too long */
    char line[LINE_BYTES + 1];
};

/* A line ends in LF, CR or both. False at the end of the file. */
static bool
read_line(struct source *source)
{
    int byte = EOF;

    source->length = 0;
    while (source->length < LINE_BYTES && (byte = getc_unlocked(source->file)) != EOF && byte != '\n' &&
           byte != '\r')
        source->line[source->length++] = (char) byte;
    if (byte == '\r' && (byte = getc_unlocked(source->file)) != '\n')
        (void) ungetc(byte, source->file);
    source->line[source->length] = '\0';
    source->number++;
    return byte != EOF || source->length > 0;
}

static bool
starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool
refuse_line(const struct source *source, const char *text)
{
    static const struct {
        const char *magic, *cure;
    } formats[] = {
        {"\xff\xfe", "it is UTF-16: save it as UTF-8"},
        {"\xfe\xff", "it is UTF-16: save it as UTF-8"},
        {"\x1f\x8b", "it is compressed: pipe it through \"gzip -dc\", and give - as FILE"},
        {"\3757zXZ", "it is compressed: pipe it through \"xz -dc\", and give - as FILE"},
        {"\x28\xb5\x2f\xfd", "it is compressed: pipe it through \"zstd -dc\", and give - as FILE"},
    };

    for (size_t i = 0; source->number == 1 && i < sizeof formats / sizeof *formats; i++) {
        if (starts_with(source->line, formats[i].magic)) {
            print_note("%s: %s", source->name, formats[i].cure);
            return false;
        }
    }
    if (strlen(source->line) < source->length)
        print_note("%s, line %" PRIu64 ": it has a NUL byte, so this is not plain text", source->name,
                   source->number);
    else
        print_note(
            "%s, line %" PRIu64 ": expected one block number, in decimal and below 2^64, not \"%.*s%s\"",
            source->name, source->number, QUOTED_BYTES, text, strlen(text) > QUOTED_BYTES ? "..." : "");
    return false;
}

static bool
refuse_for_memory(const struct source *source)
{
    print_note("%s: there is not enough memory for so long a trace", source->name);
    return false;
}

static bool
append(struct trace *trace, pp_block block)
{
    /* It doubles at each power of two. */
    if ((trace->references & (trace->references - 1)) == 0) {
        pp_block *larger = reallocarray(trace->blocks, 2 * trace->references + 1, sizeof *larger);

        if (!larger)
            return false;
        trace->blocks = larger;
    }
    trace->blocks[trace->references++] = block;
    return true;
}

static bool
add_line(struct trace *trace, struct source *source)
{
    /* Files that were joined have a byte order mark where each began. */
    char *text = source->line + (starts_with(source->line, "\xef\xbb\xbf") ? 3 : 0);
    char *end = text += strspn(text, " \t");
    pp_block block = 0;

    errno = 0;
    if (isdigit((unsigned char) *text))
        block = strtoull(text, &end, 10);
    if (errno != 0 || source->length == LINE_BYTES ||
        end + strspn(end, " \t") != source->line + source->length)
        return refuse_line(source, text);
    return end == text || append(trace, block) || refuse_for_memory(source);
}

static int
compare_blocks(const void *left, const void *right)
{
    pp_block a = *(const pp_block *) left;
    pp_block b = *(const pp_block *) right;

    return (a > b) - (a < b);
}

/* Each gap between the blocks in use shrinks to one block. */
static bool
renumber(struct trace *trace)
{
    struct renaming {
        pp_block from, to;
    } *table = calloc(trace->references, sizeof *table);

    if (!table)
        return false;
    for (size_t i = 0; i < trace->references; i++)
        table[i].from = trace->blocks[i];
    qsort(table, trace->references, sizeof *table, compare_blocks);
    trace->distinct = 1;
    for (size_t i = 1; i < trace->references; i++) {
        struct renaming last = table[trace->distinct - 1];

        if (table[i].from != last.from)
            table[trace->distinct++] =
                (struct renaming){table[i].from, last.to + (table[i].from == last.from + 1 ? 1 : 2)};
    }
    trace->file_blocks = table[trace->distinct - 1].to + 1;
    for (size_t i = 0; i < trace->references; i++) {
        const struct renaming *found =
            bsearch(&trace->blocks[i], table, trace->distinct, sizeof *table, compare_blocks);

        trace->blocks[i] = found->to;
    }
    free(table);
    return true;
}

static bool
read_all(struct trace *trace, struct source *source)
{
    while (read_line(source))
        if (!add_line(trace, source))
            return false;
    if (ferror(source->file))
        print_note("cannot read %s: %s", source->name, strerror(errno));
    else if (trace->references == 0)
        print_note("%s has no block numbers", source->name);
    else
        return renumber(trace) || refuse_for_memory(source);
    return false;
}

bool
trace_load(struct trace *trace, const char *path)
{
    bool piped = strcmp(path, "-") == 0;
    struct source source = {.file = piped ? stdin : fopen(path, "re"), .name = piped ? "stdin" : path};

    *trace = (struct trace){0};
    if (!source.file) {
        print_note("cannot open %s: %s", path, strerror(errno));
        return false;
    }

    bool loaded = read_all(trace, &source);

    if (!piped)
        (void) fclose(source.file);
    return loaded;
}
