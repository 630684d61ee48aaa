/* test_heap_debug.c - dangling rows. In every build, this program has a heap reader with PINPOOL_DEBUG. */
#include "contrib/postgres/heap.h"
#include "tests/support/sample.h"

#include <setjmp.h>
#include <signal.h>

static sigjmp_buf after_fault;

static void
on_fault(int signal_number)
{
    siglongjmp(after_fault, signal_number);
}

static bool
is_readable(const volatile unsigned char *bytes)
{
    struct sigaction action = {.sa_handler = on_fault};
    struct sigaction before;
    volatile bool readable = false;

    ck_assert_int_eq(sigaction(SIGSEGV, &action, &before), 0);
    if (sigsetjmp(after_fault, 1) == 0) {
        (void) *bytes;
        readable = true;
    }
    ck_assert_int_eq(sigaction(SIGSEGV, &before, NULL), 0);
    return readable;
}

START_TEST(a_borrowed_row_faults_once_the_scan_has_left_its_page)
{
    struct heap_slot slot = {.mode = HEAP_SLOT_BORROWS};
    struct heap_scan *scan;
    pp_file *file;

    sample_copy("postgres/frozen", "table");
    pool_start(SETTINGS("shared_buffers=16"));

    pp_backend *backend = pool_attach();

    assert_ok(pp_open(backend, "table", PP_POSTGRES, &file));
    assert_ok(heap_scan_range(file, 0, PP_END, 0, &scan));
    ck_assert_int_eq(heap_scan_next(scan, &slot), 1);

    const unsigned char *first = slot.row.data;

    ck_assert_uint_eq(first[0], 1);
    while (heap_scan_next(scan, &slot) == 1) {
        ck_assert(is_readable(slot.row.data));
        ck_assert_int_eq(is_readable(first), slot.row.block == 0);
    }
    ck_assert(!is_readable(first));

    assert_ok(heap_scan_close(scan));
    assert_ok(pp_detach(backend));
    pool_stop();
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("heap_debug");

    tcase_add_test(test_case(suite, "slots"), a_borrowed_row_faults_once_the_scan_has_left_its_page);
    return suite;
}
