/* command.h - runs the pinpool command for a test. A program that uses it links with jansson. */
#ifndef TESTS_SUPPORT_COMMAND_H
#define TESTS_SUPPORT_COMMAND_H

#include "tests/support/program.h"

#include <jansson.h>

#define ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* `arguments` is NULL-ended, and follows the program's name. Its stdin is /dev/null. */
struct running_command command_start(const char *const arguments[]);
/* Asserts the exit code. */
struct outcome command_expect(int code, const char *const arguments[]);

#define pinpool(...) command_finish(command_start(ARGUMENTS(__VA_ARGS__)))
#define pinpool_exits(code, ...) command_expect((code), ARGUMENTS(__VA_ARGS__))
#define pinpool_ok(...) pinpool_exits(0, __VA_ARGS__)

/* Asserts that stdout is one JSON document. */
json_t *outcome_json(struct outcome outcome);
/* Each asserts that the member is there, with that type. */
int64_t member_integer(const json_t *object, const char *key);
const char *member_string(const json_t *object, const char *key);
bool member_boolean(const json_t *object, const char *key);

void assert_contains(const char *text, const char *part);
/* Valid UTF-8, with no control character but the newline. */
void assert_inert(const char *text);

#endif
