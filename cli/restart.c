/* restart.c - restart. It keeps the pool's -c settings, and a bad new one does not leave the pool down. */
#include "cli/cli.h"

#include "proc/control.h"
#include "proc/directory.h"
#include "proc/launcher.h"
#include "proc/overrides.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    RESTART_RESET
};

static int
start_with(const char *dir, const struct overrides *overrides, bool on_demand)
{
    const char *list[MOST_SETTINGS + 1];

    return launcher_run_as_daemon(
        &(struct launch){.dir = dir, .settings = overrides_list(overrides, list), .on_demand = on_demand});
}

static int
check_settings(const char *dir, const struct overrides *wanted)
{
    const char *list[MOST_SETTINGS + 1];
    struct settings settings;
    int dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (dir_fd < 0)
        return print_failure("cannot open %s: %s", dir, strerror(errno));

    int status = settings_load(&settings, dir_fd, dir, overrides_list(wanted, list));

    close(dir_fd);
    return status != 0 ? print_pool_failure() : EXIT_OK;
}

static int
stop_and_start(const char *dir, const struct overrides *earlier, const struct overrides *wanted,
               bool on_demand)
{
    const char *list[MOST_SETTINGS + 1];
    int status = control_stop(dir, false);

    if (status != 0)
        print_pool_failure();
    if (status != 0 && status != -ECOMM) /* the new pool will publish the rest */
        return EXIT_FAILED;
    if (start_with(dir, wanted, on_demand) == 0)
        return EXIT_OK;

    /* Some settings fail only when they are tried, such as more memory than there is. */
    print_pool_failure();
    if ((status = start_with(dir, earlier, on_demand)) == 0)
        return print_failure("the pool was started again with its earlier -c settings");
    for (const char *const *option = overrides_list(earlier, list); *option; option++)
        print_note("the pool had been started with -c %s", *option);
    return print_failure("%s, with every committed edit on disk",
                         status == -EBUSY ? "the earlier pool has stopped" : "the pool is stopped");
}

static int
replace_pool(const char *dir, const struct overrides *earlier, const struct overrides *wanted, bool on_demand)
{
    if (check_settings(dir, wanted) != EXIT_OK)
        return print_failure("the pool was left running");
    if (getpid() == 1)
        return print_failure(
            "a new pool would end with this process, which is pid 1; the pool was left running");

    int reservation = directory_reserve(dir);

    if (reservation < 0) {
        print_pool_failure();
        return print_failure("the pool was left running");
    }

    int code = stop_and_start(dir, earlier, wanted, on_demand);

    close(reservation);
    return code;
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

static int
start_afresh(const struct arguments *arguments)
{
    uid_t owner;

    if (directory_is_anothers(arguments->dir, &owner))
        return refuse_for_owner(arguments->dir, owner);
    print_note("no pool was running; starting one");
    return launcher_start(arguments->dir, arguments->settings) != 0 ? print_pool_failure() : EXIT_OK;
}

/* A reload may have left -c settings that no pool has started with. They are nothing to fall back on. */
static void
forget_untried(struct overrides *earlier, const struct fields *pool)
{
    for (const char *name = NULL; (name = fields_next(pool, "untried", name));)
        if (settings_find(name) >= 0)
            overrides_remove(earlier, (size_t) settings_find(name));
    for (const char *option = NULL; (option = fields_next(pool, "tried", option));)
        overrides_add(earlier, option);
}

static int
restart(const struct arguments *arguments)
{
    struct overrides earlier = {0};
    struct overrides wanted = {0};
    struct description pool;
    int status = control_describe(arguments->dir, &pool);

    if (status == -ECONNREFUSED)
        return start_afresh(arguments);
    if (status != 0)
        return print_pool_failure();
    if (pool.launcher.uid != geteuid())
        return refuse_for_owner(arguments->dir, pool.launcher.uid);

    /* A pool of a later release may have a setting that we do not know. --reset is the way past that. */
    status = overrides_add_fields(&earlier, &pool.fields);
    if (arguments->options[RESTART_RESET])
        status = 0;
    else
        wanted = earlier;
    if (status != 0 || overrides_add_list(&wanted, arguments->settings) != 0) {
        print_pool_failure();
        return print_failure("the pool was left running");
    }
    forget_untried(&earlier, &pool.fields);
    return replace_pool(arguments->dir, &earlier, &wanted, fields_number(&pool.fields, "on_demand"));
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
