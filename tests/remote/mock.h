/*
 * mock.h - the least that passes for an object store, as a child of the test. It reads the bucket "mock" from
 * the folder of that name, and says yes to every write, whatever its condition, without making it.
 */
#ifndef TESTS_REMOTE_MOCK_H
#define TESTS_REMOTE_MOCK_H

#include "tests/support/command.h"

#undef fail /* the core has its own */

#define MOCK_URL "s3://mock"
#define MOCK_KEY "mock-key"

/* Shared with the child. */
struct mock {
    int status;       /* if not 0, the answer to each request, ... */
    const char *code; /* with this error, which is a literal, ... */
    const char *unless_it_has;
};

/* Sets the AWS_* variables for it. */
struct mock *mock_start(void);

#endif
