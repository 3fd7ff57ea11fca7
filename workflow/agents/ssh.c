// sshd hands one line to the user's login shell, which may be of any kind. So the line only starts
// /bin/sh, in words that all shells read alike:
//
//     exec /bin/sh -c 'FINDER' sh 0.2.0 /home/u/venv/bin/dpengine venv/bin/dpengine survey
#include "workflow/agents/ssh.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/clock.h"
#include "os/interfaces.h"
#include "workflow/agents/programs.h"

#define OUTPUT_MARK "@dpengine-output"
#define NOT_FOUND_MARK "@dpengine-found:"

enum { SSH_OWN_FAILURE = 255 };
enum { SHORTEST_PAUSE_MS = 200, PAUSE_SPREAD_MS = 400 };

// A login that runs a command has seldom activated a virtual environment, and on Debian it lacks
// even ~/.local/bin. So this tries the path that the program has here, the same path below the
// other home folder, PATH, and ~/.local/bin. It takes the first that is of the right version.
static const char FINDER[] =
    "v=$1 a=$2 b=$3 o=; shift 3; "
    "for p in \"$a\" \"$HOME/$b\" dpengine \"$HOME/.local/bin/dpengine\"; do "
    "s=$(\"$p\" --version 2>/dev/null </dev/null) || continue; s=${s%%[[:cntrl:]]*}; "
    "if [ \"$s\" = \"dpengine $v\" ]; then echo; echo " OUTPUT_MARK "; exec \"$p\" \"$@\"; fi; "
    "o=\"$s in $(command -v \"$p\")\"; done; "
    "echo \"" NOT_FOUND_MARK "$o\" >&2; exit 127";

// Within single quotes, csh still expands "!" and fish still reads "\" as an escape.
static void add_word(struct text *line, const char *word)
{
    text_add_string(line, " '");
    for (const char *at = word; *at; at++)
        text_add_format(line, strchr("'\\!", *at) ? "'\\%c'" : "%c", *at);
    text_add_string(line, "'");
}

static const char *below_home(const char *path)
{
    const char *home = getenv("HOME");
    size_t length = home ? strlen(home) : 0;
    return length && !strncmp(path, home, length) && path[length] == '/' ? path + length + 1 : "";
}

static const char *remote_line(struct arena *arena, const char *program, const char *const *words)
{
    if (strchr(program, '\n')) // csh cannot be given one in the same way as the others
        program = "";
    struct text line = {.arena = arena};
    text_add_string(&line, "exec /bin/sh -c");
    const char *first[] = {FINDER, "sh", DPENGINE_VERSION, program, below_home(program)};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        add_word(&line, first[i]);
    for (; *words; words++)
        add_word(&line, *words);
    return line.bytes;
}

bool ssh_prepare(struct arena *arena, const char *host, const char *const *words,
                 struct child *child, struct error *error)
{
    if (!program_is_in_path(arena, "ssh")) {
        error_fail(error, STATUS_SYSTEM,
                   "other hosts are reached through ssh, which is not in PATH");
        return error_help(error,
                          "install OpenSSH's client, such as with `apt install openssh-client`");
    }
    const char *program = program_own_path(error);
    if (!program)
        return false;
    // Settings that suit a person's login would get in the way: a terminal, a command such as tmux,
    // a forwarded port that the login has already, or a log level that hides why ssh failed. If the
    // user shares connections, the one that carries them must be a process apart, since ours are
    // stopped while other runs go on.
    CHILD_ADD_WORDS(arena, child, "ssh", "-T", "-x", "-oBatchMode=yes", "-oClearAllForwardings=yes",
                    "-oRemoteCommand=none", "-oPermitLocalCommand=no", "-oLogLevel=INFO",
                    "-oControlPersist=60", "--", host, remote_line(arena, program, words));
    child->leaves_run = true;
    // The ssh that reaches a jump host is not given BatchMode.
    child->own_session = true;
    child_set_variable(arena, child, "SSH_ASKPASS", "false");
    child_set_variable(arena, child, "SSH_ASKPASS_REQUIRE", "force");
    return true;
}

const char *ssh_output(const struct text *output)
{
    static const char mark[] = "\n" OUTPUT_MARK "\n";
    const char *at = memmem(text_string(output), output->length, mark, strlen(mark));
    return at ? at + strlen(mark) : NULL;
}

// The first that applies is taken. In `advice`, "@" stands for the host.
static const struct {
    const char *sign, *advice;
} CAUSES[] = {
    {"HOST IDENTIFICATION HAS CHANGED",
     "its host key has changed; find out why, and then type `ssh @`, which says what to do"},
    {"Host key verification failed",
     "ssh does not know its host key; type `ssh @` once, and check the fingerprint"},
    {"Permission denied (",
     "it accepts none of your ssh keys; type `ssh-copy-id @`, or `ssh-add` if your key has a "
     "passphrase"},
    {"Too many authentication failures",
     "ssh offered it too many keys; give it an IdentityFile and IdentitiesOnly in ~/.ssh/config"},
    {"Could not resolve hostname",
     "ssh does not know that name; correct it, or give it a HostName in ~/.ssh/config"},
    {"Connection refused",
     "it refused the connection; start sshd there, or give it a Port in ~/.ssh/config"},
    {"No route to host", "ssh found no route to it; see whether `ssh @` works"},
    {"Network is unreachable", "ssh found no route to it; see whether `ssh @` works"},
};

static const char *known_cause(const char *errors)
{
    for (size_t i = 0; i < COUNT_OF(CAUSES); i++)
        if (strstr(errors, CAUSES[i].sign))
            return CAUSES[i].advice;
    return NULL;
}

static const char *first_line(struct arena *arena, const char *text)
{
    return text_printable(arena, text_copy(arena, text, strcspn(text, "\r\n")));
}

static const char *not_found(struct arena *arena, const char *other)
{
    const char *advice =
        "install " DPENGINE_VERSION " there, at the same path as here or in ~/.local/bin";
    other = first_line(arena, other);
    return *other ? text_format(arena, "it has %s; %s", other, advice)
                  : text_format(arena, "it has no dpengine; %s", advice);
}

const char *ssh_known_failure(struct arena *arena, const char *host, const char *errors)
{
    const char *found = strstr(errors, NOT_FOUND_MARK);
    if (found)
        return not_found(arena, found + strlen(NOT_FOUND_MARK));
    const char *advice = known_cause(errors), *at = advice ? strchr(advice, '@') : NULL;
    return at ? text_format(arena, "%.*s%s%s", (int)(at - advice), advice, host, at + 1) : advice;
}

const char *ssh_failure(struct arena *arena, const char *host, const struct timed_child *timed)
{
    bool has_started = ssh_output(&timed->output);
    const char *known =
        has_started ? NULL : ssh_known_failure(arena, host, text_string(&timed->errors));
    if (known)
        return known;
    bool is_own = child_shell_status(&timed->child) != SSH_OWN_FAILURE;
    const char *said = is_own ? strstr(text_string(&timed->errors), "error: ") : NULL;
    if (said)
        return text_format(arena, "it said: %s", first_line(arena, said + strlen("error: ")));
    const char *outcome = text_printable(arena, timed_child_outcome(arena, timed));
    if (has_started && is_own)
        return text_format(arena, "its dpengine %s", outcome);
    if (timed_child_timed_out(timed))
        outcome = text_format(arena, "gave no answer in %g s", timed->deadline_ms / 1e3);
    return text_format(arena, "ssh %s; see whether `ssh %s true` works", outcome, host);
}

const char *ssh_address(struct arena *arena, const char *connection, bool of_this_machine)
{
    char client[64], server[64];
    const char *address = of_this_machine ? client : server;
    if (sscanf(connection, "%63s %*s %63s", client, server) != 2 ||
        !address_is_for_others(address) || (of_this_machine && !interface_with(arena, address)))
        return NULL;
    return text_copy(arena, address, strlen(address));
}

bool ssh_is_command(const struct child *child)
{
    return text_equal(child->command.items[0], "ssh");
}

bool ssh_was_turned_away(const struct child *ssh, const char *errors)
{
    return child_shell_status(ssh) == SSH_OWN_FAILURE && !known_cause(errors) &&
           (strstr(errors, "_exchange_identification") || strstr(errors, "Connection closed by ") ||
            strstr(errors, "Connection reset by "));
}

// The clock's microseconds spread out those that were turned away together.
struct child ssh_after_pause(struct arena *arena, const struct child *ssh, uint32_t retries)
{
    uint64_t pause = (SHORTEST_PAUSE_MS + (uint64_t)(clock_seconds() * 1e6) % PAUSE_SPREAD_MS)
                     << retries;
    struct child again = *ssh;
    again.command = (struct strings){0};
    CHILD_ADD_WORDS(arena, &again, "/bin/sh", "-c", "sleep $0 <&- >&- 2>&-; exec \"$@\"",
                    text_format(arena, "%.3f", (double)pause / 1000));
    LIST_EACH (word, &ssh->command)
        LIST_ADD(arena, &again.command, *word);
    return again;
}
