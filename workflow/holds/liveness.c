#include "workflow/holds/liveness.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

// Far above any limit that an administrator would set, and below "unlimited".
#define LEAST_TOKEN (UINT64_C(1) << 62)
// The kernel's fixed number for the namespace from which every process can be seen.
#define FIRST_PID_NAMESPACE "4026531836"

struct whereabouts {
    const char *pid_namespace, *boot, *job, *restarts, *host;
};

static bool read_small_file(int folder, const char *name, char *buffer, size_t size)
{
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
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

static struct whereabouts own_whereabouts(struct arena *arena)
{
    char boot[64];
    struct stat pids = {0};
    struct utsname system = {0};
    bool has_boot = read_small_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    stat("/proc/self/ns/pid", &pids);
    uname(&system);
    const char *host = text_format(arena, "%s", system.nodename);
    return (struct whereabouts){
        .pid_namespace = text_format(arena, "%ju", (uintmax_t)pids.st_ino),
        .boot = has_boot ? text_copy(arena, boot, strcspn(boot, "\n")) : host,
        .job = number_in(arena, "SLURM_JOB_ID"),
        .restarts = number_in(arena, "SLURM_RESTART_COUNT"),
        .host = host,
    };
}

const char *run_mark_new(struct arena *arena, struct error *error)
{
    uint64_t bits;
    if (getrandom(&bits, sizeof bits, 0) != sizeof bits) {
        error_fail(error, STATUS_SYSTEM, "cannot get random bytes: %s", strerror(errno));
        return NULL;
    }
    struct whereabouts here = own_whereabouts(arena);
    return text_format(arena, "%" PRIx64 " %s %s %s %s %s", LEAST_TOKEN + bits % LEAST_TOKEN,
                       here.pid_namespace, here.boot, here.job, here.restarts, here.host);
}

uint64_t run_identity(const char *mark)
{
    uint64_t token = strtoull(mark, NULL, 16);
    return token / LEAST_TOKEN == 1 ? token : 0;
}

void run_mark_wear(const char *mark)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_LOCKS, &limit) == 0) {
        limit.rlim_cur = run_identity(mark);
        // Under a hard limit this fails, and the run is known by its lock alone.
        setrlimit(RLIMIT_LOCKS, &limit);
    }
}

// A process whose first thread has ended is shown as a zombie too, though its others run.
static bool is_zombie(int processes, const char *status_path)
{
    char status[4096];
    return !read_small_file(processes, status_path, status, sizeof status) ||
           (strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t1\n"));
}

static uint64_t token_of_process(struct arena *arena, int processes, pid_t pid)
{
    static const char heading[] = "\nMax file locks";
    struct rlimit limit = {0};
    if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) != 0) {
        // That is not allowed across users, but reading the same from /proc is.
        char limits[4096];
        if (!read_small_file(processes, text_format(arena, "%d/limits", pid), limits,
                             sizeof limits))
            return 0;
        const char *line = strstr(limits, heading);
        limit.rlim_cur = line ? strtoull(line + strlen(heading), NULL, 10) : 0;
    }
    bool marked = limit.rlim_cur / LEAST_TOKEN == 1;
    return marked && !is_zombie(processes, text_format(arena, "%d/status", pid)) ? limit.rlim_cur
                                                                                 : 0;
}

struct run_processes run_processes_find(struct arena *arena)
{
    struct run_processes found = {0};
    DIR *processes = opendir("/proc");
    if (!processes)
        return found;
    for (const struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        uint64_t token = pid > 0 ? token_of_process(arena, dirfd(processes), pid) : 0;
        if (token)
            LIST_ADD(arena, &found, token);
    }
    closedir(processes);
    return found;
}

bool run_processes_have(const struct run_processes *processes, uint64_t token)
{
    LIST_EACH (each, processes)
        if (*each == token)
            return true;
    return false;
}

const char *run_folder(void)
{
    const char *folder = getenv("DPENGINE_CLAIMS_DIR");
    return folder && *folder ? folder : "/dev/shm";
}

const char *run_file_name(struct arena *arena, const char *mark)
{
    return text_format(arena, RUN_FILE_PREFIX "%" PRIx64, run_identity(mark));
}

// A lock of the open file, unlike one of the process, passes to children. Only someone who may
// write the file can take this one, and anyone can test it without taking it.
bool run_file_lock(int file)
{
    return fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
}

bool run_file_is_locked(int file)
{
    struct flock lock = {.l_type = F_RDLCK};
    return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static enum liveness life_on_this_boot(struct arena *arena, const char *mark,
                                       const struct whereabouts *there,
                                       const struct whereabouts *here)
{
    const char *path = text_format(arena, "%s/%s", run_folder(), run_file_name(arena, mark));
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file >= 0) {
        bool locked = run_file_is_locked(file);
        close(file);
        if (locked)
            return LIVENESS_ALIVE;
    }
    struct run_processes processes = run_processes_find(arena);
    if (run_processes_have(&processes, run_identity(mark)))
        return LIVENESS_ALIVE;
    bool in_sight = text_equal(here->pid_namespace, there->pid_namespace) ||
                    text_equal(here->pid_namespace, FIRST_PID_NAMESPACE);
    return in_sight || file >= 0 ? LIVENESS_OVER : LIVENESS_UNKNOWN;
}

enum liveness run_liveness(struct arena *arena, const char *mark)
{
    struct whereabouts there, here = own_whereabouts(arena);
    char *rest = text_format(arena, "%s", mark);
    strsep(&rest, " ");
    there.pid_namespace = strsep(&rest, " ");
    there.boot = strsep(&rest, " ");
    there.job = strsep(&rest, " ");
    there.restarts = strsep(&rest, " ");
    there.host = rest;
    if (text_equal(there.boot, here.boot))
        return life_on_this_boot(arena, mark, &there, &here);
    // A job that Slurm starts again keeps its id, and perhaps not the host that led its run.
    bool requeued = text_equal(there.job, here.job) && !text_equal(there.restarts, here.restarts);
    return requeued || text_equal(there.host, here.host) ? LIVENESS_OVER : LIVENESS_UNKNOWN;
}
