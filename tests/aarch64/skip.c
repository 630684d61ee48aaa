/* skip.c - leaves the tests that `skipped` names out of an emulated test program, and says so. */
#include "tests/support/harness.h"

#include <err.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
void __real__tcase_add_test(TCase *tcase, const TTest *test, int signal, int status, int first, int end);
void __wrap__tcase_add_test(TCase *tcase, const TTest *test, int signal, int status, int first, int end);
/* NOLINTEND(bugprone-reserved-identifier) */

static bool
is_skipped(const char *test)
{
    FILE *list = fopen(source_path("tests/aarch64/skipped"), "re");
    char name[256];
    char line[256];
    char lacking[256] = "";
    bool found = false;

    if (!list)
        err(EXIT_FAILURE, "tests/aarch64/skipped");
    (void) snprintf(name, sizeof name, "%s:%s", program_invocation_short_name, test);
    while (!found && fgets(line, sizeof line, list)) {
        line[strcspn(line, "\n")] = '\0';
        if (line[0] == ' ')
            found = fnmatch(line + strspn(line, " "), name, 0) == 0;
        else
            memcpy(lacking, line, sizeof line);
    }
    (void) fclose(list);
    if (found)
        (void) fprintf(stderr, "skipped: %s needs %s\n", test, lacking);
    return found;
}

void
__wrap__tcase_add_test(TCase *tcase, const TTest *test, int signal, int status, int first, int end)
{
    if (!is_skipped(test->name))
        __real__tcase_add_test(tcase, test, signal, status, first, end);
}
