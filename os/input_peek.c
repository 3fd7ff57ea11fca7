#include "os/input_peek.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_ready(void)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0;
}

static ssize_t peek_at_pipe(struct input_peek *peek, char *bytes, size_t room)
{
    if (!peek->copy[0] && pipe2(peek->copy, O_CLOEXEC) != 0)
        return -1;
    // No more can be looked at than the pipes hold.
    const int pipes[] = {STDIN_FILENO, peek->copy[0]};
    for (int i = 0; i < 2; i++)
        if (fcntl(pipes[i], F_GETPIPE_SZ) < (int)room)
            fcntl(pipes[i], F_SETPIPE_SZ, (int)room);
    ssize_t length = tee(STDIN_FILENO, peek->copy[1], room, SPLICE_F_NONBLOCK);
    return length > 0 ? read(peek->copy[0], bytes, length) : length;
}

ssize_t input_peek(struct input_peek *peek, char *bytes, size_t room)
{
    struct stat status;
    if (!is_ready())
        return -1;
    if (fstat(STDIN_FILENO, &status) != 0)
        return 0;
    ssize_t length;
    if (S_ISFIFO(status.st_mode)) {
        length = peek_at_pipe(peek, bytes, room);
    } else if (S_ISSOCK(status.st_mode)) {
        length = recv(STDIN_FILENO, bytes, room, MSG_PEEK | MSG_DONTWAIT);
    } else if (S_ISREG(status.st_mode)) {
        length = pread(STDIN_FILENO, bytes, room, lseek(STDIN_FILENO, 0, SEEK_CUR));
        if (length < 0 && errno != EINTR && errno != EBADF)
            peek->failure = errno;
    } else {
        length = read(STDIN_FILENO, bytes, room);
        peek->is_taken = true;
    }
    return length < 0 && errno != EAGAIN && errno != EINTR ? 0 : length;
}

void input_take(const struct input_peek *peek, char *bytes, size_t count)
{
    if (peek->is_taken || lseek(STDIN_FILENO, (off_t)count, SEEK_CUR) >= 0)
        return;
    // Another reader may have been quicker.
    for (ssize_t length = 1; count && length > 0 && is_ready(); count -= length)
        length = read(STDIN_FILENO, bytes, count);
}

void input_peek_close(struct input_peek *peek)
{
    if (peek->copy[0]) {
        close(peek->copy[0]);
        close(peek->copy[1]);
    }
    *peek = (struct input_peek){0};
}
