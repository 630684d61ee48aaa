/* test_backup_load.c - backups beside transfers, truncates, renames and unlinks: each is one moment. */
#include "tests/support/backups.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    ACCOUNTS = 24, /* in each of two files, one to a page */
    STEPS = 10,
    CHILDREN = 3
};

struct payment {
    uint32_t from, to;
};

static struct board {
    AO_t stop;
    AO_t done[CHILDREN];
} * board;

static int
add_to(pp_file *file, pp_block block, int64_t amount)
{
    pp_page page;
    int64_t balance;
    void *bytes;
    int status = pp_pin(file, block, PP_EXCLUSIVE, &page);

    if (status < 0)
        return status;
    memcpy(&balance, page.data, sizeof balance);
    balance += amount;
    if ((status = pp_edit(&page, 0, sizeof balance, &bytes)) == 0)
        memcpy(bytes, &balance, sizeof balance);
    pp_release(&page);
    return status;
}

static int
make_transfers(void *done)
{
    uint64_t random = test_seed(1) + (uint64_t) ((AO_t *) done - board->done);

    assert_ok(pp_attach(NULL, &backend));

    pp_file *plain = must_open(backend, "debtors", PP_LOGGED);
    pp_file *sealed = must_open(backend, "creditors", PP_LOGGED | PP_SEGMENTED | PP_CHECKSUM);
    pp_file *journal = must_open(backend, "journal", PP_LOGGED);

    for (; !word_load(&board->stop); word_add(done, 1)) {
        struct payment transfer = {test_random(&random) % ACCOUNTS, test_random(&random) % ACCOUNTS};

        assert_ok(pp_begin(backend, 0));
        assert_ok(add_to(plain, transfer.from, -1));
        assert_ok(add_to(sealed, transfer.to, 1));
        assert_ok(pp_append(journal, &transfer, sizeof transfer, NULL));
        assert_ok(pp_commit(backend));
        if (test_random(&random) % 16 == 0)
            assert_ok(pp_flush(transfer.to % 2 ? plain : sealed));
    }
    return pp_detach(backend);
}

/* The balances must be exactly what the journal makes them. Returns its length. */
static uint64_t
check_transfers(void)
{
    int64_t expected[2][ACCOUNTS] = {0};
    FILE *journal = fopen("journal", "re");
    struct payment transfer;
    uint64_t count = 0;

    for (; fread(&transfer, sizeof transfer, 1, journal) == 1; count++) {
        expected[0][transfer.from % ACCOUNTS]--;
        expected[1][transfer.to % ACCOUNTS]++;
    }
    (void) fclose(journal);
    for (int i = 0; i < 2 * ACCOUNTS; i++) {
        char path[PATH_BYTES] = "debtors";
        int account = i / 2;
        int fd = open(i % 2 ? path_of_segment(path, "creditors", (uint64_t) account / 4) : path, O_RDONLY);
        int64_t balance;

        ck_assert_int_eq(pread(fd, &balance, 8, (off_t) (i % 2 ? account % 4 : account) * PAGE), 8);
        ck_assert_int_eq(balance, expected[i % 2][account]);
        close(fd);
    }
    return count;
}

static char
letter_of(uint64_t step)
{
    return (char) ('a' + step / STEPS % 26);
}

static void
take_step(uint64_t step, pp_file **file)
{
    switch (step % STEPS) {
    case 0:
    case 5:
        *file = make_logged(step % STEPS ? "long" : "new", step % STEPS ? PP_SEGMENTED : 0, 0, 0);
        break;
    case 1:
    case 6:
        assert_ok(pp_begin(backend, 0)); /* or each page would be a commit, and a moment, of its own */
        must_write(*file, 0, 20000, letter_of(step));
        assert_ok(pp_commit(backend));
        break;
    case 2:
        assert_ok(pp_truncate(*file, 5000));
        break;
    case 3:
        assert_ok(step / STEPS % 2 ? pp_evict(*file) : 0);
        assert_ok(pp_close(*file));
        break;
    case 4:
        assert_ok(pp_rename(backend, "new", "current"));
        break;
    case 7:
        assert_ok(pp_close(*file));
        assert_ok(pp_unlink(backend, "long", PP_SEGMENTED));
        break;
    case 8:
        assert_ok(pp_rename(backend, "current", "sub/away"));
        break;
    default:
        assert_ok(pp_rename(backend, "sub/away", "current"));
    }
}

/* Each step's number is committed before the step is taken. */
static int
change_names(void *done)
{
    assert_ok(pp_attach(NULL, &backend));

    pp_file *counter = must_open(backend, "step", PP_LOGGED);
    pp_file *file = NULL;

    for (uint64_t step = 0; !word_load(&board->stop); step++, word_add(done, 1)) {
        ck_assert_int_eq(pp_pwrite(counter, &step, sizeof step, 0), sizeof step);
        take_step(step, &file);
    }
    return pp_detach(backend);
}

/* Do the files look as they should after that step? */
static bool
is_after(uint64_t step)
{
    static const char *const paths[] = {"new", "current", "sub/away", "long", "long.1"};
    enum {
        NONE = -1
    };
    static const int sizes[STEPS][5] = {{0, 5000, NONE, NONE, NONE},     {20000, 5000, NONE, NONE, NONE},
                                        {5000, 5000, NONE, NONE, NONE},  {5000, 5000, NONE, NONE, NONE},
                                        {NONE, 5000, NONE, NONE, NONE},  {NONE, 5000, NONE, 0, NONE},
                                        {NONE, 5000, NONE, 16384, 3616}, {NONE, 5000, NONE, NONE, NONE},
                                        {NONE, NONE, 5000, NONE, NONE},  {NONE, 5000, NONE, NONE, NONE}};

    for (int i = 0; i < 5; i++) {
        int size = sizes[step % STEPS][i];
        char runs[32] = "";

        if (size > 0)
            (void) snprintf(runs, sizeof runs, "%c%d", letter_of(i == 1 ? step - 4 : step), size);
        if (strcmp(runs_on_disk(paths[i]), size == NONE ? "missing" : runs) != 0)
            return false;
    }
    return true;
}

static void
check_names(void)
{
    int fd = open("step", O_RDONLY);
    uint64_t step;

    ck_assert_int_eq(read(fd, &step, sizeof step), sizeof step);
    close(fd);
    ck_assert_msg(is_after(step) || is_after(step - 1), "not as at step %d:\n%s", (int) step,
                  program_exits(0, "ls", "-lR"));
}

START_TEST(each_backup_under_transfers_and_name_changes_is_one_moment)
{
    pid_t children[CHILDREN];
    struct io_mode mode;

    if (!io_mode_get(2 + _i, &mode))
        return;
    board = shared_alloc(sizeof *board);
    source_start(mode.direct);
    assert_ok(mkdir("sub", 0777));
    assert_ok(pp_extend(make_logged("debtors", 0, 0, 0), ACCOUNTS, NULL));
    assert_ok(pp_extend(make_logged("creditors", PP_SEGMENTED | PP_CHECKSUM, 0, 0), ACCOUNTS, NULL));
    make_logged("journal", 0, 0, 0);
    make_logged("step", 0, 0, 0);
    for (int i = 0; i < CHILDREN; i++)
        children[i] = child_start(i ? make_transfers : change_names, &board->done[i]);
    while (word_load(&board->done[0]) < STEPS)
        test_pause();
    for (int round = getenv("PINPOOL_TORTURE") ? 300 : 3; round > 0; round--) {
        uint64_t acknowledged = word_load(&board->done[1]) + word_load(&board->done[2]);

        pinpool_ok("backup", "../copy");
        assert_ok(chdir("../copy"));
        ck_assert_uint_ge(check_transfers(), acknowledged);
        check_names();
        pinpool_ok("scan", "--checksum", "--segmented", "-c", "page_size=4kB", "-c", "segment_size=16kB",
                   "-c", "shared_buffers=64", "creditors");
        assert_ok(chdir("../data"));
        program_exits(0, "rm", "-r", "../copy");
    }
    word_store(&board->stop, true);
    for (int i = 0; i < CHILDREN; i++)
        child_join(children[i]);
}
END_TEST

Suite *
test_suite(void)
{
    Suite *suite = suite_create("backup_load");
    TCase *load = test_case(suite, "load");

    tcase_add_checked_fixture(load, NULL, source_stop);
    tcase_add_loop_test(load, each_backup_under_transfers_and_name_changes_is_one_moment, 0, 2);
    return suite;
}
