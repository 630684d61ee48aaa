/* private_pool.c - runs a scan's backends in a pool of their own, which writes nothing. */
#include "cli/scan/scan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void
scan_abandon(struct scan_failure *failure, const char *message)
{
    if (AO_fetch_and_add1(&failure->count) == 0)
        (void) snprintf(failure->message, sizeof failure->message, "%s", message);
}

static size_t
count_settings(const char *const *settings)
{
    size_t count = 0;

    while (settings && settings[count])
        count++;
    return count;
}

void
private_pool_run(const struct private_pool *pool, struct scan_failure *failure)
{
    size_t defaults = count_settings(pool->defaults);
    size_t given = count_settings(pool->given);
    const char **settings = calloc(defaults + given + 3, sizeof *settings);
    char max_backends[32];

    if (!settings) {
        scan_abandon(failure, "no memory for the settings");
        return;
    }
    /* The last duplicate wins: the user may change all but `private`. */
    (void) snprintf(max_backends, sizeof max_backends, "max_backends=%d", pool->backends);
    settings[0] = max_backends;
    for (size_t i = 0; i < defaults + given; i++)
        settings[1 + i] = i < defaults ? pool->defaults[i] : pool->given[i - defaults];
    settings[1 + defaults + given] = "private=on";

    int status = pp_run(pool->dir, settings, pool->backends, pool->fn, pool->arg);

    if (status != 0)
        scan_abandon(failure, status < 0 ? pp_errmsg() : "a backend was killed");
    free(settings);
}
