/* arena.c - sets up the data directory, finds PostgreSQL, and runs contestants' programs. */
#include "bench/driver/arena.h"

#include "bench/trial/layout.h"
#include "bench/trial/system.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TRIAL_LIMIT_SECONDS = 600
};

/* The process group of the trial in progress, or 0. */
static volatile sig_atomic_t running_group;

/* A trial that hangs is killed. An interrupt takes the trial with it: pools and servers stop on SIGINT. */
static void
on_signal(int number)
{
    if (running_group != 0)
        kill(-running_group, number == SIGALRM ? SIGKILL : SIGINT);
    if (number != SIGALRM)
        _exit(128 + number);
}

/* The default is in a directory that anyone can write, so one that was there before may not be ours. */
static void
make_dir(const char *path, uid_t user, gid_t group)
{
    struct stat dir;

    if (mkdir(path, 0755) == 0 ? chown(path, user, group) != 0 || chmod(path, 0755) != 0 : errno != EEXIST)
        trial_fail("cannot make %s: %s", path, strerror(errno));
    if (lstat(path, &dir) != 0 || !S_ISDIR(dir.st_mode) || dir.st_uid != user)
        trial_fail("%s is not a directory of user %d", path, (int) user);
}

static void
choose_server_user(struct arena *arena)
{
    const struct passwd *user = geteuid() == 0 ? getpwnam("nobody") : NULL;

    arena->server_user = user != NULL ? user->pw_uid : geteuid();
    arena->server_group = user != NULL ? user->pw_gid : getegid();
}

/* Leaves postgres_major 0 if there is no server. */
static void
find_postgres(struct arena *arena)
{
    struct trial *blank = &arena->blank;
    const char *pg_config = arena->options->pg_config;
    const char *extension = arena->options->extension;
    char path[PATH_MAX];
    char output[MESSAGE_BYTES];

    if (!process_capture((const char *[]){pg_config, "--bindir", NULL}, blank->postgres_bin, PATH_MAX) ||
        access(FORMAT(path, "%s/postgres", blank->postgres_bin), X_OK) != 0 ||
        !process_capture((const char *[]){pg_config, "--version", NULL}, arena->postgres_version, NAME_BYTES))
        return;
    blank->postgres_major =
        (unsigned) strtoul(arena->postgres_version + strcspn(arena->postgres_version, " "), NULL, 10);
    FORMAT(blank->postgres_dir, "%s/postgres-%u", blank->data_dir, blank->postgres_major);
    make_dir(blank->postgres_dir, arena->server_user, arena->server_group);

    /* A copy, since the server's user may not be able to reach the build directory. */
    FORMAT(path, "%s/" EXTENSION_FILE, blank->postgres_dir);
    if (*extension != '\0' && !process_capture((const char *[]){"install", "-T", "--", extension, path, NULL},
                                               output, sizeof output))
        trial_fail("cannot copy %s to %s", extension, path);
}

void
arena_open(struct arena *arena, const struct options *options)
{
    struct trial *blank = &arena->blank;
    char path[PATH_MAX];

    *arena = (struct arena){.options = options, .file_pages = 2 * GB_PAGES / options->shrink};
    if (realpath("/proc/self/exe", path) == NULL)
        trial_fail("cannot find the benchmark's programs: %s", strerror(errno));
    FORMAT(arena->programs_dir, "%s/contestants", dirname(path));
    FORMAT(blank->build_dir, "%s/../..", arena->programs_dir);

    make_dir(options->data_dir, geteuid(), getegid());
    make_dir(FORMAT(path, "%s/shrink-%u", options->data_dir, options->shrink), geteuid(), getegid());
    if (realpath(path, blank->data_dir) == NULL)
        trial_fail("cannot resolve %s: %s", path, strerror(errno));
    FORMAT(blank->path, "%s/" TRIAL_FILE, blank->data_dir);
    FORMAT(blank->settings, "%s", options->settings);
    blank->duration_ns = (uint64_t) options->trial_ms * 1000000;

    /* Stays open, and so locked, until the driver exits. */
    if (flock(file_open(blank->path, O_RDWR | O_CREAT), LOCK_EX | LOCK_NB) != 0)
        trial_fail("another benchmark is running in %s", blank->data_dir);
    choose_server_user(arena);
    if (chown(blank->path, arena->server_user, arena->server_group) != 0)
        trial_fail("cannot give %s to the server's user: %s", blank->path, strerror(errno));

    int direct_fd = open(blank->path, O_RDONLY | O_DIRECT);

    arena->has_direct_io = direct_fd >= 0 && close(direct_fd) == 0;
    find_postgres(arena);

    struct sigaction action = {.sa_handler = on_signal};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
}

static bool
run_program(const char *path, const char *library_dir, const char *trial_path)
{
    pid_t pid = process_fork();

    if (pid == 0) {
        setpgid(0, 0);
        (void) signal(SIGTTOU, SIG_IGN);
        setenv("LD_LIBRARY_PATH", library_dir, 1);
        execl(path, path, trial_path, (char *) NULL);
        trial_fail("cannot run %s: %s", path, strerror(errno));
    }
    setpgid(pid, pid);
    running_group = pid;
    alarm(TRIAL_LIMIT_SECONDS);

    bool succeeded = process_wait(pid);

    alarm(0);
    running_group = 0;
    return succeeded;
}

void
arena_run(const struct arena *arena, const char *program, const char *library_dir, struct trial *trial)
{
    const char *trial_path = arena->blank.path;
    int fd = file_open(trial_path, O_RDWR);
    char path[PATH_MAX];

    if (pwrite(fd, trial, sizeof *trial, 0) != sizeof *trial)
        trial_fail("cannot write %s: %s", trial_path, strerror(errno));

    bool succeeded =
        run_program(FORMAT(path, "%s/%s", arena->programs_dir, program), library_dir, trial_path);

    if (pread(fd, trial, sizeof *trial, 0) != sizeof *trial)
        trial_fail("cannot read %s: %s", trial_path, strerror(errno));
    close(fd);
    if (!succeeded && trial->outcome == OUTCOME_FINE) {
        trial->outcome = OUTCOME_FAILED;
        FORMAT(trial->message, "%s crashed, or ran for more than %d seconds", program, TRIAL_LIMIT_SECONDS);
    }
}
