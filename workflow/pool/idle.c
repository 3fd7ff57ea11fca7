#include "workflow/pool/idle.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "cuda/message.h"
#include "workflow/holds/lease_file.h"
#include "workflow/holds/marker.h"

#define NAME_PREFIX "dpengine-looks."

enum {
    NO_TIME_FOR_A_PROCESS_MS = 5000, // to start CUDA, do real work and end
    SHORT_GAP_MS = 130000,           // as between the runs of a cron job
    OVERTAKING_MS = 5000,
};

// Idle power drifts with temperature. Work at a GPU's usual power for 1% of the time exceeds this.
#define POWER_TOLERANCE 0.03

// Less than idle power means that the counter was reset.
static bool drew_idle_power(const struct gpu_look *last, const struct gpu_look *look)
{
    double mean =
        1e3 * (double)(look->millijoules - last->millijoules) / (double)(look->at - last->at);
    double idle = (double)MIN(last->milliwatts, look->milliwatts);
    return fabs(mean - idle) <= POWER_TOLERANCE * idle;
}

static bool seems_idle_between(const struct gpu_look *last, const struct gpu_look *look)
{
    int64_t gap = look->at - last->at;
    if (last->contents != look->contents)
        return false;
    // The counter is too coarse for a moment.
    if (last->millijoules && look->millijoules && gap > NO_TIME_FOR_A_PROCESS_MS)
        return drew_idle_power(last, look);
    return gap <= SHORT_GAP_MS;
}

struct gpu_look gpu_look_next(const struct gpu_look *last, const struct gpu_state *state,
                              int64_t now)
{
    const struct gpu_activity *activity = &state->activity;
    struct gpu_look look = {now,
                            {activity->idle_ms, activity->idle_ms},
                            state->processes.count > 0,
                            MAX(activity->memory_used, 0),
                            activity->millijoules,
                            activity->milliwatts};
    LIST_EACH (process, &state->processes)
        look.contents += (int64_t)(hash_bytes(&process->pid, sizeof process->pid) >> 24);
    if (activity->utilisation == NOT_MEASURED &&
        (look.has_processes || activity->memory_used == NOT_MEASURED))
        look.idle = (struct idle_time){NOT_MEASURED, NOT_MEASURED};
    // No gap can be bridged from a look at a GPU that works.
    if (activity->utilisation > 0)
        look.contents = NOT_MEASURED;
    if (look.idle.seen == NOT_MEASURED || activity->utilisation > 0 || !last ||
        last->idle.seen == NOT_MEASURED || last->contents == NOT_MEASURED)
        return look;

    int64_t gap = now - last->at;
    bool saw_work = activity->work_ago_ms && activity->work_ago_ms < gap;
    bool is_joined = gap <= activity->idle_ms || (gap <= NO_TIME_FOR_A_PROCESS_MS && !saw_work &&
                                                  !last->has_processes && !look.has_processes);
    if (is_joined)
        look.idle.seen = MAX(look.idle.seen, last->idle.seen + gap);
    if (is_joined || (!saw_work && seems_idle_between(last, &look)))
        look.idle.estimated = MAX(look.idle.seen, last->idle.estimated + gap);
    return look;
}

void idle_looks_parse(const char *text, const struct gpu_set *gpus, int64_t now,
                      struct gpu_look *looks)
{
    json_t *all = json_loads(text, JSON_DISABLE_EOF_CHECK, NULL);
    for (uint32_t i = 0; i < gpus->count; i++) {
        const json_t *one = gpus->gpus[i].uuid ? json_object_get(all, gpus->gpus[i].uuid) : NULL;
        struct gpu_look look = {message_integer(one, "at"),
                                {message_integer(one, "seen"), message_integer(one, "estimated")},
                                message_flag(one, "processes"),
                                message_integer(one, "contents"),
                                message_integer(one, "energy"),
                                message_integer(one, "power")};
        if (look.at > looks[i].at && look.at <= now && look.idle.seen >= NOT_MEASURED &&
            look.idle.estimated >= look.idle.seen && look.idle.estimated < look.at &&
            look.millijoules >= 0)
            looks[i] = look;
    }
    json_decref(all);
}

static void read_looks(struct arena *arena, const struct gpu_set *gpus, int64_t now,
                       struct gpu_look *looks)
{
    DIR *listing = opendir(marker_folder_path());
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strncmp(entry->d_name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
            continue;
        int file =
            openat(dirfd(listing), entry->d_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (file < 0)
            continue;
        struct stat status;
        const char *text = lease_file_read(arena, file, &status);
        close(file);
        if (text)
            idle_looks_parse(text, gpus, now, looks);
    }
    closedir(listing);
}

// Each user has one file. Anyone may have put something else under its name.
static void write_looks(struct arena *arena, const char *text)
{
    const char *path =
        text_format(arena, "%s/" NAME_PREFIX "%u", marker_folder_path(), (unsigned)geteuid());
    int file = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);
    if (file < 0)
        return;
    struct stat status;
    ssize_t length = (ssize_t)strlen(text);
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        status.st_nlink == 1 && fchmod(file, 0644) == 0 &&
        (pwrite(file, text, length, 0) != length || ftruncate(file, length) != 0))
        unlink(path);
    close(file);
}

struct idle_time *idle_times_update(struct arena *arena, const struct machine *machine, int64_t now)
{
    const struct gpu_set *gpus = machine->kind.gpus;
    struct idle_time *times = NEW_ARRAY(arena, struct idle_time, gpus->count);
    if (!gpus->count)
        return times;
    struct gpu_look *last = NEW_ARRAY(arena, struct gpu_look, gpus->count);
    // Another look may have overtaken this one, and it alone has the time that was added up.
    read_looks(arena, gpus, now + OVERTAKING_MS, last);
    json_t *all = json_object();
    for (uint32_t i = 0; i < gpus->count; i++) {
        struct gpu_look look =
            gpu_look_next(last[i].at ? &last[i] : NULL, &machine->states[i], MAX(now, last[i].at));
        times[i] = look.idle;
        if (gpus->gpus[i].uuid)
            json_object_set_new(all, gpus->gpus[i].uuid,
                                json_pack("{sI sI sI sb sI sI sI}", "at", (json_int_t)look.at,
                                          "seen", (json_int_t)look.idle.seen, "estimated",
                                          (json_int_t)look.idle.estimated, "processes",
                                          look.has_processes, "contents", (json_int_t)look.contents,
                                          "energy", (json_int_t)look.millijoules, "power",
                                          (json_int_t)look.milliwatts));
    }
    write_looks(arena, message_text(arena, all));
    return times;
}
