#include "workflow/agents/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/spawn.h"

enum { READ_SIZE = 1 << 16 };

bool channel_start(struct arena *arena, struct channel *channel, const struct launcher *launcher,
                   bool lasting, struct error *error)
{
    // In a group of its own it is spared Ctrl-C, which reaches the tasks as a message.
    struct spawn spawn = {.command = launcher->command,
                          .variables = launcher->variables,
                          .streams = {STREAM_PIPE, STREAM_PIPE, STREAM_PIPE},
                          .own_group = true,
                          .tied = !lasting};
    if (!spawn_start(&spawn, error))
        return false;
    *channel =
        (struct channel){.pid = spawn.pid, .outbox.arena = arena, .reader.input.arena = arena};
    // Open MPI 5 drops whatever it gets in a read of more than 4 KiB. A pipe of one page is ready
    // for the next write only once it is empty.
    fcntl(spawn.pipes[STDIN_FILENO], F_SETPIPE_SZ, PIPE_BUF);
    memcpy(channel->streams, spawn.pipes, sizeof channel->streams);
    return true;
}

void channel_send(struct channel *channel, const struct message *message)
{
    if (channel->pid && channel->streams[STDIN_FILENO] >= 0)
        wire_add(&channel->outbox, message, false);
}

void channel_watch(const struct channel *channel, struct pollfd watched[CHANNEL_STREAMS])
{
    for (int i = 0; i < CHANNEL_STREAMS; i++) {
        bool wanted = channel->pid && (i != STDIN_FILENO || channel->outbox.length);
        watched[i] = (struct pollfd){.fd = wanted ? channel->streams[i] : -1,
                                     .events = i == STDIN_FILENO ? POLLOUT : POLLIN};
    }
}

static void close_stream(struct channel *channel, int which)
{
    if (channel->streams[which] >= 0)
        close(channel->streams[which]);
    channel->streams[which] = -1;
}

static void reap(struct channel *channel)
{
    for (int i = 0; i < CHANNEL_STREAMS; i++)
        close_stream(channel, i);
    int status = 0;
    waitpid(channel->pid, &status, 0);
    channel->failed = status != 0;
    channel->pid = 0;
}

static void write_some(struct channel *channel)
{
    ssize_t length = write(channel->streams[STDIN_FILENO], channel->outbox.bytes + channel->sent,
                           MIN(channel->outbox.length - channel->sent, PIPE_BUF));
    if (length >= 0)
        channel->sent += length;
    else if (errno != EAGAIN && errno != EINTR)
        close_stream(channel, STDIN_FILENO);
    if (channel->sent == channel->outbox.length || channel->streams[STDIN_FILENO] < 0)
        channel->sent = channel->outbox.length = 0;
}

// Agents write nothing to standard output, and what login scripts write there is dropped.
static void read_some(struct channel *channel, int which)
{
    char bytes[READ_SIZE];
    ssize_t length = read(channel->streams[which], bytes, sizeof bytes);
    if (length > 0 && which == STDERR_FILENO)
        wire_receive(&channel->reader, bytes, length);
    else if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
        close_stream(channel, which);
}

void channel_serve(struct channel *channel, const struct pollfd watched[CHANNEL_STREAMS])
{
    if (watched[STDIN_FILENO].revents)
        write_some(channel);
    for (int i = STDOUT_FILENO; i <= STDERR_FILENO; i++)
        if (watched[i].revents)
            read_some(channel, i);
    if (channel->pid && channel->streams[STDERR_FILENO] < 0)
        reap(channel);
}

void channel_stop(struct channel *channel)
{
    if (!channel->pid)
        return;
    kill(-channel->pid, SIGTERM);
    double deadline = clock_seconds() + CHANNEL_CLOSING_SECONDS;
    for (double left; channel->pid && (left = deadline - clock_seconds()) > 0;) {
        struct pollfd watched[CHANNEL_STREAMS];
        channel_watch(channel, watched);
        poll(watched, CHANNEL_STREAMS, (int)(left * 1000) + 1);
        channel_serve(channel, watched);
    }
    if (channel->pid) {
        kill(-channel->pid, SIGKILL);
        reap(channel);
    }
}
