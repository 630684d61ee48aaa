/* lifecycle.c - start, stop, status and checkpoint. */
#include "cli/cli.h"

#include "cli/restore/restore.h"
#include "proc/control.h"
#include "proc/init.h"
#include "proc/launcher.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    START_FOREGROUND,
    START_TAKE_OVER
};
enum {
    STOP_MODE
};

/* One datagram, as sd_notify(3) specifies. A name that begins with '@' is in the abstract namespace. */
static void
notify_systemd(void *unused)
{
    static const char ready[] = "READY=1";
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    (void) unused;
    if (!name || !*name)
        return;

    size_t length = strlen(name);

    if (length > sizeof address.sun_path) {
        print_note("cannot notify %s: the name is too long for a socket", name);
        return;
    }
    memcpy(address.sun_path, name, length);
    if (name[0] == '@')
        address.sun_path[0] = '\0';

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || sendto(fd, ready, sizeof ready - 1, 0, (struct sockaddr *) &address,
                         (socklen_t) (offsetof(struct sockaddr_un, sun_path) + length)) < 0)
        print_note("cannot notify %s: %s", name, strerror(errno));
    if (fd >= 0)
        close(fd);
}

static int
start(const struct arguments *arguments)
{
    struct launch launch = {.dir = arguments->dir,
                            .settings = arguments->settings,
                            .log_to_stderr = true,
                            .on_ready = notify_systemd};

    if (arguments->options[START_TAKE_OVER] && take_over(arguments) < 0)
        return print_pool_failure();
    if (!arguments->options[START_FOREGROUND])
        return launcher_start(arguments->dir, arguments->settings) < 0 ? print_pool_failure() : EXIT_OK;
    return init_step_aside() < 0 || launcher_run(&launch) < 0 ? print_pool_failure() : EXIT_OK;
}

const struct command start_command = {
    .name = "start",
    .summary = "start a pool",
    .details = "Starts a pool for the files under DIR, which is made if it is missing, and\n"
               "returns once programs can attach. The log is DIR/pinpool.log.\n"
               "\n"
               "With --foreground this process is the launcher. It logs to stderr as well, tells\n"
               "systemd when it is ready, and takes SIGTERM and SIGINT as \"pinpool stop\".\n"
               "SIGHUP to the launcher acts as \"pinpool reload\".\n"
               "\n"
               "With --take-over, DIR must be empty. The pool that publishes to \"remote\" is\n"
               "fenced for good, its files are downloaded, and this pool goes on from them.",
    .example = "pinpool start -D data -c shared_buffers=1GB -c io_direct=on",
    .takes = TAKES_SETTINGS,
    .options = {[START_FOREGROUND] = {"foreground", NULL, "run the pool in this process, until it stops", 0},
                [START_TAKE_OVER] = {"take-over", NULL,
                                     "replace the writer of the bucket that \"remote\" names", 0}},
    .run = start,
};

static int
stop(const struct arguments *arguments)
{
    const char *mode = arguments->options[STOP_MODE] ? arguments->options[STOP_MODE] : "fast";
    bool immediate = strcmp(mode, "immediate") == 0;

    if (!immediate && strcmp(mode, "fast") != 0)
        return print_misuse(arguments->command, "--mode takes fast or immediate, not \"%s\"", mode);
    return control_stop(arguments->dir, immediate) != 0 ? print_pool_failure() : EXIT_OK;
}

const struct command stop_command = {
    .name = "stop",
    .summary = "write every committed edit to disk, and stop the pool",
    .details = "Writes and syncs every committed edit, whatever the backends are doing, and\n"
               "returns once the pool is gone. If a write fails, the pool keeps its pages: mend\n"
               "the cause and run \"pinpool stop\" again.\n"
               "\n"
               "-m immediate drops dirty pages: committed edits that were not synced are lost.",
    .example = "pinpool stop -D data",
    .options = {[STOP_MODE] = {"mode", "MODE", "fast (the default), or immediate: drop dirty pages", 'm'}},
    .run = stop,
};

static json_int_t
number_of(const struct description *pool, const char *key)
{
    return (json_int_t) fields_number(&pool->fields, key);
}

static const char *
text_of(const struct description *pool, const char *key)
{
    return fields_text(&pool->fields, key);
}

static json_t *
remote_to_json(const struct description *pool)
{
    bool has_error = number_of(pool, "remote_last_error_time");

    return json_pack(
        "{so ss sI sI sI sI sI so so}", "url", text_to_json(text_of(pool, "remote")), "role",
        text_of(pool, "remote_role"), "lag_ms", number_of(pool, "remote_lag_ms"), "requests",
        number_of(pool, "remote_requests"), "failures", number_of(pool, "remote_failures"), "bytes_sent",
        number_of(pool, "remote_bytes_sent"), "bytes_received", number_of(pool, "remote_bytes_received"),
        "last_error", has_error ? text_to_json(text_of(pool, "remote_last_error")) : json_null(),
        "last_error_time", has_error ? json_integer(number_of(pool, "remote_last_error_time")) : json_null());
}

static void
print_remote(const struct description *pool)
{
    json_int_t error_time = number_of(pool, "remote_last_error_time");

    printf("remote    %s of ", text_of(pool, "remote_role"));
    print_text(text_of(pool, "remote"));
    printf(", lag %lld ms\n", number_of(pool, "remote_lag_ms"));
    printf("          %lld requests (%lld failed), %s sent, %s received\n",
           number_of(pool, "remote_requests"), number_of(pool, "remote_failures"),
           format_bytes((double) number_of(pool, "remote_bytes_sent")).text,
           format_bytes((double) number_of(pool, "remote_bytes_received")).text);
    if (!error_time)
        return;
    printf("          last error, %lld s ago: ", time(NULL) - error_time);
    print_text(text_of(pool, "remote_last_error"));
    putchar('\n');
}

static int
print_running(const struct description *pool, bool json)
{
    const char *state = fields_text(&pool->fields, "state");
    const char *release = fields_text(&pool->fields, "release");
    bool has_remote = *text_of(pool, "remote");
    pid_t pid = pool->launcher.pid;

    if (json)
        return print_json(json_pack("{ss so sI sI sI sb ss so*}", "state", state, "pid",
                                    pid ? json_integer(pid) : json_null(), "uptime_ms",
                                    number_of(pool, "uptime_ms"), "backends", number_of(pool, "backends"),
                                    "shared_memory_bytes", number_of(pool, "shared_memory_bytes"),
                                    "huge_pages", number_of(pool, "huge_pages") != 0, "version", release,
                                    "remote", has_remote ? remote_to_json(pool) : NULL));
    if (pid)
        printf("%s (pid %d, ", state, pid);
    else
        printf("%s (in another pid namespace, ", state);
    printf("up %s)\n", format_duration((double) number_of(pool, "uptime_ms") * 1e6).text);
    printf("buffers   %lld of %s, in %s of shared memory%s\n", number_of(pool, "buffers"),
           format_bytes((double) number_of(pool, "page_size")).text,
           format_bytes((double) number_of(pool, "shared_memory_bytes")).text,
           number_of(pool, "huge_pages") ? " on huge pages" : "");
    printf("I/O       %s, %s\n", fields_text(&pool->fields, "io_method"),
           number_of(pool, "io_direct") ? "direct" : "buffered");
    printf("backends  %lld of %lld\n", number_of(pool, "backends"), number_of(pool, "max_backends"));
    if (has_remote)
        print_remote(pool);
    if (strcmp(release, PP_VERSION) != 0)
        printf("version   %s; \"pinpool restart\" would make it " PP_VERSION "\n", release);
    return EXIT_OK;
}

static int
show_status(const struct arguments *arguments)
{
    struct description pool;
    int status = control_describe(arguments->dir, &pool);

    if (status == -ECONNREFUSED) {
        if (stat(arguments->dir, &(struct stat){0}) != 0 && errno == ENOENT)
            print_note("the directory %s does not exist", arguments->dir);
        if (!arguments->json)
            puts("stopped");
        else if (print_json(json_pack("{ss}", "state", "stopped")) != EXIT_OK)
            return EXIT_FAILED;
        return EXIT_STOPPED;
    }
    return status != 0 ? print_pool_failure() : print_running(&pool, arguments->json);
}

const struct command status_command = {
    .name = "status",
    .summary = "say whether a pool runs",
    .details = "Says whether the pool is running, stopping or stopped. Exits with 3 if stopped.\n"
               "With an object store it shows the role, the lag, the traffic and the last error.",
    .example = "pinpool status -D data || pinpool start -D data",
    .takes = TAKES_JSON,
    .run = show_status,
};

static int
checkpoint(const struct arguments *arguments)
{
    return control_checkpoint(arguments->dir) != 0 ? print_pool_failure() : EXIT_OK;
}

const struct command checkpoint_command = {
    .name = "checkpoint",
    .summary = "write every committed edit to disk",
    .details = "Writes and syncs every edit committed so far, at full speed, and returns once\n"
               "they are on disk.",
    .example = "pinpool checkpoint -D data",
    .run = checkpoint,
};
