/* command.c - runs the pinpool command, and reads its output. */
#include "tests/support/command.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum {
    MAX_ARGUMENTS = 64
};

struct running_command
command_start(const char *const arguments[])
{
    const char *argv[MAX_ARGUMENTS + 2] = {build_path("pinpool")};

    for (size_t i = 0; arguments[i]; i++) {
        ck_assert_uint_lt(i, MAX_ARGUMENTS);
        argv[i + 1] = arguments[i];
    }
    return program_start(argv, false);
}

struct outcome
command_expect(int code, const char *const arguments[])
{
    struct outcome outcome = command_finish(command_start(arguments));

    ck_assert_msg(outcome.code == code, "pinpool %s exited with %d, not %d:\n%.*s%.*s", arguments[0],
                  outcome.code, code, QUOTED_BYTES, outcome.err, QUOTED_BYTES, outcome.out);
    return outcome;
}

json_t *
outcome_json(struct outcome outcome)
{
    static json_t *kept;
    json_error_t error;
    json_t *document = json_loads(outcome.out, JSON_REJECT_DUPLICATES, &error);

    ck_assert_msg(document, "%s in:\n%.*s", error.text, QUOTED_BYTES, outcome.out);
    if (!kept)
        kept = json_array();
    ck_assert_int_eq(json_array_append_new(kept, document), 0);
    return document;
}

int64_t
member_integer(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);

    ck_assert_msg(json_is_integer(member), "no integer is named %s", key);
    return json_integer_value(member);
}

const char *
member_string(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);

    ck_assert_msg(json_is_string(member), "no string is named %s", key);
    return json_string_value(member);
}

bool
member_boolean(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);

    ck_assert_msg(json_is_boolean(member), "no boolean is named %s", key);
    return json_is_true(member);
}

void
assert_contains(const char *text, const char *part)
{
    ck_assert_msg(strstr(text, part), "\"%s\" is not in:\n%.*s", part, QUOTED_BYTES, text);
}

void
assert_inert(const char *text)
{
    ck_assert_ptr_nonnull(setlocale(LC_CTYPE, "C.UTF-8"));
    for (const char *next = text; *next;) {
        wchar_t character;
        int bytes = mbtowc(&character, next, MB_CUR_MAX);

        if (bytes < 0 || (character != L'\n' && iswcntrl((wint_t) character)))
            ck_abort_msg("byte %#x at offset %td is not inert", (unsigned char) *next, next - text);
        next += bytes;
    }
}
