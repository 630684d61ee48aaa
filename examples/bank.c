/* bank.c - four processes move money between two files, and note each move in a third. Usage: bank DIR */
#include <errno.h>
#include <pinpool.h>
#include <stdio.h>

static int
credit(pp_file *account, int64_t amount)
{
    int64_t balance = 0; /* of a file that is still empty */
    ssize_t status = pp_pread(account, &balance, sizeof balance, 0);

    balance += amount;
    return (int) (status < 0 ? status : pp_pwrite(account, &balance, sizeof balance, 0));
}

static int
teller(pp_backend *backend, int index, void *arg)
{
    const char *const *names = arg;
    int from = index % 2, to = 1 - from, status = 0;
    pp_file *files[3];
    char line[64];

    for (int i = 0; status == 0 && i < 3; i++)
        status = pp_open(backend, names[i], PP_CREATE | PP_LOGGED, &files[i]);
    for (int amount = index + 1; status == 0 && amount <= 1000; amount += 4) {
        int length = snprintf(line, sizeof line, "%d from %s to %s\n", amount, names[from], names[to]);

        do { /* All three files change, or none does, even if this process is killed or the power fails. */
            if ((status = pp_begin(backend, 0)) == 0 && (status = credit(files[from], -amount)) >= 0 &&
                (status = credit(files[to], amount)) >= 0)
                status = pp_append(files[2], line, (size_t) length, NULL);
            status = status < 0 ? (pp_rollback(backend), status) : pp_commit(backend);
        } while (status == -EDEADLK);
        if (status == 0 && (status = pp_await(backend, PP_LATEST, 0)) == 0)
            dprintf(1, "%s", line); /* a receipt, now that the move is on disk */
    }
    if (status < 0)
        (void) fprintf(stderr, "%s\n", pp_errmsg());
    return status < 0;
}

int
main(int argc, char **argv)
{
    const char *names[] = {"checking", "savings", "journal"};
    int failed = pp_run(argc > 1 ? argv[1] : "bank-pool", NULL, 4, teller, names);

    if (failed < 0)
        (void) fprintf(stderr, "%s\n", pp_errmsg());
    return failed != 0;
}
