/* transacting.c - two backends in one process. */
#include "tests/support/transacting.h"

#include <stdlib.h>
#include <string.h>

struct side me, other;

static void
use_plain_files(void)
{
    open_flags = 0;
}

static void
use_logged_files(void)
{
    open_flags = PP_LOGGED;
}

static const struct {
    const char *name;
    void (*choose)(void);
} kinds[] = {{"plain", use_plain_files}, {"logged", use_logged_files}};

void
for_each_kind_of_file(Suite *suite, void (*add_tests)(TCase *tcase))
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        TCase *tcase = test_case(suite, kinds[i].name);

        tcase_add_checked_fixture(tcase, kinds[i].choose, NULL);
        add_tests(tcase);
    }
}

void
sides_start(const char *const settings[])
{
    put_on_disk("data", ORIGINAL);
    me.backend = small_pool_start(settings);
    me.file = must_open(me.backend, "data", open_flags);
    other.backend = pool_attach();
    other.file = must_open(other.backend, "data", open_flags);
    assert_ok(pp_set(other.backend, "lock_timeout", "1ms"));
}

void
sides_end(void)
{
    assert_ok(pp_detach(other.backend));
    small_pool_end(me.backend);
}

void
sides_replace_data(const char *runs)
{
    assert_ok(pp_evict(me.file));
    put_on_disk("data", runs);
    assert_ok(pp_evict(me.file));
}

void
must_begin(void)
{
    assert_ok(pp_begin(me.backend, 0));
}

int64_t
try_append(pp_file *file, size_t length, char letter)
{
    char *bytes = malloc(length + 1);
    uint64_t offset;
    int status = bytes ? pp_append(file, memset(bytes, letter, length), length, &offset) : -ENOMEM;

    free(bytes);
    return status < 0 ? status : (int64_t) offset;
}

ssize_t
try_read(pp_file *file, uint64_t offset, size_t length)
{
    char *bytes = malloc(length + 1);
    ssize_t result = pp_pread(file, bytes, length, offset);

    free(bytes);
    return result;
}

uint64_t
size_of(pp_file *file)
{
    uint64_t bytes;

    assert_ok(pp_size(file, &bytes));
    return bytes;
}

static bool
page_is_refused(pp_block block, unsigned mode)
{
    pp_page page;
    int status = pp_pin(other.file, block, mode | PP_NOWAIT, &page);

    ck_assert_msg(status == 0 || status == -EAGAIN, "%s", pp_errmsg());
    assert_ok(pp_release(&page));
    return status < 0;
}

unsigned
lock_on_page(pp_block block)
{
    return page_is_refused(block, PP_SHARED)      ? PP_EXCLUSIVE
           : page_is_refused(block, PP_EXCLUSIVE) ? PP_SHARED
                                                  : 0;
}

static bool
end_is_refused(unsigned mode)
{
    uint64_t bytes;

    assert_ok(pp_begin(other.backend, 0));

    int status = mode == PP_SHARED ? pp_size(other.file, &bytes) : pp_append(other.file, "", 0, NULL);

    if (status < 0)
        assert_fails(status, ETIMEDOUT, "the end of data");
    assert_ok(pp_rollback(other.backend));
    return status < 0;
}

unsigned
lock_on_end(void)
{
    return end_is_refused(PP_SHARED) ? PP_EXCLUSIVE : end_is_refused(PP_EXCLUSIVE) ? PP_SHARED : 0;
}

void
assert_everywhere(const char *runs)
{
    assert_in_pool(me.file, runs);
    assert_in_pool(other.file, runs);
    assert_ok(pp_flush(other.file));
    assert_on_disk("data", runs);
}
