/*
 * settings.c - the table of settings. Values are gathered as text and converted only at the end, because
 * a size in pages depends on page_size, which may come later.
 */
#include "shmem/settings.h"

#include "base/conf.h"
#include "base/error.h"
#include "base/group.h"
#include "base/quantity.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum kind {
    KIND_CHOICE,
    KIND_COUNT,
    KIND_GROUP,
    KIND_TIME,        /* milliseconds, rounded up: a short timeout must not become "none" */
    KIND_PAGE_SIZE,   /* bytes, a power of two */
    KIND_PAGES,       /* rounded down */
    KIND_EXACT_PAGES, /* decides where blocks lie on disk, so it is never rounded */
    KIND_TEXT,
};

struct setting {
    const char *name;
    size_t offset;
    enum kind kind;
    const char *initial;
    uint32_t min, max;             /* of the stored number */
    uint32_t min_bytes, max_bytes; /* in their place, where the limit in pages depends on page_size */
    bool has_auto;                 /* a number that may also be "auto", which is stored as 0 */
    bool per_backend;              /* pp_set may change it */
    bool reloads;                  /* it can change while the pool runs, and is read with member_setting() */
    const char *const *choices;    /* NULL-ended, in the order of their enum */
};

static const char *const booleans[] = {"off", "on", NULL};
static const char *const io_methods[] = {"auto", "sync", "worker", "io_uring", NULL};
static const char *const huge_page_modes[] = {"off", "on", "try", NULL};
static const char *const memory_types[] = {"auto", "posix", "memfd", NULL};

#define FIELD(field) #field, offsetof(struct settings, field)

/* page_size is first, so that it is known when the sizes are converted. */
static const struct setting table[] = {
    {FIELD(page_size), KIND_PAGE_SIZE, "8kB", .min = MIN_PAGE_BYTES, .max = MAX_PAGE_BYTES},
    {FIELD(shared_buffers), KIND_PAGES, "128MB", .min = MIN_SHARED_BUFFERS, .max = MAX_SHARED_BUFFERS,
     .reloads = true},
    {FIELD(max_shared_buffers), KIND_PAGES, "auto", .min = MIN_SHARED_BUFFERS, .max = MAX_SHARED_BUFFERS,
     .has_auto = true},
    {FIELD(max_backends), KIND_COUNT, "128", .min = 1, .max = MAX_BACKENDS},
    {FIELD(max_files), KIND_COUNT, "1024", .min = 1, .max = 65536},
    {FIELD(io_method), KIND_CHOICE, "auto", .choices = io_methods},
    {FIELD(io_workers), KIND_COUNT, "3", .min = 1, .max = MAX_IO_WORKERS, .reloads = true},
    {FIELD(io_direct), KIND_CHOICE, "off", .choices = booleans},
    {FIELD(io_combine_limit), KIND_PAGES, "128kB", .min = 1, .max_bytes = MAX_COMBINE_BYTES,
     .per_backend = true, .reloads = true},
    {FIELD(effective_io_concurrency), KIND_COUNT, "32", .min = 0, .max = 1000, .per_backend = true,
     .reloads = true},
    {FIELD(io_max_concurrency), KIND_COUNT, "64", .min = 1, .max = MAX_IO_CONCURRENCY, .reloads = true},
    {FIELD(segment_size), KIND_EXACT_PAGES, "1GB", .min = 1, .max = 1U << 31},
    {FIELD(edit_log_size), KIND_PAGES, "16", .min = 1, .max_bytes = 256U << 20},
    {FIELD(checkpoint_timeout), KIND_TIME, "5min", .min = 10, .max = 24 * 60 * 60 * 1000, .reloads = true},
    {FIELD(lock_timeout), KIND_TIME, "0", .min = 0, .max = INT32_MAX, .per_backend = true, .reloads = true},
    {FIELD(idle_timeout), KIND_TIME, "0", .min = 0, .max = INT32_MAX, .reloads = true},
    {FIELD(wal_delay), KIND_TIME, "200ms", .min = 1, .max = 60 * 1000, .reloads = true},
    {FIELD(max_wal_size), KIND_PAGES, "1GB", .min_bytes = 1 << 20, .max = 1U << 28, .reloads = true},
    {FIELD(wal_buffer_size), KIND_PAGES, "512kB", .min = 1, .max_bytes = 64 << 20},
    {FIELD(warm_restart), KIND_CHOICE, "off", .choices = booleans, .reloads = true},
    {FIELD(huge_pages), KIND_CHOICE, "try", .choices = huge_page_modes},
    {FIELD(shared_memory_type), KIND_CHOICE, "auto", .choices = memory_types},
    {FIELD(remote), KIND_TEXT, .initial = ""},
    {FIELD(remote_endpoint), KIND_TEXT, .initial = ""},
    {FIELD(remote_region), KIND_TEXT, .initial = ""},
    {FIELD(remote_interval), KIND_TIME, "1s", .min = 10, .max = 60 * 60 * 1000, .reloads = true},
    {FIELD(remote_retention), KIND_TIME, "1d", .min = 0, .max = 45U * 24 * 60 * 60 * 1000, .reloads = true},
    {FIELD(follow), KIND_CHOICE, "off", .choices = booleans},
    {FIELD(remote_cache_size), KIND_PAGES, "1GB", .min = 0, .max = 1U << 28},
    {FIELD(group), KIND_GROUP, .initial = ""},
    {"private", offsetof(struct settings, private_pool), KIND_CHOICE, "off", .choices = booleans},
};

enum {
    SETTING_COUNT = sizeof table / sizeof table[0],
    TEXT_COUNT = 3
};

static_assert(sizeof(struct settings) ==
                  (SETTING_COUNT - TEXT_COUNT) * sizeof(uint32_t) + (size_t) TEXT_COUNT * SETTING_TEXT_BYTES,
              "a field is not in the table");
static_assert((int) SETTING_COUNT <= (int) MOST_SETTINGS, "a set of settings is one word");
static_assert((int) SETTING_TEXT_BYTES >= (int) QUANTITY_TEXT_BYTES, "settings_show() formats in place");
static_assert((int) SETTING_TEXT_BYTES == (int) CONF_WORD_BYTES, "any value that is read fits");

/* ---- Names ---- */

/* Levenshtein distance, keeping one row of the matrix. */
static size_t
edit_distance(const char *typed, const char *known)
{
    size_t row[CONF_WORD_BYTES] = {0};
    size_t length = strlen(known);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; typed[i] && i < CONF_WORD_BYTES; i++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (conf_lower(typed[i]) != known[j - 1]);
            size_t shifted = MIN(row[j], row[j - 1]) + 1;

            diagonal = row[j];
            row[j] = MIN(replaced, shifted);
        }
    }
    return row[length];
}

int
settings_find(const char *name)
{
    const struct setting *nearest = table;

    for (int i = 0; i < SETTING_COUNT; i++)
        if (conf_same_word(name, table[i].name))
            return i;
    for (int i = 1; i < SETTING_COUNT; i++)
        if (edit_distance(name, table[i].name) < edit_distance(name, nearest->name))
            nearest = &table[i];
    return fail(EINVAL, "unknown setting \"%.64s\"; the nearest is \"%s\"", name, nearest->name);
}

/* ---- Values ---- */

static bool
is_pages(const struct setting *setting)
{
    return setting->kind == KIND_PAGES || setting->kind == KIND_EXACT_PAGES;
}

static enum dimension
dimension_of(const struct setting *setting)
{
    if (setting->kind == KIND_COUNT)
        return DIMENSION_COUNT;
    return setting->kind == KIND_TIME ? DIMENSION_MILLISECONDS : DIMENSION_BYTES;
}

static char *
format_number(char text[QUANTITY_TEXT_BYTES], const struct setting *setting, uint32_t page_size,
              uint64_t number)
{
    return quantity_format(text, dimension_of(setting), is_pages(setting) ? number * page_size : number);
}

static int
fail_range(const struct setting *setting, uint32_t page_size, uint32_t min, uint32_t max)
{
    char low[QUANTITY_TEXT_BYTES];
    char high[QUANTITY_TEXT_BYTES];

    format_number(low, setting, page_size, min);
    format_number(high, setting, page_size, max);
    if (is_pages(setting))
        return fail(EINVAL, "must be from %s to %s (%" PRIu32 " to %" PRIu32 " pages)", low, high, min, max);
    return fail(EINVAL, "must be %sfrom %s to %s", setting->kind == KIND_PAGE_SIZE ? "a power of two " : "",
                low, high);
}

static int
parse_number(const struct setting *setting, uint32_t page_size, const char *text, uint32_t *result)
{
    uint32_t scale = is_pages(setting) ? page_size : 1;
    uint32_t min = setting->min_bytes ? setting->min_bytes / page_size : setting->min;
    uint32_t max = setting->max_bytes ? setting->max_bytes / page_size : setting->max;
    struct quantity given;
    int status = quantity_parse(text, dimension_of(setting), scale, &given);

    if (status < 0)
        return status;

    uint64_t number = given.amount / scale;
    bool exact = !given.rounded && given.amount % scale == 0;

    if (setting->kind == KIND_TIME && !exact && number < UINT64_MAX)
        number++;
    if (number < min || number > max || (setting->kind == KIND_PAGE_SIZE && !(exact && powerof2(number))))
        return fail_range(setting, page_size, min, max);
    if (setting->kind == KIND_EXACT_PAGES && !exact)
        return fail(EINVAL, "must be a multiple of page_size (%" PRIu32 "kB)", page_size / 1024);

    *result = (uint32_t) number;
    return 0;
}

/* Wherever "on" and "off" are choices, the other ways to say them are too. */
static const char *
usual_spelling(const char *text)
{
    static const char *const synonyms[][2] = {{"false", "true"}, {"no", "yes"}, {"0", "1"}};

    for (size_t i = 0; i < sizeof synonyms / sizeof synonyms[0]; i++)
        for (size_t truth = 0; truth < 2; truth++)
            if (conf_same_word(text, synonyms[i][truth]))
                return booleans[truth];
    return text;
}

static int
parse_choice(const char *const choices[], const char *text, uint32_t *result)
{
    for (uint32_t i = 0; choices[i]; i++) {
        if (conf_same_word(usual_spelling(text), choices[i])) {
            *result = i;
            return 0;
        }
    }

    error_format("must be %s", choices[0]);
    for (size_t i = 1; choices[i]; i++)
        error_format("%s%s%s", error_message(), choices[i + 1] ? ", " : " or ", choices[i]);
    return -EINVAL;
}

/* It is shown without quotes, to all who may look, and has to read back the same. */
static int
assign_text(char field[SETTING_TEXT_BYTES], const struct setting *setting, const char *text)
{
    if (strchr(text, '@'))
        return fail(EINVAL, "%s must not hold '@', or any credentials", setting->name);
    for (const char *at = text; *at; at++)
        if (*at < ' ' || strchr("#'\"", *at))
            return fail(EINVAL, "%s = %.64s: it cannot hold '#', a quote or a control character",
                        setting->name, text);
    (void) snprintf(field, SETTING_TEXT_BYTES, "%s", text);
    return 0;
}

static int
assign(struct settings *settings, const struct setting *setting, const char *text)
{
    uint32_t *field = (uint32_t *) ((char *) settings + setting->offset);

    if (setting->kind == KIND_TEXT)
        return assign_text((char *) field, setting, text);
    if (!*text && setting->kind != KIND_GROUP)
        return fail(EINVAL, "%s has no value", setting->name);
    if (setting->has_auto && conf_same_word(text, "auto")) {
        *field = 0;
        return 0;
    }

    int status = setting->kind == KIND_CHOICE  ? parse_choice(setting->choices, text, field)
                 : setting->kind == KIND_GROUP ? group_parse(text, field)
                                               : parse_number(setting, settings->page_size, text, field);

    return status < 0 ? fail(EINVAL, "%s = %.64s: %s", setting->name, text, error_message()) : 0;
}

/* ---- Entry points ---- */

/* `arg` has an entry for each setting. The last one given wins. */
static int
remember(void *arg, const struct conf_entry *entry)
{
    struct conf_entry *given = arg;
    int index = settings_find(entry->name);

    if (index < 0)
        return index;
    given[index] = *entry;
    return 0;
}

static const char *
default_of(const struct setting *setting, const struct settings_sources *sources)
{
    return sources->on_demand && setting->offset == offsetof(struct settings, idle_timeout)
               ? "10s"
               : setting->initial;
}

static int
check_capacity(const struct settings *settings)
{
    char size[QUANTITY_TEXT_BYTES];
    char most[QUANTITY_TEXT_BYTES];

    if (settings->shared_buffers <= settings_capacity(settings))
        return 0;
    quantity_format(size, DIMENSION_BYTES, (uint64_t) settings->shared_buffers * settings->page_size);
    quantity_format(most, DIMENSION_BYTES, (uint64_t) settings->max_shared_buffers * settings->page_size);
    return fail(EINVAL, "max_shared_buffers = %s: must be at least shared_buffers, which is %s", most, size);
}

int
settings_gather(struct settings *settings, struct settings_origins *origins,
                const struct settings_sources *sources)
{
    const char *const *overrides = sources->overrides;
    const char *dir = sources->dir;
    struct conf_entry given[SETTING_COUNT] = {0};

    int status = sources->dir_fd == -1 ? 0 : conf_read_file(sources->dir_fd, dir, remember, given);

    for (size_t i = 0; status == 0 && overrides && overrides[i]; i++) {
        struct conf_entry entry;

        status = conf_parse_option(overrides[i], &entry);
        if (status == 0)
            status = remember(given, &entry);
    }

    *settings = (struct settings){.page_size = MIN_PAGE_BYTES};
    for (size_t i = 0; status == 0 && i < SETTING_COUNT; i++) {
        bool is_given = *given[i].name;

        origins->of[i] = !is_given ? ORIGIN_DEFAULT : given[i].line ? given[i].line : ORIGIN_OVERRIDE;
        status = assign(settings, &table[i], is_given ? given[i].value : default_of(&table[i], sources));
        if (sources->page_size)
            settings->page_size = sources->page_size;
        if (status < 0)
            conf_blame_line(dir, given[i].line);
    }
    if (status == 0 && (status = check_capacity(settings)) < 0)
        conf_blame_line(dir, given[settings_find("max_shared_buffers")].line);
    return status;
}

int
settings_load(struct settings *settings, int dir_fd, const char *dir, const char *const overrides[])
{
    return settings_gather(settings, &(struct settings_origins){0},
                           &(struct settings_sources){false, dir_fd, dir, overrides, 0});
}

int
settings_set_for_backend(struct settings *settings, const char *name, const char *value)
{
    int index = settings_find(name);

    if (index < 0)
        return index;
    if (!table[index].per_backend)
        return fail(EINVAL, "%s is %s, and cannot be set for one backend", table[index].name,
                    table[index].reloads ? "the whole pool's" : "fixed when the pool starts");
    return assign(settings, &table[index], value);
}

const char *
settings_show(const struct settings *settings, size_t index, char value[SETTING_TEXT_BYTES])
{
    if (index >= SETTING_COUNT)
        return NULL;

    const struct setting *setting = &table[index];
    uint32_t number = *(const uint32_t *) ((const char *) settings + setting->offset);

    if (setting->kind == KIND_CHOICE)
        (void) snprintf(value, SETTING_TEXT_BYTES, "%s", setting->choices[number]);
    else if (setting->has_auto && number == 0)
        (void) snprintf(value, SETTING_TEXT_BYTES, "auto");
    else if (setting->kind == KIND_GROUP)
        group_format(value, SETTING_TEXT_BYTES, number);
    else if (setting->kind == KIND_TEXT)
        (void) snprintf(value, SETTING_TEXT_BYTES, "%s", (const char *) settings + setting->offset);
    else
        format_number(value, setting, settings->page_size, number);
    return setting->name;
}

const char *
settings_show_wanted(const struct settings *wanted, const struct settings *in_force, size_t index,
                     char value[SETTING_TEXT_BYTES])
{
    struct settings both = *in_force;

    settings_copy(&both, wanted, index);
    return settings_show(&both, index, value);
}

size_t
settings_count(void)
{
    return SETTING_COUNT;
}

bool
settings_can_reload(size_t index)
{
    return table[index].reloads;
}

/* Where the next field begins. */
static size_t
end_of(size_t index)
{
    size_t end = sizeof(struct settings);

    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (table[i].offset > table[index].offset)
            end = MIN(end, table[i].offset);
    return end;
}

bool
settings_differ(const struct settings *one, const struct settings *other, size_t index)
{
    size_t offset = table[index].offset;

    return memcmp((const char *) one + offset, (const char *) other + offset, end_of(index) - offset) != 0;
}

void
settings_copy(struct settings *to, const struct settings *from, size_t index)
{
    for (size_t at = table[index].offset; at < end_of(index); at += sizeof(unsigned))
        AO_int_store((unsigned *) ((char *) to + at), *(const unsigned *) ((const char *) from + at));
}

const char *
settings_io_method_name(enum io_method method)
{
    return io_methods[method];
}
