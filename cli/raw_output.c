#include "cli/raw_output.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

// Another program may have left the stream non-blocking.
bool raw_output_write(int stream, const char *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = write(stream, bytes + done, length - done);
        if (written >= 0)
            done += written;
        else if (errno == EAGAIN || errno == EINTR)
            poll(&(struct pollfd){.fd = stream, .events = POLLOUT}, 1, -1);
        else
            return false;
    }
    return true;
}
