/* pool_settings.c - a trial's pinpool settings. */
#include "bench/contestants/pool_settings.h"

#include "bench/trial/system.h"

#include <string.h>

const char *const *
pool_settings(const struct trial *trial)
{
    static char text[MESSAGE_BYTES + PATH_MAX + 4 * NAME_BYTES];
    static const char *list[sizeof text / 2 + 1];
    const struct job *job = &trial->job;
    char combine[NAME_BYTES] = "";
    size_t count = 0;
    char *rest;

    if (job->combine_pages != 0)
        FORMAT(combine, "io_combine_limit=%u", job->combine_pages);
    FORMAT(text, "shared_buffers=%u,%s,%s,%s,%s,%s%s,%s,%s", job->pool_pages, combine,
           job->direct ? "io_direct=on" : "",
           job->work == WORK_REPLAY ? "max_wal_size=16GB,checkpoint_timeout=1h" : "",
           job->work == WORK_WARM ? "warm_restart=on" : "", *trial->bucket != '\0' ? "remote=" : "",
           trial->bucket, job->follows ? "follow=on" : "", trial->settings);
    for (char *setting = strtok_r(text, ",", &rest); setting != NULL; setting = strtok_r(NULL, ",", &rest))
        list[count++] = setting;
    list[count] = NULL;
    return list;
}
