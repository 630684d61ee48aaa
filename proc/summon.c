/* summon.c - starts a pool from inside a program about which nothing is known. */
#include "proc/summon.h"

#include "base/error.h"
#include "proc/directory.h"
#include "proc/launcher.h"
#include "proc/verdict.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The directory and the settings follow it, and the verdict goes to DAEMON_VERDICT_FD. */
static const char summons[] = "pinpool: launcher in";

/* glibc gives constructors the arguments of main(). This one runs before the program's own. */
__attribute__((constructor(101))) static void
answer_summons(int argc, char **argv)
{
    if (argc < 2 || strcmp(argv[0], summons) != 0)
        return;
    /* Anybody can choose argv[0], and must not get a pool with the rights of a set-user-ID program. */
    if (getauxval(AT_SECURE)) {
        verdict_send(DAEMON_VERDICT_FD, fail(EPERM, "a process with borrowed privileges cannot start a pool; "
                                                    "use \"pinpool start\""));
        _exit(EXIT_FAILURE);
    }
    prctl(PR_SET_NAME, "pinpool");
    _exit(launcher_become_daemon(
        &(struct launch){.dir = argv[1], .settings = (const char *const *) argv + 2, .on_demand = true},
        DAEMON_VERDICT_FD));
}

static bool
is_program(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* A name for posix_spawnp(), or NULL. */
static const char *
find_program(char path[PATH_MAX])
{
    static const char itself[] = "/proc/thread-self/exe";
    static const char *const places[] = {"pinpool", "../bin/pinpool"};
    const char *chosen = secure_getenv("PINPOOL_PROGRAM");
    struct link_map *object = NULL;
    char origin[PATH_MAX];

    if (chosen && *chosen)
        return chosen;
    if (!dladdr1(summons, &(Dl_info){0}, (void **) &object, RTLD_DL_LINKMAP) || !*object->l_name) {
        if (is_program(itself))
            return itself;
    } else if (dlinfo(object, RTLD_DI_ORIGIN, origin) == 0) {
        for (size_t i = 0; i < sizeof places / sizeof *places; i++)
            if (snprintf(path, PATH_MAX, "%s/%s", origin, places[i]) < PATH_MAX && is_program(path))
                return path;
    }
    return getauxval(AT_SECURE) ? NULL : "pinpool";
}

/* Returns an errno. The child has no descriptor but the pipe, and no signal blocked or ignored. */
static int
spawn_afresh(const char *program, char *const argv[], int pipe, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigset_t all;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);

    int error = posix_spawn_file_actions_adddup2(&actions, pipe, DAEMON_VERDICT_FD);

    for (int fd = STDIN_FILENO; !error && fd < DAEMON_VERDICT_FD; fd++)
        error = posix_spawn_file_actions_addclose(&actions, fd);
    if (!error)
        error = posix_spawn_file_actions_addclosefrom_np(&actions, DAEMON_VERDICT_FD + 1);
    if (!error)
        error = posix_spawnp(child, program, &actions, &attributes, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static int
run_and_hear(char *const argv[])
{
    char path[PATH_MAX];
    const char *program = find_program(path);
    pid_t child;
    int ends[2];
    int status = verdict_pipe(ends);

    if (status < 0)
        return status;

    int error = program ? spawn_afresh(program, argv, ends[1], &child) : ENOENT;

    close(ends[1]);
    if (error) {
        status = fail_os(error, "cannot run %s to start a pool (PINPOOL_PROGRAM can say where it is)",
                         program ? program : "pinpool");
    } else {
        /* It exits once it has forked the launcher. The program's own SIGCHLD handler may reap it first. */
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
        status = verdict_receive(ends[0], "the launcher");
        if (status == -ESHUTDOWN)
            status = fail(ENOEXEC, "%s started no pool, or is older than this library (" PP_VERSION "): %s",
                          program, error_message());
    }
    close(ends[0]);
    return status;
}

int
summon_launcher(const char *dir, const char *const settings[])
{
    char absolute[PATH_MAX];
    size_t count = 0;
    uid_t owner;
    int status = launcher_locate(dir, absolute);

    if (status < 0)
        return status;
    if (directory_is_reserved(absolute))
        return fail(EBUSY, "\"pinpool restart\" has yet to start the pool in %s", absolute);
    if (directory_is_anothers(absolute, &owner))
        return fail(EACCES,
                    "no pool is running in %s, and user %u, who ran the last, could not use one that root "
                    "started; run \"pinpool start\" as that user",
                    absolute, owner);
    while (settings && settings[count])
        count++;

    const char **argv = calloc(count + 3, sizeof *argv);

    if (!argv)
        return fail_os(ENOMEM, "cannot start a pool");
    argv[0] = summons;
    argv[1] = absolute;
    for (size_t i = 0; i < count; i++)
        argv[2 + i] = settings[i];
    status = run_and_hear((char *const *) argv);
    free(argv);
    return status;
}
