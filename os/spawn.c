#include "os/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "os/signals.h"
#include "report/error.h"

enum { MOST_CPUS = 8192, CANNOT_RUN = 126, NOT_FOUND = 127 };

static void bind_to_cpus(const char *list)
{
    cpu_set_t allowed[MOST_CPUS / CPU_SETSIZE], near[COUNT_OF(allowed)];
    if (sched_getaffinity(0, sizeof allowed, allowed) != 0)
        return;
    CPU_ZERO_S(sizeof near, near);
    for (char *end; *list; list = end + (*end != '\0')) {
        unsigned long first = strtoul(list, &end, 10);
        if (end == list)
            return;
        unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
        for (unsigned long cpu = first; cpu <= last && cpu < MOST_CPUS; cpu++)
            CPU_SET_S(cpu, sizeof near, near);
    }
    CPU_AND_S(sizeof near, near, near, allowed);
    if (CPU_COUNT_S(sizeof near, near))
        sched_setaffinity(0, sizeof near, near);
}

static _Noreturn void become(const struct spawn *spawn, const int ends[3])
{
    if (spawn->own_group)
        setpgid(0, 0);
    if (spawn->tied)
        prctl(PR_SET_PDEATHSIG, SIGTERM);
    for (int stream = 0; stream < 3; stream++)
        if (ends[stream] >= 0)
            dup2(ends[stream], stream);
    LIST_EACH (variable, &spawn->variables)
        if (variable->value)
            setenv(variable->key, variable->value, 1);
        else
            unsetenv(variable->key);
    if (spawn->cpus)
        bind_to_cpus(spawn->cpus);
    signals_reset();

    struct arena arena = {0};
    char **words = NEW_ARRAY(&arena, char *, spawn->command.count + 1);
    memcpy(words, spawn->command.items, spawn->command.count * sizeof *words);
    execvp(words[0], words);

    int cause = errno;
    struct error error = {.arena = &arena};
    struct terminal terminal = terminal_open(stderr);
    error_fail(&error, STATUS_SYSTEM, "cannot run \"%s\": %s", words[0], strerror(cause));
    report_error(&terminal, &error);
    fflush(stderr);
    _exit(cause == ENOENT ? NOT_FOUND : CANNOT_RUN);
}

// Hundreds of tasks on one host need more pipes than the usual soft limit allows.
static bool open_pipe(int pair[2])
{
    struct rlimit files;
    if (pipe2(pair, O_CLOEXEC) == 0)
        return true;
    if (errno != EMFILE || getrlimit(RLIMIT_NOFILE, &files) != 0)
        return false;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    return pipe2(pair, O_CLOEXEC) == 0;
}

// Sets the child's end, and ours if there is one.
static bool open_stream(enum stream kind, int stream, int *theirs, int *ours)
{
    if (kind == STREAM_EMPTY)
        return (*theirs = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0;
    int pair[2];
    if (kind == STREAM_SHARED || !open_pipe(pair))
        return kind == STREAM_SHARED;
    *theirs = pair[stream != STDIN_FILENO];
    *ours = pair[stream == STDIN_FILENO];
    return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0;
}

bool spawn_start(struct spawn *spawn, struct error *error)
{
    int ends[3] = {-1, -1, -1};
    memcpy(spawn->pipes, ends, sizeof ends);
    bool ok = true;
    for (int stream = 2; stream >= 0 && ok; stream--)
        ok = open_stream(spawn->streams[stream], stream, &ends[stream], &spawn->pipes[stream]);
    ok = ok && (spawn->pid = fork()) >= 0;
    if (ok && spawn->pid == 0)
        become(spawn, ends);
    if (!ok)
        error_fail(error, STATUS_SYSTEM, "cannot start \"%s\": %s", spawn->command.items[0],
                   strerror(errno));
    // The child does this too, but may not have yet when its group is first signalled.
    if (ok && spawn->own_group)
        setpgid(spawn->pid, spawn->pid);
    for (int stream = 0; stream < 3; stream++) {
        if (ends[stream] >= 0)
            close(ends[stream]);
        if (!ok && spawn->pipes[stream] >= 0)
            close(spawn->pipes[stream]);
    }
    return ok;
}
