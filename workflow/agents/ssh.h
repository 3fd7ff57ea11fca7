// Running dpengine on another host through the user's own ssh.
//
//     struct timed_child timed = {.deadline_ms = 5000};
//     if (!ssh_prepare(arena, "lab2", (const char *[]){"survey", NULL}, &timed.child, error))
//         return false;
//     timed_children_run(arena, &timed, 1);
//     const char *text = timed_child_succeeded(&timed) ? ssh_output(&timed.output) : NULL;
//     if (!text)
//         ... ssh_failure(arena, "lab2", &timed)
//
// ssh never asks a question, and the user's settings for host keys stand.
#pragma once

#include "os/timed_child.h"

// Sets the command and variables of `child`, so that it runs `dpengine WORDS...` on the host. The
// words end with NULL, and none has a line break. Fails if ssh is not installed.
//
// The program there is of this version, and gets the variables of a login, not this process's.
bool ssh_prepare(struct arena *arena, const char *host, const char *const *words,
                 struct child *child, struct error *error);

// What dpengine printed, without what the shell's start-up files did. NULL if it has not started.
const char *ssh_output(const struct text *output);

// Why it did not succeed, and what to type, to follow "lab2 did not answer: ".
const char *ssh_failure(struct arena *arena, const char *host, const struct timed_child *timed);
// The same for what ssh wrote to standard error; NULL if that shows no cause that is known.
const char *ssh_known_failure(struct arena *arena, const char *host, const char *errors);

// The IPv4 address of a host, or of this machine, by the SSH_CONNECTION of a login on that host.
// NULL if that shows none that others could use, as behind a tunnel.
const char *ssh_address(struct arena *arena, const char *connection, bool of_this_machine);

// While more than ten logins are under way, sshd by default drops new ones at random. Such a login
// is started again by the command of ssh_after_pause. `retries` counts those before it.
enum { SSH_MOST_RETRIES = 3 };
bool ssh_is_command(const struct child *child);
bool ssh_was_turned_away(const struct child *ssh, const char *errors);
struct child ssh_after_pause(struct arena *arena, const struct child *ssh, uint32_t retries);
