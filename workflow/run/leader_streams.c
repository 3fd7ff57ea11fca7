#include "workflow/run/leader_streams.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/input_peek.h"
#include "os/keyboard.h"
#include "os/pseudo_terminal.h"

// Little is sent until the task has shown that it reads its input.
enum { FIRST_PIECE = 1 << 16, LARGEST_PIECE = 1 << 20 };
enum { MOST_WAITS = 1000, WAIT_MICROSECONDS = 1000 };
enum { WATCH_INPUT, WATCH_KEYS, WATCH_WINDOW, WATCH_COUNT };

struct leader_streams {
    struct arena *arena;
    struct watch *watch;
    struct run_console *console;
    struct task_listener listener;
    uint32_t host;  // of the task; NO_HOST while it does not run
    uint32_t kinds; // enum stream_kinds
    bool is_attached;
    struct pollfd watched[WATCH_COUNT];

    struct input_peek peek;
    bool sends_input;
    char *piece;
    size_t room, unread; // `unread` bytes have been sent, and the agent has not answered

    struct keyboard keyboard;
    bool sends_keys, was_interrupted;
    uint32_t window;
};

static void stop_watching(struct leader_streams *streams)
{
    for (size_t i = 0; i < WATCH_COUNT; i++)
        streams->watched[i] = (struct pollfd){.fd = -1, .events = POLLIN};
}

struct leader_streams *leader_streams_new(struct arena *arena, struct watch *watch,
                                          struct run_console *console,
                                          struct task_listener listener)
{
    struct leader_streams *streams = NEW(arena, struct leader_streams);
    *streams = (struct leader_streams){arena, watch, console, listener, .host = NO_HOST};
    keyboard_open(&streams->keyboard);
    stop_watching(streams);
    watch_files_too(watch, streams->watched, WATCH_COUNT);
    return streams;
}

static void send_number(const struct leader_streams *streams, enum verb verb, uint32_t number)
{
    watch_send(streams->watch, message_of_text(streams->host, verb, number, NULL));
}

static void send_bytes(const struct leader_streams *streams, enum verb verb, const char *bytes,
                       size_t length)
{
    struct message message = {streams->host, verb, 0, bytes, length};
    message.number = wire_digest(0, &message);
    watch_send(streams->watch, message);
}

// Two pipes would not keep the order of what the task writes to one file.
static bool errors_go_to_output(void)
{
    struct stat output, errors;
    return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
           output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

static uint32_t kinds_of_attached(const struct leader_streams *streams)
{
    uint32_t kinds = errors_go_to_output() ? STREAMS_ERRORS_TO_OUTPUT : 0;
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        kinds |= isatty(stream) ? STREAMS_INPUT_TERMINAL << stream : 0;
    if (kinds & STREAMS_INPUT_TERMINAL && kinds & STREAMS_OUTPUT_TERMINAL &&
        keyboard_is_free(&streams->keyboard))
        kinds |= STREAMS_WHOLE_TERMINAL;
    return kinds;
}

void leader_streams_begin(struct leader_streams *streams, uint32_t host, bool attached)
{
    streams->host = host;
    streams->is_attached = attached;
    streams->sends_input = !isatty(STDIN_FILENO);
    streams->room = FIRST_PIECE;
    streams->unread = 0;
    streams->kinds = (attached ? kinds_of_attached(streams) : 0) |
                     (streams->sends_input ? STREAMS_INPUT_PIPE : 0);
    streams->sends_keys = streams->kinds & STREAMS_WHOLE_TERMINAL;
    bool has_terminal = streams->kinds & STREAMS_ANY_TERMINAL;
    const char *modes = has_terminal && keyboard_is_free(&streams->keyboard)
                            ? terminal_modes(streams->arena, streams->keyboard.terminal)
                            : NULL;
    if (has_terminal)
        send_number(streams, VERB_WINDOW, streams->window = keyboard_window(&streams->keyboard));
    watch_send(streams->watch, message_of_text(host, VERB_STREAMS, streams->kinds, modes));
}

static void serve_input(struct leader_streams *streams)
{
    if (!streams->sends_input || streams->unread)
        return;
    if (!streams->piece)
        streams->piece = arena_alloc(streams->arena, LARGEST_PIECE, 1);
    ssize_t length = input_peek(&streams->peek, streams->piece, streams->room);
    if (length < 0) {
        streams->watched[WATCH_INPUT].fd = STDIN_FILENO;
        return;
    }
    send_bytes(streams, VERB_INPUT, streams->piece, streams->unread = length);
    streams->sends_input = length > 0;
}

static void take_input(struct leader_streams *streams, size_t count)
{
    input_take(&streams->peek, streams->piece, MIN(count, streams->unread));
    streams->sends_input &= count == streams->unread;
    streams->unread = 0;
    streams->room = LARGEST_PIECE;
}

// It gives up on a reader that is slow.
static struct output_state await_output(const struct leader_streams *streams)
{
    struct output_state state = output_queue_state(streams->console->output, false);
    for (int waits = 0; !state.is_empty && waits < MOST_WAITS; waits++) {
        usleep(WAIT_MICROSECONDS);
        state = output_queue_state(streams->console->output, false);
    }
    return state;
}

// Output that is on its way was made for the terminal's present modes.
static void give_back(struct leader_streams *streams)
{
    if (streams->keyboard.is_raw)
        await_output(streams);
    keyboard_give_back(&streams->keyboard);
}

static void serve_keys(struct leader_streams *streams)
{
    struct keyboard *keyboard = &streams->keyboard;
    // While the host is silent, Ctrl-C must reach this process.
    if (streams->sends_keys && watch_is_settled(streams->watch, streams->host))
        keyboard_take(keyboard, streams->kinds & STREAMS_WHOLE_TERMINAL);
    else
        give_back(streams);
    if (!keyboard->is_raw)
        return;
    char keys[4096];
    ssize_t length = keyboard_read(keyboard, keys, sizeof keys);
    for (ssize_t i = 0; i < length; i++)
        if (keys[i] != '\r')
            streams->was_interrupted = (cc_t)keys[i] == keyboard->usual.c_cc[VINTR];
    if (length > 0)
        send_bytes(streams, VERB_KEYS, keys, length);
    streams->sends_keys = length >= 0;
    streams->watched[WATCH_KEYS].fd = length >= 0 ? keyboard->terminal : -1;
}

static void serve_window(struct leader_streams *streams)
{
    streams->watched[WATCH_WINDOW].fd = streams->keyboard.resizes;
    uint32_t window = keyboard_window(&streams->keyboard);
    if (window == streams->window)
        return;
    send_number(streams, VERB_WINDOW, streams->window = window);
    if (!streams->sends_keys) // a terminal signals only its foreground
        send_number(streams, VERB_SIGNAL, SIGWINCH);
}

void leader_streams_serve(struct leader_streams *streams)
{
    stop_watching(streams);
    if (streams->host == NO_HOST)
        return;
    serve_input(streams);
    if (streams->kinds & STREAMS_ANY_TERMINAL) {
        serve_keys(streams);
        serve_window(streams);
    }
}

static void show(const struct leader_streams *streams, const struct message *message)
{
    if (streams->kinds & (STREAMS_OUTPUT_TERMINAL | STREAMS_ERRORS_TERMINAL))
        streams->listener.on_output(streams->listener.context, 0,
                                    streams->kinds & STREAMS_OUTPUT_TERMINAL ? TASK_OUTPUT
                                                                             : TASK_ERRORS,
                                    message->bytes, message->length);
    else // a prompt, or the echo of keys
        (void)!write(STDIN_FILENO, message->bytes, message->length);
}

void leader_streams_lose(struct leader_streams *streams, uint32_t host)
{
    if (host != streams->host)
        return;
    streams->host = NO_HOST;
    stop_watching(streams);
    give_back(streams);
}

// On this machine, Ctrl-C reaches the run and the script around it too. Here that is put off until
// the task has ended by it, since an interactive task may take many.
static void end_task(struct leader_streams *streams)
{
    leader_streams_lose(streams, streams->host);
    if (!streams->was_interrupted)
        return;
    streams->console->asked_to_end = streams->console->interrupted = true;
    keyboard_interrupt();
}

static void suspend(struct leader_streams *streams, bool whole_group)
{
    give_back(streams);
    for (int waits = 0; waits < MOST_WAITS && !watch_flush(streams->watch); waits++)
        usleep(WAIT_MICROSECONDS);
    keyboard_suspend(whole_group);
    watch_send(streams->watch, message_of_text(WIRE_ALL_HOSTS, VERB_SIGNAL, SIGCONT, NULL));
}

void leader_streams_suspend(struct leader_streams *streams)
{
    watch_send(streams->watch, message_of_text(WIRE_ALL_HOSTS, VERB_SIGNAL, SIGTSTP, NULL));
    suspend(streams, false);
}

void leader_streams_continue(struct leader_streams *streams)
{
    keyboard_give_back(&streams->keyboard); // it is taken again before the next wait
}

void leader_streams_hear(struct leader_streams *streams, const struct message *message)
{
    if (message->verb == VERB_SCREEN)
        show(streams, message);
    else if (message->host != streams->host)
        return;
    else if (message->verb == VERB_TAKEN)
        take_input(streams, message->number);
    else if (message->verb == VERB_WANTS_KEYS)
        streams->sends_keys = true;
    else if (message->verb == VERB_SUSPENDED)
        suspend(streams, true);
    else if (message->verb == VERB_EVENT && message->number == 0 &&
             (message->bytes[0] == TASK_EXITED || message->bytes[0] == TASK_WAS_STOPPED))
        end_task(streams);
}

bool leader_streams_have_failed(const struct leader_streams *streams)
{
    if (streams->peek.failure) {
        console_notice(streams->console,
                       text_format(streams->arena, "the task's input was cut short: %s",
                                   strerror(streams->peek.failure)));
        return true;
    }
    int cause = streams->is_attached ? await_output(streams).failures[TASK_OUTPUT] : 0;
    return cause && cause != EPIPE;
}

void leader_streams_close(struct leader_streams *streams)
{
    stop_watching(streams);
    keyboard_close(&streams->keyboard);
    input_peek_close(&streams->peek);
}
