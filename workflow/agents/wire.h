// What the leader of a run and its agents say to each other, through the launcher's own streams.
//
// The launcher copies the leader's lines to the standard input of every agent, and merges the
// agents' standard errors. A message is one or more lines of
//
//     @dpengine HOST VERB NUMBER BYTES|
//
// where each line but the last ends in "+" instead, and BYTES spells "%" and controls as "%XX".
// Launchers forward a pipe in blocks of some power of two, so an agent pads each line to WIRE_FRAME
// bytes: no block then ends inside a line, and lines of two hosts never mix.
#pragma once

#include "base/text.h"

#define WIRE_ALL_HOSTS UINT32_MAX
enum { WIRE_FRAME = 256, WIRE_VERSION = 5 };

enum verb {
    // From the leader.
    VERB_NAME = 'n', // tells the host of this name its number; NUMBER is WIRE_VERSION
    VERB_DESCRIBE = 'd',
    VERB_CHECK = 'c',
    VERB_LEASE = 'k',   // NUMBER 1: look at the host's GPUs again, since one has failed
    VERB_COMMAND = 'm', // of the next tasks: words that each end in NUL
    // For the next tasks: "NAME=END", after NUMBER bytes of its last value; "NAME" removes it.
    VERB_SET = 's',
    VERB_UNSET = 'u',
    VERB_FORGET = 'z', // the command and the variables, and their digest
    VERB_START = 't',  // the task NUMBER, with the wire_digest of the three verbs above, in decimal
    VERB_STOP = 'x',
    VERB_SIGNAL = 'g', // with BYTES if Slurm sent it
    VERB_PAUSE = 'p',  // NUMBER 1: stop reading the tasks' output, as the leader's is not; 0: go on
    VERB_FINISH = 'f', // exit once every process has gone; NUMBER is an enum finish
    // Tasks may run for NUMBER milliseconds without a word from the leader; 0 is for ever.
    VERB_HEARTBEAT = 'h',
    VERB_CONTINUE = 'r', // answers VERB_CUT_OFF, with its NUMBER
    VERB_TIE = 'e',      // the tasks must not outlive the connection
    // The user's Python environment or "", and names for the tasks' folder. Each ends in NUL, and
    // NUMBER is the umask.
    VERB_FOLDER = 'w',
    VERB_STREAMS = 'o', // of the next task: NUMBER is an enum stream_kinds, with terminal_modes
    VERB_INPUT = 'i',   // NUMBER is the wire_digest of BYTES; without any, the input has ended
    VERB_KEYS = 'b',    // likewise, for the terminal
    VERB_WINDOW = 'y',  // NUMBER is the keyboard_window
    // From an agent.
    VERB_ANSWER = 'A',  // to VERB_NAME, with its own name for itself, NUL, and any SSH_CONNECTION
    VERB_REFUSAL = 'R', // with the reason; to a lease, NUMBER is the enum lease_answer
    VERB_LEASED = 'L',
    VERB_OUTPUT = 'O',
    VERB_ERRORS = 'E',
    VERB_EVENT = 'X', // of the task NUMBER: the kind and the status of a task_event, a byte each
    VERB_NOTICE = 'N',
    VERB_GONE = 'G', // so has every process on its host
    VERB_ALIVE = 'H',
    VERB_PROBE = 'P',     // only tests the connection, while the leader is silent
    VERB_CUT_OFF = 'C',   // its tasks are suspended; NUMBER is its clock, in milliseconds
    VERB_SIGNALLED = 'S', // to end, so it will exit after its tasks; NUMBER 1: by its launcher
    VERB_TAKEN = 'T',  // the task has read NUMBER bytes of VERB_INPUT; no more, unless that is all
    VERB_SCREEN = 'V', // output of the task's terminal
    VERB_WANTS_KEYS = 'K',
    VERB_SUSPENDED = 'Z', // the task has been, by its terminal
    // A line that is no message, such as the launcher's own.
    VERB_NOISE = '?',
};

enum finish { FINISH_AFTER_TASKS, FINISH_STOP_TASKS, FINISH_KILL_TASKS };

enum stream_kinds {
    STREAMS_INPUT_TERMINAL = 1, // shifted left by the stream's number, it gives the next two
    STREAMS_OUTPUT_TERMINAL = 2,
    STREAMS_ERRORS_TERMINAL = 4,
    STREAMS_ANY_TERMINAL = 7,
    STREAMS_WHOLE_TERMINAL = 8, // the task starts in its foreground
    STREAMS_INPUT_PIPE = 16,
    STREAMS_ERRORS_TO_OUTPUT = 32,
};

struct message {
    uint32_t host; // that it is for, or from
    enum verb verb;
    uint32_t number;
    const char *bytes; // when it has been read, a NUL follows them
    size_t length;
};

struct message message_of_text(uint32_t host, enum verb verb, uint32_t number, const char *text);
void wire_add(struct text *lines, const struct message *message, bool padded);
// Folds a message into a digest of those before it, by which a loss on the way is noticed.
uint32_t wire_digest(uint32_t digest, const struct message *message);

// `struct wire_reader reader = {.input.arena = arena};`
struct wire_reader {
    struct text input;
    size_t start;              // of what is not yet read
    LIST(struct text) partial; // for each host, and first for WIRE_ALL_HOSTS
};

void wire_receive(struct wire_reader *reader, const char *bytes, size_t length);
// Receives what one read gives. False at the end of the input.
bool wire_receive_from(struct wire_reader *reader, int descriptor);
bool wire_has_more(const struct wire_reader *reader);
// False until more has been received. The message is valid until the next call of either.
bool wire_next(struct wire_reader *reader, struct message *message);
