#include "workflow/agents/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/agents/ssh.h"

enum { READ_SIZE = 1 << 16 };

#define DROP_DELAY_SECONDS 0.2
#define DROP_GRACE_SECONDS 2.0

bool channel_start(struct arena *arena, struct channel *channel, struct child child,
                   bool outlives_leader, struct error *error)
{
    for (int stream = 0; stream < CHILD_STREAMS; stream++)
        child.streams[stream] = CHILD_STREAM_PIPE;
    // Either spares it Ctrl-C, which reaches the tasks as a message. A session is not signalled as
    // a whole, since ssh's may hold a connection that others share.
    child.own_group = !child.own_session;
    child.inherits_files = true; // the run's lease file among them
    child.parent_death_signal = outlives_leader ? 0 : SIGTERM;
    child.loads_in_background = true;
    struct child started = child;
    if (!child_start(&started, error))
        return false;
    *channel = (struct channel){started, .outbox.arena = arena, .reader.input.arena = arena};
    if (ssh_is_command(&child)) {
        channel->largest_write = SIZE_MAX;
        channel->login = NEW(arena, struct channel_login);
        *channel->login =
            (struct channel_login){child, .input.arena = arena, .errors.arena = arena};
    } else {
        // Open MPI 5 drops whatever it gets in a read of more than 4 KiB. A pipe of one page is
        // ready for the next write only once it is empty.
        channel->largest_write = PIPE_BUF;
        fcntl(started.pipes[STDIN_FILENO], F_SETPIPE_SZ, PIPE_BUF);
    }
    return true;
}

bool channel_is_open(const struct channel *channel)
{
    return channel->child.state == CHILD_RUNNING;
}

void channel_send(struct channel *channel, const struct message *message)
{
    if (channel_is_open(channel) && channel->child.pipes[STDIN_FILENO] >= 0)
        wire_add(&channel->outbox, message, false);
    if (channel->login)
        wire_add(&channel->login->input, message, false);
}

void channel_watch(const struct channel *channel, struct pollfd watched[CHILD_STREAMS])
{
    for (int i = 0; i < CHILD_STREAMS; i++) {
        bool wanted = channel_is_open(channel) && (i != STDIN_FILENO || channel->outbox.length);
        watched[i] = (struct pollfd){.fd = wanted ? channel->child.pipes[i] : -1,
                                     .events = i == STDIN_FILENO ? POLLOUT : POLLIN};
    }
}

static void log_in_again(struct channel *channel)
{
    struct channel_login *login = channel->login;
    if (login->retries == SSH_MOST_RETRIES ||
        !ssh_was_turned_away(&channel->child, text_string(&login->errors)))
        return;
    struct arena *arena = channel->outbox.arena;
    struct child again = ssh_after_pause(arena, &login->ssh, login->retries++);
    if (!child_start(&again, &(struct error){.arena = arena}))
        return;
    channel->child = again;
    channel->failed = false;
    channel->sent = channel->outbox.length = 0;
    text_add(&channel->outbox, text_string(&login->input), login->input.length);
    login->errors = (struct text){.arena = arena};
}

static void close_channel(struct channel *channel)
{
    bool may_retry = channel->login && !channel_is_dropped(channel);
    child_close_pipes(&channel->child);
    child_stop_at(&channel->child, clock_seconds() + CHANNEL_CLOSING_SECONDS,
                  CHANNEL_CLOSING_SECONDS);
    child_await_stop(&channel->child);
    channel->failed = child_shell_status(&channel->child) != 0;
    if (may_retry)
        log_in_again(channel);
}

static void write_some(struct channel *channel)
{
    struct child *child = &channel->child;
    ssize_t length = write(child->pipes[STDIN_FILENO], channel->outbox.bytes + channel->sent,
                           MIN(channel->outbox.length - channel->sent, channel->largest_write));
    if (length >= 0)
        channel->sent += length;
    else if (errno != EAGAIN && errno != EINTR)
        child_close_pipe(child, STDIN_FILENO);
    if (channel->sent == channel->outbox.length || child->pipes[STDIN_FILENO] < 0)
        channel->sent = channel->outbox.length = 0;
}

// Agents write nothing to standard output, and what login scripts write there is dropped.
static void read_some(struct channel *channel, int stream)
{
    char bytes[READ_SIZE];
    size_t length = child_read(&channel->child, stream, bytes, sizeof bytes);
    if (length == 0)
        return;
    if (stream == STDOUT_FILENO) {
        channel->login = NULL; // it has succeeded
        return;
    }
    wire_receive(&channel->reader, bytes, length);
    if (channel->login)
        text_add(&channel->login->errors, bytes, length);
}

void channel_serve(struct channel *channel, const struct pollfd watched[CHILD_STREAMS])
{
    if (watched[STDIN_FILENO].revents)
        write_some(channel);
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        if (watched[stream].revents)
            read_some(channel, stream);
    child_advance_stop(&channel->child);
    // A process that has left the group could keep the pipes open for ever.
    if (channel_is_open(channel) && (channel->child.pipes[STDERR_FILENO] < 0 ||
                                     channel->child.stop.stage >= CHILD_STOP_KILL_SENT))
        close_channel(channel);
}

void channel_flush(struct channel *channel)
{
    struct pollfd watched[CHILD_STREAMS];
    channel_watch(channel, watched);
    if (poll(&watched[STDIN_FILENO], 1, 0) > 0)
        write_some(channel);
}

void channel_drop(struct channel *channel)
{
    channel_flush(channel);
    child_stop_at(&channel->child, clock_seconds() + DROP_DELAY_SECONDS, DROP_GRACE_SECONDS);
}

bool channel_is_dropped(const struct channel *channel)
{
    return channel->child.stop.stage != CHILD_STOP_NONE;
}

void channel_stop(struct channel *channel)
{
    if (!channel_is_dropped(channel))
        child_stop_at(&channel->child, 0, CHANNEL_CLOSING_SECONDS);
    while (channel_is_open(channel)) {
        double left = child_advance_stop(&channel->child) - clock_seconds();
        if (channel->child.stop.stage >= CHILD_STOP_KILL_SENT)
            left = 0;
        struct pollfd watched[CHILD_STREAMS];
        channel_watch(channel, watched);
        poll(watched, CHILD_STREAMS, (int)(MAX(left, 0) * 1000) + 1);
        channel_serve(channel, watched);
    }
}
