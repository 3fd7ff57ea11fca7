// Going on in the background, once the command has shown that it can start.
//
//     the caller's child    waits, and exits when it is told to
//       the detached one    has a session of its own; at first it writes to the caller's streams
//         the copier        later takes its output from a pipe to a file
//
// With a pipe, `echo x > /dev/stderr` cannot empty the file, and a full disk fails no write. The
// copier is a process apart, so that it goes on serving tasks whose parent has been killed.
#pragma once

#include "base/error.h"

struct detachment {
    int caller;          // a pipe to the process that waits
    LIST(int) inherited; // descriptors other than the three streams
};

// Call it before any thread or store is opened. It returns in both processes. In the one that
// waits, it does so when the other has detached or ended, and sets `*status` to what to exit with.
// In the other, `*status` is -1.
bool detachment_begin(struct arena *arena, struct detachment *detachment, int *status,
                      struct error *error);
// Lets go of all that came from the caller, and sends output and errors to `file`, which it closes.
// The file stays locked until nothing more can come. `announce` has the last use of the streams.
bool detachment_finish(struct detachment *detachment, int file,
                       bool (*announce)(void *context, struct error *error), void *context,
                       struct error *error);
// Whether a copier still has that lock.
bool detachment_is_copying(int file);
