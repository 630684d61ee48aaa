/* hello.c - four processes add to one counter. One is killed mid-edit, and its edit is undone. */
#include <pinpool.h>
#include <signal.h>
#include <stdio.h>

static int
work(pp_backend *backend, int index, void *name)
{
    pp_file *file;
    pp_page page;
    void *bytes;

    if (pp_open(backend, name, PP_CREATE, &file) || pp_pwrite(file, "", 1, sizeof(int)) < 0 || /* room */
        pp_pin(file, 0, PP_EXCLUSIVE, &page) || pp_edit(&page, 0, sizeof(int), &bytes))
        return fprintf(stderr, "%s\n", pp_errmsg());
    int count = ++*(int *) bytes;
    if (index == 0)
        (void) raise(SIGKILL); /* holding the lock, with the page changed */
    printf("worker %d counted to %d\n", index, count);
    return pp_commit(backend) || pp_release(&page);
}

int
main(int argc, char **argv)
{
    int lost = pp_run(argc > 1 ? argv[1] : "hello-pool", NULL, 4, work, "counter");
    if (lost < 0)
        (void) fprintf(stderr, "%s\n", pp_errmsg());
    return lost != 1;
}
