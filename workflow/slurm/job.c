#include "workflow/slurm/job.h"

#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/number_list.h"

enum { SCONTROL_MS = 120000 };

struct timed_child scontrol_show(struct arena *arena, const char *what, const char *which)
{
    struct timed_child scontrol = {.deadline_ms = SCONTROL_MS};
    CHILD_ADD_WORDS(arena, &scontrol.child, "scontrol", "--details", "show", what, which);
    child_set_variable(arena, &scontrol.child, "SLURM_TIME_FORMAT", "%s");
    return scontrol;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

// The value of the word "KEY=VALUE" in a line; "" if there is none.
static const char *field(struct arena *arena, const char *line, const char *key)
{
    for (const char *at = line; (at = strstr(at, key)); at++)
        if ((at == line || at[-1] == ' ') && at[strlen(key)] == '=')
            return text_copy(arena, at + strlen(key) + 1, strcspn(at + strlen(key) + 1, " "));
    return "";
}

// From "gpu:h100:2(IDX:0,3),shard:1(0/4,1/4)".
static void read_gpus(struct arena *arena, const char *resources, struct slurm_host_amount *share)
{
    struct number_list listed = {0};
    for (const char *at = resources; *at; at += *at == ',') {
        bool is_gpu = starts_with(at, "gpu:") || starts_with(at, "gpu(");
        at += strcspn(at, "(,");
        if (is_gpu && starts_with(at, "(IDX:")) {
            const char *list = at + strlen("(IDX:");
            number_list_parse(arena, list, strcspn(list, ")"), &listed);
        }
        if (*at == '(')
            at += strcspn(at, ")");
    }
    bool has[MAX_GPUS] = {0};
    LIST_EACH (index, &listed)
        if (*index < MAX_GPUS)
            has[*index] = true;
    for (unsigned index = 0; index < MAX_GPUS; index++)
        if (has[index])
            LIST_ADD(arena, &share->gpus, (uint8_t)index);
}

static bool read_share(struct arena *arena, const char *line, struct slurm_job *job,
                       struct error *error)
{
    struct slurm_host_amount share = {0};
    if (!hostlist_expand(arena, field(arena, line, "Nodes"), (struct place){0}, &share.hosts,
                         error))
        return false;
    const char *cpus = field(arena, line, "CPU_IDs");
    struct number_list listed = {0};
    number_list_parse(arena, cpus, strlen(cpus), &listed);
    share.cpus = listed.count * 1000;
    uint64_t mebibytes = strtoull(field(arena, line, "Mem"), NULL, 10);
    share.memory = MIN(mebibytes, INT64_MAX >> 20) << 20;
    read_gpus(arena, field(arena, line, "GRES"), &share);
    LIST_ADD(arena, &job->shares, share);
    return true;
}

bool slurm_job_parse(struct arena *arena, const char *text, const char *id, struct slurm_job *job,
                     struct error *error)
{
    *job = (struct slurm_job){.gpus_by_host = true};
    bool ours = false;
    char *rest = text_copy(arena, text, strlen(text));
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (starts_with(line, "JobId="))
            ours = text_equal(field(arena, line, "JobId"), id);
        line += strspn(line, " ");
        if (!ours)
            continue;
        if (starts_with(line, "JobState="))
            job->running = text_equal(field(arena, line, "JobState"), "RUNNING") ||
                           text_equal(field(arena, line, "JobState"), "CONFIGURING");
        if (starts_with(line, "StartTime="))
            job->ends_at = MAX(strtoll(field(arena, line, "EndTime"), NULL, 10), 0);
        if (starts_with(line, "TresPer") && !starts_with(line, "TresPerNode") &&
            strstr(line, "gpu"))
            job->gpus_by_host = false;
        if (starts_with(line, "Nodes=") && !read_share(arena, line, job, error))
            return false;
    }
    return true;
}
