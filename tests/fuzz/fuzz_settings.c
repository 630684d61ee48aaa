/*
 * fuzz_settings.c - any bytes, as pinpool.conf, as an option and as a value, are refused with a message or
 * give settings that print and read back the same. The bytes also go through text_escape().
 */
#include "base/conf.h"
#include "base/error.h"
#include "base/text.h"
#include "shmem/settings.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char dir[] = P_tmpdir "/pinpool-fuzz-XXXXXX";
static int dir_fd = -1;
static int conf_fd = -1;

static void
require(bool condition)
{
    if (!condition)
        abort();
}

static void
remove_directory(void)
{
    unlinkat(dir_fd, CONF_FILE_NAME, 0);
    rmdir(dir);
}

static void
write_conf(const uint8_t *data, size_t size)
{
    if (conf_fd < 0) {
        require(mkdtemp(dir) != NULL && atexit(remove_directory) == 0);
        dir_fd = open(dir, O_PATH | O_CLOEXEC);
        conf_fd = openat(dir_fd, CONF_FILE_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    }
    require(pwrite(conf_fd, data, size, 0) == (ssize_t) size && ftruncate(conf_fd, (off_t) size) == 0);
}

static void
require_round_trip(const struct settings *settings)
{
    char lines[MOST_SETTINGS][2 * CONF_WORD_BYTES];
    const char *options[MOST_SETTINGS + 1] = {0};
    struct settings again;

    for (size_t i = 0; i < settings_count(); i++) {
        char value[SETTING_TEXT_BYTES];
        const char *name = settings_show(settings, i, value);

        (void) snprintf(lines[i], sizeof lines[i], "%s=%s", name, value);
        options[i] = lines[i];
    }
    require(settings_load(&again, -1, dir, options) == 0 && memcmp(&again, settings, sizeof again) == 0);
}

static void
require_sound_outcome(int status, const struct settings *settings)
{
    if (status == 0)
        require_round_trip(settings);
    else
        require(status == -EINVAL && *error_message());
    error_format("%s", "");
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *) data, size);
    char escaped[64];
    struct settings settings;

    require(text != NULL);
    write_conf(data, size);
    require_sound_outcome(settings_load(&settings, dir_fd, dir, NULL), &settings);
    require_sound_outcome(settings_load(&settings, -1, dir, (const char *const[]){text, NULL}), &settings);

    require(settings_load(&settings, -1, dir, NULL) == 0);
    require_sound_outcome(settings_set_for_backend(&settings, "lock_timeout", text), &settings);
    require_sound_outcome(settings_set_for_backend(&settings, text, "1"), &settings);

    for (const char *byte = text_escape(escaped, sizeof escaped, text); *byte; byte++)
        require((unsigned char) *byte >= ' ' && *byte != 0x7f);
    free(text);
    return 0;
}
