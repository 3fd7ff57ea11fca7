#include "os/limits.h"

#include <stdlib.h>

// In the text's order, since their numbers differ between architectures.
static const int CARRIED[] = {RLIMIT_NOFILE,  RLIMIT_STACK, RLIMIT_CORE,
                              RLIMIT_MEMLOCK, RLIMIT_NPROC, RLIMIT_AS,
                              RLIMIT_DATA,    RLIMIT_CPU,   RLIMIT_FSIZE};

static bool open_files_are_raised;
static rlim_t open_files_of_user;

void limits_raise_open_files(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur == files.rlim_max)
        return;
    open_files_of_user = files.rlim_cur;
    files.rlim_cur = files.rlim_max;
    open_files_are_raised = setrlimit(RLIMIT_NOFILE, &files) == 0;
}

static struct rlimit limit_of_user(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(resource, &limit);
    if (resource == RLIMIT_NOFILE && open_files_are_raised)
        limit.rlim_cur = open_files_of_user;
    return limit;
}

// Such as "=1024=8388608=0+65536... 10", with the niceness last. A GPU host lifts the limit on
// locked memory for RDMA, so that one is never lowered.
const char *limits_text(struct arena *arena, bool only_raise)
{
    struct text text = {.arena = arena};
    for (size_t i = 0; i < COUNT_OF(CARRIED); i++)
        text_add_format(&text, "%c%ju", only_raise || CARRIED[i] == RLIMIT_MEMLOCK ? '+' : '=',
                        (uintmax_t)limit_of_user(CARRIED[i]).rlim_cur);
    if (!only_raise)
        text_add_format(&text, " %d", getpriority(PRIO_PROCESS, 0));
    return text_string(&text);
}

void limits_of_child(const char *text, struct limit_changes *changes)
{
    *changes = (struct limit_changes){.changed[RLIMIT_NOFILE] = open_files_are_raised,
                                      .to[RLIMIT_NOFILE] = limit_of_user(RLIMIT_NOFILE)};
    for (size_t i = 0; text && *text && i < COUNT_OF(CARRIED); i++) {
        char *end;
        struct rlimit limit = limit_of_user(CARRIED[i]);
        rlim_t wanted = strtoull(text + 1, &end, 10);
        if (*text == '=' || wanted > limit.rlim_cur)
            limit.rlim_cur = MIN(wanted, limit.rlim_max);
        changes->changed[CARRIED[i]] = true;
        changes->to[CARRIED[i]] = limit;
        text = end;
    }
    changes->niceness = text ? (int)strtol(text, NULL, 10) : 0;
}

void limits_apply(const struct limit_changes *changes)
{
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        if (changes->changed[resource])
            setrlimit(resource, &changes->to[resource]);
    if (changes->niceness)
        setpriority(PRIO_PROCESS, 0, changes->niceness);
}
