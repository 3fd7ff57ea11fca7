// Looking at standard input without taking it, so that what a task on another host leaves unread is
// still there for the next program, as in `while read x; do dpengine run ...; done <list`.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// All zeros is ready for use.
struct input_peek {
    int copy[2];   // a pipe, once one is needed
    int failure;   // the errno with which a file could not be read; its input ends there
    bool is_taken; // the last bytes came from a device, which cannot be looked at
};

// The first bytes that wait. It returns 0 at the end of the input, and -1 if none wait yet.
ssize_t input_peek(struct input_peek *peek, char *bytes, size_t room);
// Takes so many of the bytes that were looked at last. `bytes` is overwritten.
void input_take(const struct input_peek *peek, char *bytes, size_t count);
void input_peek_close(struct input_peek *peek);
