#include "workflow/run/multiplexers.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/tasks.h"

enum { LONGEST_SCRIPT = 1 << 16, MOST_SCRIPTS = 16 };

struct script {
    const char *text;
    const char *path; // of the file that it is in; NULL if it was typed
};

// A command, the scripts that it runs, and those that they run.
struct search {
    struct arena *arena;
    bool reads_files;
    LIST(struct script) scripts;
    const char *path; // of the script that is being read
};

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
        " env nohup setsid exec command time nice stdbuf timeout if then else elif do while ! { ";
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

static bool is_shell(const char *program)
{
    return is_among(basename(program), " sh bash dash zsh ksh ");
}

static bool is_shell_script(struct arena *arena, struct script script)
{
    if (strncmp(script.text, "#!", 2) != 0)
        return text_equal(strrchr(script.path, '.'), ".sh");
    for (const char *at = script.text + 2;
         *(at += strspn(at, " \t")) && !strchr("\r\n;&|()`", *at);)
        if (is_shell(next_word(arena, &at)))
            return true;
    return false;
}

// Adds the shell text or the shell script that the call runs, if any.
static void add_script_of(struct search *search, const struct strings *call)
{
    if (!call->count || search->scripts.count == MOST_SCRIPTS)
        return;
    size_t at = is_shell(call->items[0]);
    bool is_inline = false;
    for (; at && at < call->count && *call->items[at] == '-'; at++) {
        const char *option = call->items[at];
        is_inline |= option[1] != '-' && strchr(option, 'c');
        at += option[strlen(option) - 1] == 'o'; // -euo pipefail
    }
    if (at >= call->count)
        return;
    const char *word = call->items[at];
    if (is_inline) {
        LIST_ADD(search->arena, &search->scripts, (struct script){word, search->path});
    } else if (search->reads_files && (at || strchr(word, '/'))) {
        struct script script = {start_of_file(search->arena, word, LONGEST_SCRIPT), word};
        if (at || is_shell_script(search->arena, script))
            LIST_ADD(search->arena, &search->scripts, script);
    }
}

// In a script, the bare name is more likely to be a pattern of `case` or an item of a list.
static const char *multiplexer_in_words(struct search *search, const struct strings *words)
{
    struct strings call = call_in(words);
    add_script_of(search, &call);
    const char *found = call.count > 1 ? multiplexer_in_call(&call) : NULL;
    return text_equal(found, "screen") && *call.items[1] != '-' ? NULL : found;
}

// `rest` follows these words. Gives what follows their here-document, if they have one.
static const char *skip_document(struct arena *arena, const struct strings *words, const char *rest)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (strncmp(word, "<<", 2) != 0)
            continue;
        word += strspn(word, "<-");
        const char *last = *word || i + 1 == words->count ? word : words->items[i + 1];
        const char *end = *last ? strstr(rest, text_format(arena, "\n%s\n", last)) : NULL;
        if (end)
            return end + 1;
    }
    return rest;
}

static const char *multiplexer_in_text(struct search *search, const char *at)
{
    for (struct strings words = {0};;) {
        if (!*at || strchr("\n;&|()`", *at)) {
            const char *found = multiplexer_in_words(search, &words);
            if (found || !*at)
                return found;
            at = skip_document(search->arena, &words, at + 1);
            words.count = 0;
        } else if (*at == '#') {
            at += strcspn(at, "\n");
        } else if (strchr(" \t\r", *at) || (*at == '\\' && at[1] == '\n')) {
            at += 1 + (*at == '\\');
        } else {
            const char *word = next_word(search->arena, &at);
            LIST_ADD(search->arena, &words, word);
        }
    }
}

static const char *multiplexer_in_scripts(struct search *search)
{
    const char *found = NULL;
    for (size_t i = 0; !found && i < search->scripts.count; i++) {
        search->path = search->scripts.items[i].path;
        found = multiplexer_in_text(search, search->scripts.items[i].text);
    }
    return found;
}

const char *multiplexer_in_script(struct arena *arena, const char *script)
{
    struct search search = {.arena = arena};
    LIST_ADD(arena, &search.scripts, (struct script){.text = script});
    return multiplexer_in_scripts(&search);
}

static bool check_command(const struct strings *command, struct error *error)
{
    struct arena scratch = {0};
    struct search search = {&scratch, .reads_files = true};
    struct strings call = call_in(command);
    add_script_of(&search, &call);
    const char *found = multiplexer_in_call(&call);
    found = found ? found : multiplexer_in_scripts(&search);
    if (found) {
        error_fail(error, STATUS_INPUT, "%s would run the program out of dpengine's sight", found);
        if (search.path)
            error_note(error, "the call of %s is in \"%s\"", found, search.path);
        error_note(error, "it would either start without the run's GPUs, or keep them for as long "
                          "as the session lasts");
        error_help(error,
                   "leave %s out, and use `dpengine run --detach` and `dpengine logs`; or start %s "
                   "first, and type `dpengine run` inside it",
                   found, found);
    }
    arena_free(&scratch);
    return !found;
}

bool multiplexers_check(const struct context *context, const struct request *request,
                        const struct strings *given, struct error *error)
{
    const struct strings **commands = commands_choose(context->arena, request, given);
    for (size_t job = 0; job < request->jobs.count; job++)
        if ((!job || commands[job] != commands[job - 1]) && !check_command(commands[job], error))
            return false;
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
        "its last window closes; Ctrl-C or `dpengine cancel` stops it, and `dpengine run --detach` "
        "needs "
        "no %s",
        is_tmux ? "tmux" : "screen", pid, is_tmux ? "tmux" : "screen");
}
