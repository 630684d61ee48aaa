/* settings.c - settings and reload. */
#include "cli/survey.h"

#include "base/conf.h"
#include "proc/control.h"

#include <stdio.h>

enum {
    SETTINGS_SOURCES
};
enum {
    RELOAD_RESET
};

static int
show_values(const struct survey *survey, const struct arguments *arguments)
{
    json_t *object = arguments->json ? json_object() : NULL;
    char value[SETTING_TEXT_BYTES];
    const char *name;

    for (size_t i = 0; (name = settings_show(&survey->pool.settings, i, value)); i++) {
        if (!arguments->json) {
            printf("%-24s = %s\n", name, *value ? value : "''");
        } else if (json_object_set_new(object, name, json_string(value)) != 0) {
            json_decref(object);
            return print_failure("out of memory");
        }
    }
    return arguments->json ? print_json(object) : EXIT_OK;
}

static void
list_origin(struct listing *listing, uint32_t origin)
{
    char line[32];

    (void) snprintf(line, sizeof line, CONF_FILE_NAME ":%u", origin);
    listing_text(listing, origin == ORIGIN_DEFAULT ? "default" : origin == ORIGIN_OVERRIDE ? "-c" : line);
}

static int
show_sources(const struct survey *survey, const struct arguments *arguments)
{
    static const struct column columns[] = {{"name", -24},   {"value", -9},          {"source", -16},
                                            {"pending", -9}, {"pending_source", -1}, {NULL, 0}};
    const struct settings *in_force = &survey->pool.settings;
    struct settings_report report = inspect_settings(survey->inspector);
    char value[SETTING_TEXT_BYTES];
    struct listing listing;

    listing_begin(&listing, columns, arguments->json);
    for (size_t i = 0; i < settings_count(); i++) {
        listing_text(&listing, settings_show(in_force, i, value));
        listing_text(&listing, value);
        list_origin(&listing, report.origins.of[i]);
        if (report.pending >> i & 1) {
            settings_show_wanted(&report.wanted, in_force, i, value);
            listing_text(&listing, value);
            list_origin(&listing, report.wanted_origins.of[i]);
        } else {
            listing_text(&listing, NULL);
            listing_text(&listing, NULL);
        }
    }
    listing_end(&listing);
    return EXIT_OK;
}

static int
settings(const struct arguments *arguments)
{
    return survey_run(arguments, arguments->options[SETTINGS_SOURCES] ? show_sources : show_values);
}

const struct command settings_command = {
    .name = "settings",
    .summary = "print the settings in force",
    .details = "Prints every setting of the running pool, in the syntax of pinpool.conf. Where a\n"
               "setting was \"auto\", it gives what was chosen.\n"
               "\n"
               "--sources lists where each value came from, and any value that a reload has read\n"
               "and that is not in force yet.",
    .example = "pinpool settings -D data --sources",
    .takes = TAKES_JSON,
    .options = {[SETTINGS_SOURCES] = {"sources", NULL, "where each value came from, and which are pending",
                                      0}},
    .run = settings,
};

static void
show_note(const char *note)
{
    print_note("%s", note);
}

static int
reload(const struct arguments *arguments)
{
    struct fields outcome;

    if (control_reload(arguments->dir, arguments->settings, arguments->options[RELOAD_RESET], show_note,
                       &outcome) != 0)
        return print_pool_failure();
    for (const char *setting = NULL; (setting = fields_next(&outcome, "changed", setting));) {
        print_text(setting);
        putchar('\n');
    }
    for (const char *setting = NULL; (setting = fields_next(&outcome, "pending", setting));) {
        print_text(setting);
        puts("  # needs a restart");
    }
    return EXIT_OK;
}

const struct command reload_command = {
    .name = "reload",
    .summary = "change settings while the pool runs",
    .details = "Reads pinpool.conf again, then the -c settings that the pool has, then those\n"
               "given here. Returns once they are in force, in every backend. Prints those that\n"
               "changed, and those that need a restart. A bad setting changes nothing.\n"
               "\n"
               "Like SIGHUP to the launcher, it also reopens the log.",
    .example = "pinpool reload -D data -c lock_timeout=2s",
    .takes = TAKES_SETTINGS,
    .options = {[RELOAD_RESET] = {"reset", NULL, "forget the -c settings that the pool had", 0}},
    .run = reload,
};
