// Pauses at random after calls that other processes can notice, as a busy machine does, only far
// more often. `make stall-test` links this into the program and the tests to bring out races.
#include <errno.h>
#include <poll.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/random.h>
#include <time.h>

#include "base/arena.h"

// Most pauses are short. A long one may outlast the wait in os/signal_witness.c and fail its test.
enum { ONE_IN = 6, LONG_ONE_IN = 12, SHORT_MILLISECONDS = 100, LONG_MILLISECONDS = 600 };

// The Nth call from one place is N times less likely to pause, so that loops still end soon.
static void stall(const void *caller)
{
    static _Atomic uint32_t calls[4096];
    uint64_t odds = (uint64_t)ONE_IN * ++calls[(uintptr_t)caller % COUNT_OF(calls)], dice[3];
    int cause = errno;
    if (getrandom(dice, sizeof dice, 0) == sizeof dice && dice[0] % odds == 0) {
        long pause =
            (long)(dice[1] % (dice[2] % LONG_ONE_IN ? SHORT_MILLISECONDS : LONG_MILLISECONDS));
        nanosleep(&(struct timespec){.tv_nsec = pause * 1000 * 1000}, NULL);
    }
    errno = cause;
}

// The linker's --wrap gives these names. mk/stalls.mk reads the list below.
#define STALL_AFTER(name, type, parameters, arguments) \
    type __real_##name parameters;                     \
    type __wrap_##name parameters;                     \
    type __wrap_##name parameters                      \
    {                                                  \
        type result = __real_##name arguments;         \
        stall(__builtin_return_address(0));            \
        return result;                                 \
    }

STALL_AFTER(close, int, (int file), (file))
STALL_AFTER(fclose, int, (FILE * stream), (stream))
STALL_AFTER(fflush, int, (FILE * stream), (stream))
STALL_AFTER(flock, int, (int file, int how), (file, how))
STALL_AFTER(fork, pid_t, (void), ())
STALL_AFTER(fputs, int, (const char *text, FILE *stream), (text, stream))
STALL_AFTER(kill, int, (pid_t pid, int signal), (pid, signal))
STALL_AFTER(poll, int, (struct pollfd * files, nfds_t count, int wait), (files, count, wait))
STALL_AFTER(pwrite, ssize_t, (int file, const void *bytes, size_t size, off_t at),
            (file, bytes, size, at))
STALL_AFTER(sqlite3_exec, int,
            (sqlite3 * db, const char *sql, sqlite3_callback on_row, void *context, char **message),
            (db, sql, on_row, context, message))
STALL_AFTER(unlink, int, (const char *path), (path))
STALL_AFTER(waitpid, pid_t, (pid_t pid, int *status, int options), (pid, status, options))
STALL_AFTER(write, ssize_t, (int file, const void *bytes, size_t size), (file, bytes, size))
