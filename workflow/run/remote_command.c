#include "workflow/run/remote_command.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/clock.h"
#include "report/escape.h"
#include "workflow/agents/ssh.h"

#define LOCAL "local-"

enum { LOGIN_SECONDS = 15, SSH_FAILED = 255 };

struct remote_command remote_command_new(const struct context *context, const char *host,
                                         const char *command)
{
    struct arena *arena = context->arena;
    char *path = realpath(context->store_path, NULL);
    const char *words[] = {text_format(arena, LOCAL "%s", command), "--db",
                           text_format(arena, "%s", path ? path : context->store_path)};
    free(path);
    struct remote_command remote = {.host = host};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        LIST_ADD(arena, &remote.words, words[i]);
    return remote;
}

// Returns how much of the output is ssh's and the login's, once dpengine has started; else 0.
static size_t relay(const struct remote_command *command, struct timed_child *ssh, size_t skipped)
{
    const char *start = skipped ? NULL : ssh_output(&ssh->output);
    skipped = start ? (size_t)(start - ssh->output.bytes) : skipped;
    if (!skipped || !command->on_output)
        return skipped;
    if (!command->on_output(command->context, ssh->output.bytes + skipped,
                            ssh->output.length - skipped))
        child_stop_at(&ssh->child, 0, 0);
    ssh->output.length = skipped;
    return skipped;
}

// Tells whether dpengine has started there.
static bool follow(const struct remote_command *command, struct timed_child *ssh)
{
    struct child *child = &ssh->child;
    double deadline = clock_seconds() + LOGIN_SECONDS;
    size_t skipped = 0;
    char bytes[1 << 16];
    while (child->pipes[STDOUT_FILENO] >= 0 && !child->stop.stage) {
        struct pollfd pipes[] = {{child->pipes[STDOUT_FILENO], .events = POLLIN},
                                 {child->pipes[STDERR_FILENO], .events = POLLIN}};
        double left = deadline - clock_seconds();
        if (!poll(pipes, COUNT_OF(pipes), skipped ? -1 : (int)ceil(MAX(left, 0) * 1000)))
            child_stop_at(child, 0, 0);
        text_add(&ssh->output, bytes, child_read(child, STDOUT_FILENO, bytes, sizeof bytes));
        text_add(&ssh->errors, bytes, child_read(child, STDERR_FILENO, bytes, sizeof bytes));
        skipped = relay(command, ssh, skipped);
    }
    child_await_stop(child);
    text_add(&ssh->errors, bytes, child_read(child, STDERR_FILENO, bytes, sizeof bytes));
    child_close_pipes(child);
    return skipped;
}

bool remote_command_run(struct arena *arena, struct remote_command *command, struct error *error)
{
    const char **words = NEW_ARRAY(arena, const char *, command->words.count + 1);
    for (size_t i = 0; i < command->words.count; i++)
        words[i] = command->words.items[i];
    struct timed_child ssh = {
        {.streams = {CHILD_STREAM_TEXT, CHILD_STREAM_PIPE, CHILD_STREAM_PIPE},
         .input = command->input,
         .parent_death_signal = SIGTERM},
        .deadline_ms = LOGIN_SECONDS * 1000,
        .output.arena = arena,
        .errors.arena = arena,
    };
    if (!ssh_prepare(arena, command->host, words, &ssh.child, error) ||
        !child_start(&ssh.child, error))
        return false;
    bool has_started = follow(command, &ssh);
    command->status = ssh.child.stop.stage ? 0 : child_shell_status(&ssh.child);
    command->output = ssh_output(&ssh.output);
    command->errors = text_string(&ssh.errors);
    return (has_started && command->status != SSH_FAILED) ||
           error_fail(error, STATUS_SYSTEM, "%s did not answer: %s", command->host,
                      ssh_failure(arena, command->host, &ssh));
}

const char *remote_command_text(struct arena *arena, const struct remote_command *command)
{
    enum { MOST_WORDS = 12 };
    struct text text = {.arena = arena};
    text_add_format(&text, "dpengine %s", command->words.items[0] + strlen(LOCAL));
    for (size_t i = 1; i < MIN(command->words.count, MOST_WORDS); i++)
        text_add_format(&text, " %s", escape_shell(arena, command->words.items[i]));
    text_add_string(&text, command->words.count > MOST_WORDS ? " ..." : "");
    return text_string(&text);
}
