// Preloaded into the program to make one call go wrong. FAULT is "KIND N", counting from 1:
//
//     write    the Nth write to a file fails, once
//     full     from the Nth write on, the disk is full
//     quota    likewise, but it is the user's quota
//     sync     the Nth sync fails, once
//     nosync   folders cannot be synced, as on some network file systems
//     kill     the process dies halfway through its Nth write, sync or removal
//     alloc    the Nth allocation outside SQLite and the C library fails
//
// The file "fired" appears in the current folder once that has happened.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static char kind[16];
static long left;

__attribute__((constructor)) static void read_order(void)
{
    const char *order = getenv("FAULT");
    size_t length = order ? strcspn(order, " ") : sizeof kind;
    if (length >= sizeof kind)
        return;
    left = strtol(order + length, NULL, 10);
    memcpy(kind, order, length);
    unsetenv("LD_PRELOAD"); // workers are not under test
}

static bool fires(const char *wanted, bool lasting, int cause)
{
    if (strcmp(kind, wanted) != 0 || --left > 0 || (left < 0 && !lasting))
        return false;
    close(creat("fired", 0600));
    errno = cause;
    return true;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library has its own
ssize_t pwrite64(int file, const void *bytes, size_t size, off64_t offset)
{
    if (fires("write", false, EIO) || fires("full", true, ENOSPC) || fires("quota", true, EDQUOT))
        return -1;
    if (fires("kill", false, 0)) {
        syscall(SYS_pwrite64, file, bytes, size / 2, offset);
        raise(SIGKILL);
    }
    return syscall(SYS_pwrite64, file, bytes, size, offset);
}

// No test cuts the power, so nothing need really be synced.
int fsync(int file)
{
    struct stat status;
    if (fires("kill", false, 0))
        raise(SIGKILL);
    bool is_folder = !fstat(file, &status) && S_ISDIR(status.st_mode);
    return fires("sync", false, EIO) || (is_folder && fires("nosync", true, EINVAL)) ? -1 : 0;
}

int fdatasync(int file)
{
    return fsync(file);
}

int unlink(const char *path)
{
    if (fires("kill", false, 0))
        raise(SIGKILL);
    return unlinkat(AT_FDCWD, path, 0);
}

// AddressSanitizer must be the only allocator.
#ifndef FOR_SANITIZED_PROGRAM
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

static bool allocation_fails(const void *caller)
{
    Dl_info place;
    return !strcmp(kind, "alloc") && dladdr(caller, &place) &&
           !strstr(place.dli_fname, "/libsqlite") && !strstr(place.dli_fname, "/libc.") &&
           fires("alloc", false, ENOMEM);
}

void *malloc(size_t size)
{
    return allocation_fails(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return allocation_fails(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    return allocation_fails(__builtin_return_address(0)) ? NULL : __libc_realloc(block, size);
}
#endif
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
