#include "workflow/run/multiplexers.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/tasks.h"

enum { LONGEST_SCRIPT = 1 << 16 };

// `list` has a space on both sides of each word.
static bool is_among(const char *word, const char *list)
{
    size_t length = strlen(word);
    for (const char *at = list; length && (at = strstr(at + 1, word));)
        if (at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static struct strings words_from(const struct strings *words, size_t first)
{
    return first < words->count ? (struct strings){words->items + first, words->count - first, 0}
                                : (struct strings){0};
}

// Without the variables, keywords and wrappers that may come before a program's name.
static struct strings call_in(const struct strings *words)
{
    static const char wrappers[] =
        " env nohup setsid exec command time nice stdbuf if then else elif do while ! { ";
    size_t first = 0;
    while (first < words->count &&
           (is_among(basename(words->items[first]), wrappers) || strchr(words->items[first], '=') ||
            (first && strchr("-0123456789", *words->items[first]))))
        first++;
    return words_from(words, first);
}

static bool tmux_starts_program(const struct strings *call)
{
    size_t at = 1;
    for (; at < call->count && *call->items[at] == '-'; at++) {
        if (text_equal(call->items[at], "-V"))
            return false;
        at += is_among(call->items[at], " -L -S -f -T -c ");
    }
    return at >= call->count ||
           is_among(call->items[at], " new new-session new-window neww split-window splitw send "
                                     "send-keys respawn-pane respawnp respawn-window respawnw ");
}

// With -D -m it stays in the foreground, and ends with its program.
static bool screen_starts_program(const struct strings *call)
{
    for (size_t at = 1; at < call->count && *call->items[at] == '-'; at++) {
        const char *option = call->items[at];
        if (text_equal(option, "-X"))
            return at + 1 < call->count && is_among(call->items[at + 1], " screen stuff exec ");
        if (is_among(option, " -ls -list -wipe -v --version -Q -r -x -dr ") || option[1] == 'D')
            return false;
        at += strchr("Spcteh", option[strlen(option) - 1]) || text_equal(option, "-Logfile");
    }
    return true;
}

static const char *multiplexer_in_call(const struct strings *call)
{
    const char *program = call->count ? basename(call->items[0]) : NULL;
    if (text_equal(program, "tmux") && tmux_starts_program(call))
        return "tmux";
    return text_equal(program, "screen") && screen_starts_program(call) ? "screen" : NULL;
}

// Moves past one word, which may have quoted parts, and gives it without the quotes.
static const char *next_word(struct arena *arena, const char **script)
{
    struct text word = {.arena = arena};
    const char *at = *script;
    for (char quote = 0; *at && (quote || !strchr(" \t\r\n;&|()`", *at)); at++) {
        if (*at == '\\' && quote != '\'' && at[1])
            text_add(&word, ++at, 1);
        else if (quote ? *at == quote : *at == '"' || *at == '\'')
            quote = quote ? '\0' : *at;
        else
            text_add(&word, at, 1);
    }
    *script = at;
    return text_string(&word);
}

const char *multiplexer_in_script(struct arena *arena, const char *script)
{
    if (!strstr(script, "tmux") && !strstr(script, "screen"))
        return NULL;
    struct strings words = {0};
    for (const char *at = script;;) {
        if (!*at || strchr("\n;&|()`", *at)) {
            struct strings call = call_in(&words);
            const char *found = multiplexer_in_call(&call);
            if (found || !*at++)
                return found;
            words.count = 0;
        } else if (*at == '#') {
            at += strcspn(at, "\n");
        } else if (strchr(" \t\r", *at) || (*at == '\\' && at[1] == '\n')) {
            at += 1 + (*at == '\\');
        } else {
            const char *word = next_word(arena, &at);
            LIST_ADD(arena, &words, word);
        }
    }
}

static bool is_shell(const struct strings *call)
{
    return call->count > 1 && is_among(basename(call->items[0]), " sh bash dash zsh ksh ");
}

// What follows -c, -lc or the like; NULL if there is none.
static const char *inline_script(const struct strings *call)
{
    for (size_t at = 1; is_shell(call) && at + 1 < call->count && *call->items[at] == '-'; at++)
        if (call->items[at][1] != '-' && strchr(call->items[at], 'c'))
            return call->items[at + 1];
    return NULL;
}

// The start of a plain file, or "".
static const char *start_of_file(struct arena *arena, const char *path, size_t most)
{
    struct stat status;
    int file = stat(path, &status) == 0 && S_ISREG(status.st_mode)
                   ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                   : -1;
    if (file < 0)
        return "";
    most = status.st_size ? MIN(most, (size_t)status.st_size) : most; // those of /proc have no size
    char *text = arena_alloc(arena, most + 1, 1);
    (void)!read(file, text, most);
    close(file);
    return text;
}

static void check_script_file(const struct context *context, const struct strings *call)
{
    const char *path = call->items[is_shell(call)];
    if (!is_shell(call) && !text_equal(strrchr(path, '.'), ".sh"))
        return;
    struct arena scratch = {0};
    const char *found =
        multiplexer_in_script(&scratch, start_of_file(&scratch, path, LONGEST_SCRIPT));
    arena_free(&scratch);
    if (found)
        context_notice(
            context,
            "%s starts a program in %s, where it may not get the run's GPUs, or may keep "
            "them for ever; to go on in the background, use `dpengine run --detach`",
            path, found);
}

bool multiplexers_check(const struct context *context, const struct request *request,
                        const struct strings *given, struct error *error)
{
    const struct strings **commands = commands_choose(context->arena, request, given);
    for (size_t job = 0; job < request->jobs.count; job++) {
        struct strings call = call_in(commands[job]);
        const char *script = inline_script(&call);
        const char *found =
            script ? multiplexer_in_script(context->arena, script) : multiplexer_in_call(&call);
        if (!found && !script && call.count && (!job || commands[job] != commands[job - 1]))
            check_script_file(context, &call);
        if (!found)
            continue;
        error_fail(error, STATUS_INPUT, "%s would run the program out of dpengine's sight", found);
        error_note(error, "it would either start without the run's GPUs, or keep them for as long "
                          "as the session lasts");
        return error_help(error,
                          "leave %s out, and use `dpengine run --detach` and `dpengine logs`; or "
                          "start %s first, and type `dpengine run` inside it",
                          found, found);
    }
    return true;
}

const char *multiplexer_server_notice(struct arena *arena, pid_t pid)
{
    const char *name = start_of_file(arena, text_format(arena, "/proc/%d/comm", pid), 16);
    bool is_tmux = strncmp(name, "tmux", 4) == 0;
    if (!is_tmux && !text_equal(name, "screen\n"))
        return NULL;
    return text_format(
        arena,
        "a task has started a %s server, process %d, and the devices stay held until "
        "its last window closes; Ctrl-C stops it, and `dpengine run --detach` needs "
        "no %s",
        is_tmux ? "tmux" : "screen", pid, is_tmux ? "tmux" : "screen");
}
