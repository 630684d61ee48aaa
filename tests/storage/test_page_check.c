/* test_page_check.c - PP_CHECKSUM and PP_POSTGRES pages, against files that this code did not write. */
#include "storage/page_check.h"
#include "tests/support/sample.h"

#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

enum {
    PAGE_BYTES = SAMPLE_PAGE_BYTES,
    PAYLOAD_BYTES = PAGE_BYTES - PAGE_CHECKSUM_BYTES,
    VERSION_1_PAGES = 4,
    VERSION_1_ZERO_PAGE = 2
};

static _Alignas(64) unsigned char page[64 * 1024];

static void
assert_sound(unsigned format, size_t page_bytes, pp_block block)
{
    ck_assert_pstr_eq(page_check(format, page, page_bytes, block), NULL);
}

static void
assert_any_changed_byte_is_noticed(unsigned format, pp_block block)
{
    for (size_t byte = 0; byte < PAGE_BYTES; byte++) {
        page[byte] ^= 1U << byte % 8;
        if (!page_check(format, page, PAGE_BYTES, block))
            ck_abort_msg("a change to byte %zu went unnoticed", byte);
        page[byte] ^= 1U << byte % 8;
    }
}

START_TEST(a_plain_page_may_hold_anything)
{
    pattern_fill(page, PAGE_BYTES, 1);
    assert_sound(0, PAGE_BYTES, 0);
    assert_sound(PP_SEGMENTED, PAGE_BYTES, 0);
}
END_TEST

START_TEST(zeros_are_sound_only_if_the_whole_page_is)
{
    unsigned format = _i ? PP_POSTGRES : PP_CHECKSUM;

    assert_sound(format, PAGE_BYTES, 7);
    assert_any_changed_byte_is_noticed(format, 7);
}
END_TEST

START_TEST(the_trailer_is_xxh3_of_the_rest_seeded_with_the_block)
{
    size_t page_bytes = (size_t) 4096 << _i;
    pp_block block = (UINT64_C(1) << 40) + 5;

    pattern_fill(page, page_bytes, 3);
    page_seal(page, page_bytes, block);

    uint64_t expected = XXH3_64bits_withSeed(page, page_bytes - 8, block);

    for (size_t i = 0; i < 8; i++)
        ck_assert_uint_eq(page[page_bytes - 8 + i], expected >> 8 * i & 0xff);
    assert_sound(PP_CHECKSUM, page_bytes, block);
    ck_assert_pstr_eq(page_check(PP_CHECKSUM, page, page_bytes, 5), "wrong checksum");
}
END_TEST

START_TEST(the_trailer_covers_every_byte)
{
    sample_read_page("checksum-v1.bin", 1, page);
    assert_sound(PP_CHECKSUM, PAGE_BYTES, 1);
    assert_any_changed_byte_is_noticed(PP_CHECKSUM, 1);
}
END_TEST

/* As docs/formats.md describes the sample. */
static void
fill_version_1_payload(unsigned char *payload, pp_block block)
{
    for (size_t i = 0; i < PAYLOAD_BYTES; i++)
        payload[i] = block == VERSION_1_ZERO_PAGE ? 0 : (i + block) % 251;
}

/* Never make the sample anew to pass this: users have such files. */
START_TEST(a_version_1_file_opens)
{
    pp_file *file;
    pp_page pinned;

    sample_copy("checksum-v1.bin", "sample");
    pool_start(NULL);

    pp_backend *backend = pool_attach();

    assert_ok(pp_open(backend, "sample", PP_RDONLY | PP_CHECKSUM, &file));
    for (pp_block block = 0; block < VERSION_1_PAGES; block++) {
        assert_ok(pp_pin(file, block, PP_SHARED, &pinned));
        fill_version_1_payload(page, block);
        ck_assert_mem_eq(pinned.data, page, PAYLOAD_BYTES);
        assert_ok(pp_release(&pinned));
    }
    assert_ok(pp_detach(backend));
    pool_stop();
}
END_TEST

START_TEST(sealing_gives_the_bytes_of_version_1)
{
    unsigned char stored[PAGE_BYTES];

    sample_read_page("checksum-v1.bin", 3, stored);
    fill_version_1_payload(page, 3);
    page_seal(page, PAGE_BYTES, 3);
    ck_assert_mem_eq(page, stored, PAGE_BYTES);
}
END_TEST

START_TEST(a_servers_pages_are_sound_only_at_their_own_block)
{
    const char *name = _i ? "postgres/frozen_index" : "postgres/mixed";

    for (pp_block block = 0; block < 2; block++) {
        sample_read_page(name, block, page);
        assert_sound(PP_POSTGRES, PAGE_BYTES, block);
        ck_assert_pstr_eq(page_check(PP_POSTGRES, page, PAGE_BYTES, block + 1), "wrong checksum");
    }
}
END_TEST

START_TEST(a_later_segment_counts_blocks_from_the_relations_start)
{
    sample_read_page("postgres/long.1", 0, page);
    assert_sound(PP_POSTGRES, PAGE_BYTES, POSTGRES_SEGMENT_PAGES);
    ck_assert_pstr_eq(page_check(PP_POSTGRES, page, PAGE_BYTES, 0), "wrong checksum");
}
END_TEST

START_TEST(a_servers_checksum_covers_every_byte)
{
    sample_read_page("postgres/frozen", 1, page);
    assert_any_changed_byte_is_noticed(PP_POSTGRES, 1);
}
END_TEST

START_TEST(without_a_checksum_the_header_is_still_checked)
{
    static const struct {
        size_t offset;
        uint16_t value;
        const char *problem;
    } cases[] = {
        {10, 0x0008, "the header has unknown flags"},
        {12, 20, "the header has impossible offsets"},
        {12, 8000, "the header has impossible offsets"},
        {14, 0, "the header says the page is unused, but it is not all zeros"},
        {14, 8200, "the header has impossible offsets"},
        {16, 8200, "the header has impossible offsets"},
        {16, 8190, "the header has impossible offsets"},
        {18, 0x4004, "the header is not that of an 8kB PostgreSQL page"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        sample_read_page("postgres/no_checksums", 0, page);
        assert_sound(PP_POSTGRES, PAGE_BYTES, i);
        memcpy(page + cases[i].offset, &cases[i].value, sizeof cases[i].value);
        ck_assert_pstr_eq(page_check(PP_POSTGRES, page, PAGE_BYTES, 0), cases[i].problem);
    }
}
END_TEST

START_TEST(checking_never_writes_to_the_page)
{
    void *read_only = shared_alloc(PAGE_BYTES);

    sample_read_page(_i ? "postgres/frozen" : "checksum-v1.bin", 0, read_only);
    ck_assert_int_eq(mprotect(read_only, PAGE_BYTES, PROT_READ), 0);
    ck_assert_ptr_null(page_check(_i ? PP_POSTGRES : PP_CHECKSUM, read_only, PAGE_BYTES, 0));
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("page_check");
    TCase *tcase = test_case(suite, "pages");

    tcase_add_test(tcase, a_plain_page_may_hold_anything);
    tcase_add_loop_test(tcase, zeros_are_sound_only_if_the_whole_page_is, 0, 2);
    tcase_add_loop_test(tcase, the_trailer_is_xxh3_of_the_rest_seeded_with_the_block, 0, 5);
    tcase_add_test(tcase, the_trailer_covers_every_byte);
    tcase_add_test(tcase, a_version_1_file_opens);
    tcase_add_test(tcase, sealing_gives_the_bytes_of_version_1);
    tcase_add_loop_test(tcase, a_servers_pages_are_sound_only_at_their_own_block, 0, 2);
    tcase_add_test(tcase, a_later_segment_counts_blocks_from_the_relations_start);
    tcase_add_test(tcase, a_servers_checksum_covers_every_byte);
    tcase_add_test(tcase, without_a_checksum_the_header_is_still_checked);
    tcase_add_loop_test(tcase, checking_never_writes_to_the_page, 0, 2);
    return suite;
}
