#include "workflow/holds/run_identity.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/this_machine.h"

// Far above any limit that an administrator would set, and below "unlimited".
#define LEAST_NUMBER (UINT64_C(1) << 62)
// No pid reaches this.
#define PID_LIMIT (UINT64_C(1) << 22)

static bool is_run_number(uint64_t number)
{
    return number / LEAST_NUMBER == 1;
}

static bool read_small_file(const char *path, char *buffer, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, buffer, size - 1);
    close(file);
    buffer[MAX(length, 0)] = '\0';
    return length > 0;
}

static const char *number_in(struct arena *arena, const char *variable)
{
    const char *text = getenv(variable);
    return text_format(arena, "%lu", text ? strtoul(text, NULL, 10) : 0);
}

// Two Slurm clusters may both have a job 41.
static const char *slurm_job_here(struct arena *arena)
{
    const char *job = number_in(arena, "SLURM_JOB_ID"), *cluster = getenv("SLURM_CLUSTER_NAME");
    return cluster ? text_format(arena, "%s@%.*s", job, (int)strcspn(cluster, " "), cluster) : job;
}

struct run_origin run_origin_here(struct arena *arena)
{
    char boot[64];
    struct stat pids = {0};
    struct utsname system = {0};
    bool has_boot = read_small_file("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    stat("/proc/self/ns/pid", &pids);
    uname(&system);
    const char *host = text_format(arena, "%s", system.nodename);
    return (struct run_origin){
        .pid_namespace = text_format(arena, "%ju", (uintmax_t)pids.st_ino),
        .boot = has_boot ? text_copy(arena, boot, strcspn(boot, "\n")) : host,
        .slurm_job = slurm_job_here(arena),
        .slurm_restarts = number_in(arena, "SLURM_RESTART_COUNT"),
        .host = host,
    };
}

const char *run_identity_new(struct arena *arena, struct error *error)
{
    uint64_t bits;
    if (getrandom(&bits, sizeof bits, 0) != sizeof bits) {
        error_fail(error, STATUS_SYSTEM, "cannot get random bytes: %s", strerror(errno));
        return NULL;
    }
    struct run_origin here = run_origin_here(arena);
    const char *machine_id = this_machine_id(arena);
    return text_format(arena, "%" PRIx64 "/%" PRId64 "/%s %s %s %s %s %s",
                       LEAST_NUMBER + bits % LEAST_NUMBER / PID_LIMIT * PID_LIMIT + getpid(),
                       clock_now_ms() / 1000, machine_id ? machine_id : "", here.pid_namespace,
                       here.boot, here.slurm_job, here.slurm_restarts, here.host);
}

uint64_t run_identity_number(const char *identity)
{
    uint64_t number = strtoull(identity, NULL, 16);
    return is_run_number(number) ? number : 0;
}

struct run_origin run_identity_origin(struct arena *arena, const char *identity)
{
    struct run_origin origin;
    char *rest = text_format(arena, "%s", identity);
    char *first = strsep(&rest, " ");
    strsep(&first, "/");
    const char *began = strsep(&first, "/");
    origin.began = began ? strtoll(began, NULL, 10) : 0;
    origin.machine_id = first && *first ? first : NULL;
    origin.pid_namespace = strsep(&rest, " ");
    origin.boot = strsep(&rest, " ");
    origin.slurm_job = strsep(&rest, " ");
    origin.slurm_restarts = strsep(&rest, " ");
    origin.host = rest;
    return origin;
}

bool run_origin_sees(const struct run_origin *here, const struct run_origin *there)
{
    // The kernel's fixed number for the namespace from which every process can be seen.
    const char *first = "4026531836";
    return text_equal(here->pid_namespace, there->pid_namespace) ||
           text_equal(here->pid_namespace, first);
}

void run_identity_adopt(const char *identity)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_LOCKS, &limit) == 0) {
        limit.rlim_cur = run_identity_number(identity);
        // Under a hard limit this fails, and the run is known by its lock alone.
        setrlimit(RLIMIT_LOCKS, &limit);
    }
}

static bool read_process_file(pid_t pid, const char *name, char *buffer, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return read_small_file(path, buffer, size);
}

// A process whose first thread has ended is shown as a zombie too, though its others run.
static bool is_zombie(pid_t pid)
{
    char status[4096];
    return !read_process_file(pid, "status", status, sizeof status) ||
           (strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t1\n"));
}

uint64_t run_number_of_process(pid_t pid)
{
    static const char heading[] = "\nMax file locks";
    struct rlimit limit = {0};
    if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) != 0) {
        // That is not allowed across users, but reading the same from /proc is.
        char limits[4096];
        if (!read_process_file(pid, "limits", limits, sizeof limits))
            return 0;
        const char *line = strstr(limits, heading);
        limit.rlim_cur = line ? strtoull(line + strlen(heading), NULL, 10) : 0;
    }
    return is_run_number(limit.rlim_cur) && !is_zombie(pid) ? limit.rlim_cur : 0;
}

pid_t run_number_leader(uint64_t number)
{
    return (pid_t)(number % PID_LIMIT);
}

bool run_number_leader_lives(uint64_t number)
{
    return number && run_number_of_process(run_number_leader(number)) == number;
}

struct run_processes run_processes_list(struct arena *arena)
{
    struct run_processes found = {0};
    DIR *processes = opendir("/proc");
    if (!processes)
        return found;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        uint64_t number = pid > 0 ? run_number_of_process(pid) : 0;
        if (number)
            LIST_ADD(arena, &found, (struct run_process){pid, number});
    }
    closedir(processes);
    return found;
}

struct run_numbers run_numbers_of_processes(struct arena *arena)
{
    struct run_processes processes = run_processes_list(arena);
    struct run_numbers found = {0};
    LIST_EACH (process, &processes)
        LIST_ADD(arena, &found, process->number);
    return found;
}

bool run_numbers_have(const struct run_numbers *numbers, uint64_t number)
{
    LIST_EACH (each, numbers)
        if (*each == number)
            return true;
    return false;
}
