#include "workflow/run/agent_streams.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

// A terminal holds 64 KiB at most, so what comes after that is from a process that goes on writing.
enum { READ_SIZE = 1 << 14, MOST_LEFT_IN_TERMINAL = 1 << 17 };

static void update_watched(struct agent_streams *streams)
{
    short events =
        (short)((streams->is_paused ? 0 : POLLIN) | (streams->keys.text.length ? POLLOUT : 0));
    int master = streams->terminal.master;
    streams->watched[0] = (struct pollfd){.fd = master && events ? master : -1, .events = events};
    streams->watched[1] =
        (struct pollfd){.fd = streams->piece.text.length ? streams->input : -1, .events = POLLOUT};
}

struct agent_streams agent_streams_new(struct arena *arena)
{
    struct agent_streams streams = {
        .modes.arena = arena, .input = -1, .piece.text.arena = arena, .keys.text.arena = arena};
    update_watched(&streams);
    return streams;
}

static void clear(struct unwritten *unwritten)
{
    unwritten->text.length = unwritten->written = 0;
}

static void write_some(struct unwritten *unwritten, int file)
{
    ssize_t length = write(file, unwritten->text.bytes + unwritten->written,
                           unwritten->text.length - unwritten->written);
    unwritten->written += MAX(length, 0);
}

static void answer_piece(struct agent_streams *streams)
{
    int unread = 0;
    ioctl(streams->input, FIONREAD, &unread);
    if (streams->piece.text.length)
        streams->send(streams->context, VERB_TAKEN, (uint32_t)streams->piece.written - unread, "",
                      0);
    clear(&streams->piece);
}

static void close_input(struct agent_streams *streams)
{
    if (streams->input < 0)
        return;
    answer_piece(streams);
    close(streams->input);
    streams->input = -1;
}

static bool take_bytes(struct agent_streams *streams, const struct message *message)
{
    struct message bare = {.bytes = message->bytes, .length = message->length};
    if (wire_digest(0, &bare) != message->number)
        return false;
    if (message->verb == VERB_KEYS && streams->terminal.master)
        text_add(&streams->keys.text, message->bytes, message->length);
    else if (message->verb == VERB_INPUT && !message->length)
        close_input(streams);
    else if (message->verb == VERB_INPUT && streams->input >= 0)
        text_add(&streams->piece.text, message->bytes, message->length);
    return true;
}

bool agent_streams_hear(struct agent_streams *streams, const struct message *message)
{
    switch (message->verb) {
    case VERB_STREAMS:
        streams->kinds = message->number;
        streams->modes.length = 0;
        text_add(&streams->modes, message->bytes, message->length);
        break;
    case VERB_WINDOW:
        streams->window = message->number;
        if (streams->terminal.master)
            pseudo_terminal_resize(&streams->terminal, streams->window);
        break;
    case VERB_PAUSE:
        streams->is_paused = message->number;
        break;
    case VERB_SIGNAL:
        if (message->number == SIGTSTP || message->number == SIGCONT)
            streams->is_suspended_by_leader = message->number == SIGTSTP;
        break;
    case VERB_INPUT:
    case VERB_KEYS:
        return take_bytes(streams, message);
    default:
        break;
    }
    return true;
}

// A pipe of one page takes more only once it is empty, which shows what the task has read.
static bool open_input(struct agent_streams *streams, struct task_order *order, struct error *error)
{
    int ends[2];
    close_input(streams);
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_fail(error, STATUS_SYSTEM, "cannot make a pipe: %s", strerror(errno));
    fcntl(ends[1], F_SETPIPE_SZ, PIPE_BUF);
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    order->streams[STDIN_FILENO] = ends[0];
    streams->input = ends[1];
    return true;
}

bool agent_streams_open(struct agent_streams *streams, struct task_order *order,
                        struct error *error)
{
    uint32_t kinds = streams->kinds;
    streams->kinds = 0;
    struct pseudo_terminal *terminal = &streams->terminal;
    bool is_whole = kinds & STREAMS_WHOLE_TERMINAL;
    if (kinds & STREAMS_ANY_TERMINAL && !terminal->master) {
        if (!pseudo_terminal_open(terminal, text_string(&streams->modes), !is_whole, error))
            return false;
        pseudo_terminal_resize(terminal, streams->window);
    }
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (kinds & STREAMS_INPUT_TERMINAL << stream)
            order->streams[stream] = fcntl(terminal->slave, F_DUPFD_CLOEXEC, CHILD_STREAMS);
    order->terminal = is_whole ? terminal->slave : 0;
    order->errors_to_output = kinds & STREAMS_ERRORS_TO_OUTPUT;
    return !(kinds & STREAMS_INPUT_PIPE) || open_input(streams, order, error);
}

void agent_streams_started(const struct task_order *order)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (order->streams[stream] > 0)
            close(order->streams[stream]);
}

static void serve_input(struct agent_streams *streams)
{
    struct pollfd pipe = {.fd = streams->input, .events = POLLOUT};
    struct unwritten *piece = &streams->piece;
    if (!piece->text.length || poll(&pipe, 1, 0) <= 0)
        return;
    if (pipe.revents & POLLERR)
        close_input(streams);
    else if (piece->written < piece->text.length)
        write_some(piece, streams->input);
    else
        answer_piece(streams);
}

static size_t relay_screen(struct agent_streams *streams)
{
    char bytes[READ_SIZE];
    ssize_t length = read(streams->terminal.master, bytes, sizeof bytes);
    if (length > 0)
        streams->send(streams->context, VERB_SCREEN, 0, bytes, length);
    return MAX(length, 0);
}

static void empty_screen(struct agent_streams *streams)
{
    for (size_t total = 0, length = 1; length && total < MOST_LEFT_IN_TERMINAL; total += length)
        length = relay_screen(streams);
}

static void serve_terminal(struct agent_streams *streams)
{
    if (streams->keys.text.length)
        write_some(&streams->keys, streams->terminal.master);
    if (streams->keys.written == streams->keys.text.length)
        clear(&streams->keys);
    if (!streams->is_paused)
        relay_screen(streams);
    enum terminal_news news = pseudo_terminal_news(&streams->terminal);
    if (news == TERMINAL_WANTED) {
        streams->send(streams->context, VERB_WANTS_KEYS, 0, "", 0);
    } else if (news == TERMINAL_SUSPENDED && !streams->is_suspended_by_leader) {
        empty_screen(streams);
        streams->send(streams->context, VERB_SUSPENDED, 0, "", 0);
    }
}

void agent_streams_serve(struct agent_streams *streams)
{
    serve_input(streams);
    if (streams->terminal.master)
        serve_terminal(streams);
    update_watched(streams);
}

void agent_streams_end(struct agent_streams *streams)
{
    close_input(streams);
    if (streams->terminal.master)
        empty_screen(streams);
    update_watched(streams);
}

void agent_streams_hang_up(struct agent_streams *streams)
{
    close_input(streams);
    pseudo_terminal_close(&streams->terminal);
    update_watched(streams);
}
