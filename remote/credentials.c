/* credentials.c - the keys for an object store. */
#include "remote/credentials.h"

#include "base/conf.h"
#include "base/error.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char *
variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

/* A key has no blank in it, so it ends at the first: what follows is a comment, or a line's end. */
static int
take(char *to, size_t room, const char *name, const char *value)
{
    value += strspn(value, BLANKS "\"'");

    size_t length = strcspn(value, BLANKS "\"'");

    if (length >= room)
        return fail(EINVAL, "%s is longer than %zu bytes", name, room - 1);
    (void) snprintf(to, room, "%.*s", (int) length, value);
    return 0;
}

/* The file and the environment use the same names, but for their case. */
static int
take_by_name(struct credentials *credentials, const char *name, const char *value)
{
    if (conf_same_word(name, "AWS_ACCESS_KEY_ID"))
        return take(credentials->key_id, sizeof credentials->key_id, name, value);
    if (conf_same_word(name, "AWS_SECRET_ACCESS_KEY"))
        return take(credentials->secret, sizeof credentials->secret, name, value);
    if (conf_same_word(name, "AWS_SESSION_TOKEN"))
        return take(credentials->token, sizeof credentials->token, name, value);
    return 0;
}

static int
read_environment(struct credentials *credentials)
{
    static const char *const names[] = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"};
    int status = 0;

    for (size_t i = 0; status == 0 && i < sizeof names / sizeof *names; i++)
        status = variable(names[i]) ? take_by_name(credentials, names[i], variable(names[i])) : 0;
    if (status == 0 && (!*credentials->key_id || !*credentials->secret))
        return fail(EACCES, "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set");
    return status;
}

/* Ends the text at the first of `stops`, without the blanks before that. Returns what follows, or NULL. */
static char *
split_at(char *text, const char *stops)
{
    char *stop = strpbrk(text, stops);
    char *end = stop;

    while (end && end > text && strchr(BLANKS, end[-1]))
        end--;
    if (end)
        *end = '\0';
    return stop ? stop + 1 : NULL;
}

static int
read_profile(FILE *file, const char *profile, struct credentials *credentials)
{
    char line[CREDENTIAL_TOKEN_BYTES + CREDENTIAL_BYTES];
    bool is_inside = false;
    int status = 0;

    while (status == 0 && fgets(line, sizeof line, file)) {
        char *text = line + strspn(line, BLANKS BYTE_ORDER_MARK);
        char *value;

        if (*text == '[' && split_at(text, "]"))
            is_inside = strcmp(conf_skip_blanks(text + 1), profile) == 0;
        else if (is_inside && (value = split_at(text, "=:")))
            status = take_by_name(credentials, text, value);
    }
    explicit_bzero(line, sizeof line);
    return status;
}

static int
read_file(struct credentials *credentials)
{
    const char *profile = variable("AWS_PROFILE") ? variable("AWS_PROFILE") : "default";
    const char *path = variable("AWS_SHARED_CREDENTIALS_FILE");
    char usual[PATH_MAX];

    if (!path) {
        (void) snprintf(usual, sizeof usual, "%s/.aws/credentials", variable("HOME") ? variable("HOME") : "");
        path = usual;
    }

    FILE *file = fopen(path, "re");

    if (!file) {
        error_format_os(errno, "no credentials: AWS_ACCESS_KEY_ID is not set, and %s cannot be read", path);
        return -EACCES;
    }

    int status = read_profile(file, profile, credentials);

    (void) fclose(file);
    if (status == 0 && (!*credentials->key_id || !*credentials->secret))
        return fail(
            EACCES,
            "no credentials: %s has no [%s] with aws_access_key_id and aws_secret_access_key, in UTF-8", path,
            profile);
    return status;
}

int
credentials_read(struct credentials *credentials)
{
    struct credentials fresh = {0};
    int status = variable("AWS_ACCESS_KEY_ID") || variable("AWS_SECRET_ACCESS_KEY") ? read_environment(&fresh)
                                                                                    : read_file(&fresh);

    if (status == 0)
        *credentials = fresh;
    explicit_bzero(&fresh, sizeof fresh);
    return status;
}
