/* address.c - where an s3:// URL leads. */
#include "remote/address.h"

#include "base/error.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SCHEME "s3://"
#define LOWER_CASE_NAME "abcdefghijklmnopqrstuvwxyz0123456789-"

enum {
    LONGEST_BUCKET = 63
};

static const char *
or_variable(const char *value, const char *variable)
{
    value = value && *value ? value : getenv(variable);
    return value && *value ? value : NULL;
}

static bool
starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static int
length_without_end_slashes(const char *text)
{
    size_t length = strlen(text);

    while (length > 0 && text[length - 1] == '/')
        length--;
    return (int) length;
}

static int
fail_for_credentials(const char *what)
{
    return fail(EINVAL,
                "the %s must not hold credentials: give them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
                what);
}

/* Stores and HTTP libraries disagree on what empty and dotted components mean. */
static int
take_prefix(const char *url, const char *path, struct address *address)
{
    int length = length_without_end_slashes(path);

    (void) snprintf(address->prefix, sizeof address->prefix, "%.*s%s", length, path, length ? "/" : "");
    for (const char *part = address->prefix; *part; part = strchr(part, '/') + 1)
        if (starts_with(part, "/") || starts_with(part, "./") || starts_with(part, "../"))
            return fail(EINVAL, "%s: the prefix has a part that is empty, \".\" or \"..\"", url);
    return 0;
}

static int
take_region(const char *region, struct address *address)
{
    region = or_variable(or_variable(region, "AWS_REGION"), "AWS_DEFAULT_REGION");
    region = region ? region : "us-east-1";
    if (strlen(region) >= sizeof address->region || region[strspn(region, LOWER_CASE_NAME "_")])
        return fail(EINVAL, "\"%.80s\" is not the name of a region, such as us-east-1", region);
    strcpy(address->region, region); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy): measured above */
    return 0;
}

/* Amazon's certificates do not cover a bucket with a dot in its name as a host. */
static int
take_endpoint(const char *endpoint, const char *bucket, struct address *address)
{
    char *url = address->bucket_url;
    size_t room = sizeof address->bucket_url;

    endpoint = or_variable(or_variable(endpoint, "AWS_ENDPOINT_URL_S3"), "AWS_ENDPOINT_URL");
    if (!endpoint && !strchr(bucket, '.'))
        (void) snprintf(url, room, "https://%s.s3.%s.amazonaws.com", bucket, address->region);
    else if (!endpoint)
        (void) snprintf(url, room, "https://s3.%s.amazonaws.com/%s", address->region, bucket);
    else if (strchr(endpoint, '@'))
        return fail_for_credentials("endpoint");
    else if ((!starts_with(endpoint, "http://") && !starts_with(endpoint, "https://")) ||
             strpbrk(endpoint, "?# ") || strlen(endpoint) >= ADDRESS_PART_BYTES)
        return fail(EINVAL, "the endpoint \"%.200s\" is not like https://host or http://host:port", endpoint);
    else
        (void) snprintf(url, room, "%.*s/%s", length_without_end_slashes(endpoint), endpoint, bucket);
    return 0;
}

int
address_parse(const char *url, const char *endpoint, const char *region, struct address *address)
{
    if (!starts_with(url, SCHEME))
        return fail(EINVAL, "\"%.200s\" is not like s3://bucket/prefix", url);
    if (url[strlen(SCHEME) + strcspn(url + strlen(SCHEME), ":/")] == ':' && strchr(url, '@'))
        return fail_for_credentials("URL");
    if (strlen(url) >= sizeof address->name)
        return fail(EINVAL, "\"%.40s...\" is too long: the limit is %zu bytes", url,
                    sizeof address->name - 1);

    const char *start = url + strlen(SCHEME);
    size_t length = strcspn(start, "/");
    char bucket[LONGEST_BUCKET + 1];

    if (length == 0 || length > LONGEST_BUCKET || strspn(start, LOWER_CASE_NAME "._") != length ||
        *start == '.')
        return fail(EINVAL, "%s: a bucket's name has up to %d lower-case letters, digits, dots and hyphens",
                    url, LONGEST_BUCKET);
    (void) snprintf(bucket, sizeof bucket, "%.*s", (int) length, start);
    (void) snprintf(address->name, sizeof address->name, "%.*s", length_without_end_slashes(url), url);

    int status = take_prefix(url, start + length + (start[length] == '/'), address);

    if (status == 0)
        status = take_region(region, address);
    return status < 0 ? status : take_endpoint(endpoint, bucket, address);
}
