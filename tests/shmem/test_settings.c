/* test_settings.c - pinpool.conf and `-c`: the forms that read alike, and the messages for the rest. */
#include "base/conf.h"
#include "shmem/settings.h"
#include "tests/support/harness.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define COUNT(array) ((int) (sizeof(array) / sizeof(array)[0]))

#define TWICE(text) text text

static struct settings settings;

static void
write_conf(const char *bytes, size_t length)
{
    FILE *file = fopen("pinpool.conf", "we");

    ck_assert(file && fwrite(bytes, 1, length, file) == length && fclose(file) == 0);
}

static int
load(const char *const overrides[])
{
    return settings_load(&settings, AT_FDCWD, "DIR", overrides);
}

static int
load_text(const char *text)
{
    write_conf(text, strlen(text));
    return load(NULL);
}

static const char *
shown(const char *name)
{
    static char value[SETTING_TEXT_BYTES];
    const char *next;

    for (size_t i = 0; (next = settings_show(&settings, i, value)); i++)
        if (strcmp(next, name) == 0)
            return value;
    return "no such setting";
}

static const char *
source_text(const char *relative)
{
    static char text[1 << 16];
    FILE *file = fopen(source_path(relative), "re");

    ck_assert_msg(file, "cannot open %s", relative);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    ck_assert_int_eq(fclose(file), 0);
    return text;
}

/* ---- What is accepted ---- */

START_TEST(defaults_apply_without_a_file)
{
    assert_ok(load(NULL));
    ck_assert_uint_eq(settings.page_size, 8192);
    ck_assert_uint_eq(settings.shared_buffers, 16384);
    ck_assert_uint_eq(settings.io_combine_limit, 16);
    ck_assert_uint_eq(settings.segment_size, 131072);
    ck_assert_uint_eq(settings.checkpoint_timeout, 300000);
    ck_assert_uint_eq(settings.huge_pages, HUGE_PAGES_TRY);
    ck_assert_str_eq(settings_io_method_name(settings.io_method), "auto");
}
END_TEST

static const char *const same_files[] = {
    "shared_buffers = 1536MB\nio_method = sync\n",
    "shared_buffers=1536MB\nio_method=sync",
    "shared_buffers = 1536MB\r\nio_method = sync\r\n",
    "shared_buffers = 1536MB\rio_method = sync\r",
    "\xef\xbb\xbfshared_buffers = 1536MB\nio_method = sync\n",
    "\n  \n\t shared_buffers\t=\t1536MB  \n    io_method = sync\n\n",
    "# caf\xe9 isn't UTF-8\nshared_buffers = 1536MB # it's \"big\"\nio_method = sync#none\n",
    "shared_buffers = '1536MB' # quoted\nio_method = \" sync \"\n",
    "shared_buffers 1536MB\nio_method 'sync'\n",
    "SHARED_BUFFERS = 1536mb\nIo_Method = SYNC\n",
    "shared_buffers = 1.5 GB\nio_method = sync\n",
    "\u00a0shared_buffers\u00a0=\u00a01.5\u00a0GB\u00a0\nio_method\u00a0sync\n",
    "shared_buffers = 1.5GiB\nio_method = sync\n",
    "shared_buffers = 196608\nio_method = sync\n",
    "shared_buffers = 1\nio_method = worker\nshared_buffers = 1536MB\nio_method = sync\n",
};

START_TEST(every_way_to_write_a_file_reads_the_same)
{
    assert_ok(load_text(same_files[_i]));
    ck_assert_uint_eq(settings.shared_buffers, 196608);
    ck_assert_uint_eq(settings.io_method, IO_METHOD_SYNC);
}
END_TEST

static const struct {
    const char *option, *name, *normal;
} normal_forms[] = {
    {"shared_buffers=16", "shared_buffers", "128kB"},
    {"shared_buffers=8TB", "shared_buffers", "8TB"},
    {"shared_buffers=143kB", "shared_buffers", "136kB"},
    {"shared_buffers=.25g", "shared_buffers", "256MB"},
    {"page_size=65536", "page_size", "64kB"},
    {"segment_size=24576B", "segment_size", "24kB"},
    {"checkpoint_timeout=1.5min", "checkpoint_timeout", "90s"},
    {"checkpoint_timeout=24 h", "checkpoint_timeout", "1d"},
    {"lock_timeout=0.1s", "lock_timeout", "100ms"},
    {"lock_timeout=0.01ms", "lock_timeout", "1ms"},
    {"lock_timeout=0s", "lock_timeout", "0"},
    {"io_direct=TRUE", "io_direct", "on"},
    {"huge_pages=no", "huge_pages", "off"},
    {" PRIVATE 1 ", "private", "on"},
};

START_TEST(values_are_shown_in_normal_form)
{
    assert_ok(load(SETTINGS(normal_forms[_i].option)));
    ck_assert_str_eq(shown(normal_forms[_i].name), normal_forms[_i].normal);
}
END_TEST

START_TEST(sizes_follow_a_page_size_that_comes_later)
{
    assert_ok(load_text("shared_buffers = 1MB\npage_size = 64kB\n"));
    ck_assert_uint_eq(settings.shared_buffers, 16);
    ck_assert_uint_eq(settings.io_combine_limit, 2);
    ck_assert_uint_eq(settings.segment_size, 16384);
    ck_assert_uint_eq(settings.edit_log_size, 16);

    assert_ok(load(SETTINGS("page_size=4kB")));
    ck_assert_uint_eq(settings.shared_buffers, 256);
}
END_TEST

START_TEST(options_override_the_file_and_each_other)
{
    assert_fails(load_text("max_files = 7\nio_workers = 99\n"), EINVAL, "line 2");
    assert_ok(load(SETTINGS("io_workers=4", "io_workers=5")));
    ck_assert_uint_eq(settings.max_files, 7);
    ck_assert_uint_eq(settings.io_workers, 5);
}
END_TEST

START_TEST(backend_changes_only_its_own_settings)
{
    assert_ok(load(NULL));
    assert_ok(settings_set_for_backend(&settings, "LOCK_TIMEOUT", "2s"));
    assert_ok(settings_set_for_backend(&settings, "io_combine_limit", "1MB"));
    assert_ok(settings_set_for_backend(&settings, "effective_io_concurrency", "0"));

    assert_fails(settings_set_for_backend(&settings, "io_combine_limit", "2MB"), EINVAL, "8kB to 1MB");
    assert_fails(settings_set_for_backend(&settings, "page_size", "4kB"), EINVAL, "when the pool starts");
    assert_fails(settings_set_for_backend(&settings, "lock_timout", "1"), EINVAL, "\"lock_timeout\"");
    ck_assert_uint_eq(settings.lock_timeout, 2000);
    ck_assert_uint_eq(settings.io_combine_limit, 128);
    ck_assert_uint_eq(settings.effective_io_concurrency, 0);
    ck_assert_uint_eq(settings.page_size, 8192);
}
END_TEST

/* ---- What is refused ---- */

static const struct {
    const char *line, *message;
} bad_lines[] = {
    {"shared_buffers = 15", "shared_buffers = 15: must be from 128kB to 8TB (16 to 1073741824 pages)"},
    {"shared_buffers = 4294967312", "must be from 128kB to 8TB"},
    {"shared_buffers = 16777217TB", "must be from 128kB to 8TB"},
    {"max_backends = 18446744073709551617", "must be from 1 to 1024"},
    {"lock_timeout = -1", "must be from 0 to 2147483647ms"},
    {"checkpoint_timeout = 5", "must be from 10ms to 1d"},
    {"page_size = 12kB", "must be a power of two from 4kB to 64kB"},
    {"segment_size = 12kB", "must be a multiple of page_size (8kB)"},
    {"segment_size = 8.0001kB", "must be a multiple of page_size"},
    {"shared_buffers = 1,5GB", "a comma is ambiguous"},
    {"shared_buffers = 128.5", "B, kB, MB, GB or TB"},
    {"shared_buffers = 30s", "B, kB, MB, GB or TB"},
    {"shared_buffers = MB", "expected a whole number"},
    {"checkpoint_timeout = 5m", "ms, s, min, h or d"},
    {"max_files = 1k", "expected a whole number"},
    {"io_method = aio", "must be auto, sync, worker or io_uring"},
    {"io_direct = maybe", "must be off or on"},
    {"io_direct", "io_direct has no value"},
    {"io_method = 'sync", "no closing quote"},
    {"io_method = 'sync' worker", "unexpected \"worker\""},
    {"shared_buffers = \u20181GB\u2019", "not ASCII"},
    {"= 5", "expected name=value"},
    {"shared_bufers = 1GB", "unknown setting \"shared_bufers\"; the nearest is \"shared_buffers\""},
    {"DEBUG_IO_DIRECT = on", "the nearest is \"io_direct\""},
    {"max_files = " TWICE(TWICE("0000000000000000000000000000000000000000000000000000000000000001")),
     "at most 255 bytes"},
};

START_TEST(bad_line_is_named_with_its_number_and_cause)
{
    char text[512];

    (void) snprintf(text, sizeof text, "# first\r\n\r\n%s\r\nio_workers = 2\r\n", bad_lines[_i].line);
    assert_fails(load_text(text), EINVAL, bad_lines[_i].message);
    assert_fails(load(NULL), EINVAL, "DIR/pinpool.conf, line 3: ");
}
END_TEST

START_TEST(bad_option_gets_the_same_cause_and_no_line)
{
    assert_fails(load(SETTINGS(bad_lines[_i].line)), EINVAL, bad_lines[_i].message);
    ck_assert_ptr_null(strstr(pp_errmsg(), "pinpool.conf"));
}
END_TEST

START_TEST(file_of_one_megabyte_is_the_largest)
{
    static char text[CONF_MAX_FILE_BYTES + 1] = "max_files = 7";

    memset(text + strlen(text), '\n', sizeof text - strlen(text));
    write_conf(text, sizeof text - 1);
    assert_ok(load(NULL));
    ck_assert_uint_eq(settings.max_files, 7);

    write_conf(text, sizeof text);
    assert_fails(load(NULL), EINVAL, "limit of 1MB");
}
END_TEST

START_TEST(utf16_is_refused_by_name)
{
    write_conf("\xff\xfep\0r\0i\0", 8);
    assert_fails(load(NULL), EINVAL, "UTF-16");
}
END_TEST

START_TEST(what_is_not_a_file_is_refused_without_waiting)
{
    ck_assert_int_eq(mkfifo("pinpool.conf", 0600), 0);
    assert_fails(load(NULL), EINVAL, "is a FIFO");

    ck_assert(unlink("pinpool.conf") == 0 && mkdir("pinpool.conf", 0700) == 0);
    assert_fails(load(NULL), EINVAL, "is a directory");

    ck_assert(rmdir("pinpool.conf") == 0 && symlink("nowhere", "pinpool.conf") == 0);
    assert_fails(load(NULL), ENOENT, "cannot open DIR/pinpool.conf");
}
END_TEST

/* ---- The manual ---- */

START_TEST(sample_file_shows_the_true_defaults)
{
    const char *sample = source_text("packaging/pinpool.conf");
    struct settings defaults;
    char value[SETTING_TEXT_BYTES];
    const char *name;

    assert_ok(settings_load(&defaults, -1, "DIR", NULL));
    for (size_t i = 0; (name = settings_show(&defaults, i, value)); i++) {
        char start[CONF_WORD_BYTES];

        (void) snprintf(start, sizeof start, "\n#%s = ", name);

        const char *line = strstr(sample, start);

        ck_assert_msg(line, "the sample lacks %s", name);
        write_conf(line + 2, strcspn(line + 2, "\n"));
        assert_ok(load(NULL));
        ck_assert_str_eq(shown(name), value);
    }
}
END_TEST

static const char *const manuals[] = {"docs/settings.md", "man/pinpool.conf.5"};

START_TEST(manual_names_every_setting)
{
    const char *manual = source_text(manuals[_i]);
    char value[SETTING_TEXT_BYTES];
    const char *name;

    assert_ok(load(NULL));
    for (size_t i = 0; (name = settings_show(&settings, i, value)); i++)
        ck_assert_msg(strstr(manual, name), "%s lacks %s", manuals[_i], name);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("settings");
    TCase *tcase = test_case(suite, "settings");

    tcase_add_test(tcase, defaults_apply_without_a_file);
    tcase_add_loop_test(tcase, every_way_to_write_a_file_reads_the_same, 0, COUNT(same_files));
    tcase_add_loop_test(tcase, values_are_shown_in_normal_form, 0, COUNT(normal_forms));
    tcase_add_test(tcase, sizes_follow_a_page_size_that_comes_later);
    tcase_add_test(tcase, options_override_the_file_and_each_other);
    tcase_add_test(tcase, backend_changes_only_its_own_settings);
    tcase_add_loop_test(tcase, bad_line_is_named_with_its_number_and_cause, 0, COUNT(bad_lines));
    tcase_add_loop_test(tcase, bad_option_gets_the_same_cause_and_no_line, 0, COUNT(bad_lines));
    tcase_add_test(tcase, file_of_one_megabyte_is_the_largest);
    tcase_add_test(tcase, utf16_is_refused_by_name);
    tcase_add_test(tcase, what_is_not_a_file_is_refused_without_waiting);
    tcase_add_test(tcase, sample_file_shows_the_true_defaults);
    tcase_add_loop_test(tcase, manual_names_every_setting, 0, COUNT(manuals));
    return suite;
}
