/* restart.c - restart. It keeps the pool's -c settings, and a bad new one does not leave the pool down. */
#include "cli/survey.h"

#include "proc/control.h"
#include "proc/launcher.h"
#include "shmem/member.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RESTART_RESET
};

/* A NULL-ended list that owns its strings. */
struct setting_list {
    char **items;
    size_t count;
};

static const char *const *
list_items(const struct setting_list *list)
{
    return (const char *const *) list->items;
}

static bool
list_append(struct setting_list *list, const char *setting)
{
    char **items = reallocarray(list->items, list->count + 2, sizeof *items);

    if (!items)
        return false;
    list->items = items;
    items[list->count] = strdup(setting);
    if (!items[list->count])
        return false;
    items[++list->count] = NULL;
    return true;
}

static void
list_free(struct setting_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
}

/* Leaving out what is set again keeps the list from growing with each restart. */
static bool
is_set_again(const char *setting, const char *const *later)
{
    size_t name_length = strcspn(setting, "=");

    for (; *later; later++)
        if (strncasecmp(*later, setting, name_length + 1) == 0)
            return true;
    return false;
}

static bool
gather(const struct survey *survey, const struct arguments *arguments, struct setting_list *earlier,
       struct setting_list *wanted)
{
    const char *setting;

    for (size_t i = 0; (setting = inspect_override(survey->inspector, i)); i++) {
        bool keep = !arguments->options[RESTART_RESET] && !is_set_again(setting, arguments->settings);

        if (!list_append(earlier, setting) || (keep && !list_append(wanted, setting)))
            return false;
    }
    for (size_t i = 0; arguments->settings[i]; i++)
        if (!list_append(wanted, arguments->settings[i]))
            return false;
    return true;
}

static int
check_settings(const char *dir, const struct setting_list *wanted)
{
    struct settings settings;
    int dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (dir_fd < 0)
        return print_failure("cannot open %s: %s", dir, strerror(errno));

    int status = settings_load(&settings, dir_fd, dir, list_items(wanted));

    close(dir_fd);
    return status != 0 ? print_pool_failure() : EXIT_OK;
}

static int
replace_pool(const char *dir, const struct setting_list *earlier, const struct setting_list *wanted)
{
    if (check_settings(dir, wanted) != EXIT_OK)
        return print_failure("the pool was left running");
    if (getpid() == 1)
        return print_failure(
            "a new pool would end with this process, which is pid 1; the pool was left running");
    if (control_stop(dir, false) != 0)
        return print_pool_failure();
    if (launcher_start(dir, list_items(wanted)) == 0)
        return EXIT_OK;

    /* Some settings fail only when they are tried, such as more memory than there is. */
    print_pool_failure();
    if (launcher_start(dir, list_items(earlier)) == 0)
        return print_failure("the pool was started again with its earlier -c settings");
    for (size_t i = 0; i < earlier->count; i++)
        print_note("the pool had been started with -c %s", earlier->items[i]);
    return print_failure("the pool is stopped, with every committed edit on disk");
}

/* The new pool would be ours, and would admit none of its owner's programs. */
static int
refuse_for_owner(const char *dir, uid_t owner)
{
    const struct passwd *user = getpwuid(owner);

    if (user)
        return print_failure("the pool in %s belongs to %s, who could not use one that we started; "
                             "restart it as that user, with \"runuser -u %s -- pinpool restart ...\"",
                             dir, user->pw_name, user->pw_name);
    return print_failure("the pool in %s belongs to user %u, who could not use one that we started; "
                         "restart it as that user",
                         dir, owner);
}

/* The log shows whose the last pool was. */
static int
start_afresh(const struct arguments *arguments)
{
    char path[PATH_MAX];
    struct stat log;

    (void) snprintf(path, sizeof path, "%s/" LOG_NAME, arguments->dir);
    if (geteuid() == 0 && lstat(path, &log) == 0 && log.st_uid != 0)
        return refuse_for_owner(arguments->dir, log.st_uid);
    print_note("no pool was running; starting one");
    return launcher_start(arguments->dir, arguments->settings) != 0 ? print_pool_failure() : EXIT_OK;
}

static int
restart(const struct arguments *arguments)
{
    struct setting_list earlier = {0};
    struct setting_list wanted = {0};
    struct survey survey;
    int status = survey_open(&survey, arguments->dir);

    if (status == -ECONNREFUSED)
        return start_afresh(arguments);
    if (status != 0)
        return print_pool_failure();
    if (survey.pool.owner != geteuid()) {
        survey_close(&survey);
        return refuse_for_owner(arguments->dir, survey.pool.owner);
    }

    bool gathered = gather(&survey, arguments, &earlier, &wanted);

    /* The mapping would keep the old pool's memory from the new one. */
    survey_close(&survey);

    int code = gathered ? replace_pool(arguments->dir, &earlier, &wanted) : print_failure("out of memory");

    list_free(&earlier);
    list_free(&wanted);
    return code;
}

const struct command restart_command = {
    .name = "restart",
    .summary = "stop the pool, and start it again",
    .details = "Stops the pool as \"pinpool stop\" does, and starts it again. It reads\n"
               "pinpool.conf anew, then the -c settings that the pool had, then those given here.\n"
               "A bad setting is refused before anything stops. If the new pool cannot start,\n"
               "the earlier -c settings are tried. Only the pool's own user can restart it.",
    .example = "pinpool restart -D data -c shared_buffers=2GB",
    .takes = TAKES_SETTINGS,
    .options = {[RESTART_RESET] = {"reset", NULL, "forget the -c settings that the pool had", 0}},
    .run = restart,
};
