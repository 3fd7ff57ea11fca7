#include "os/process_handle.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// The same on every architecture, and missing from older headers.
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif

struct process_handle process_handle_open(pid_t pid)
{
    return (struct process_handle){pid, (int)syscall(SYS_pidfd_open, pid, 0)};
}

void process_handle_close(struct process_handle handle)
{
    if (handle.file >= 0)
        close(handle.file);
}

void process_handle_signal(struct process_handle handle, int signal, int value)
{
    siginfo_t info = {.si_signo = signal, .si_code = SI_QUEUE};
    info.si_pid = getpid();
    info.si_uid = getuid();
    info.si_int = value;
    if (handle.file >= 0)
        syscall(SYS_pidfd_send_signal, handle.file, signal, value ? &info : NULL, 0);
    else
        sigqueue(handle.pid, signal, info.si_value);
}

struct process_facts process_facts_of(pid_t pid)
{
    struct process_facts facts = {0};
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *status = fopen(path, "re");
    if (!status)
        return facts;
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "Uid:\t", 5) == 0)
            facts.is_own = strtoul(line + 5, NULL, 10) == getuid();
        else if (strncmp(line, "Pid:\t", 5) == 0 || strncmp(line, "NSpid:\t", 7) == 0)
            facts.inner_pid = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
    fclose(status);
    return facts;
}
