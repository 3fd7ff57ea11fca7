#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/help.h"
#include "cuda/kernels/image.h"
#include "report/error.h"
#include "workflow/agents/programs.h"

static void do_nothing(int signal)
{
    (void)signal;
}

// A closed pipe or a full quota must be a failed write, not a sudden end that leaves a hold behind.
// Unlike SIG_IGN, a handler is not passed on to the programs that `run` starts.
static void survive_failed_writes(void)
{
    struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    sigaction(SIGPIPE, &action, NULL);
    sigaction(SIGXFSZ, &action, NULL);
}

// Otherwise the next file opened would take a closed stream's place, and be printed into. Opened
// the wrong way round, the stream still fails when it is used.
static void fill_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            (void)!open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

static bool is_help(const char *word)
{
    return text_equal(word, "help") || text_equal(word, "--help") || text_equal(word, "-h");
}

static bool is_version(const char *word)
{
    return text_equal(word, "version") || text_equal(word, "--version") || text_equal(word, "-V");
}

// `argv` starts after the program's name.
static bool dispatch(struct invocation *invocation, int argc, char **argv, struct error *error)
{
    bool wants_help = argc == 0 || is_help(argv[0]);
    if (wants_help && (argc <= 1 || is_help(argv[1]))) {
        help_print_overview(invocation->arena, argc ? stdout : stderr);
        invocation->exit_status = argc ? STATUS_OK : STATUS_INPUT;
        return true;
    }
    if (is_version(argv[0])) {
        printf("dpengine " DPENGINE_VERSION "\nkernels: %s\n", kernel_image_summary);
        return true;
    }

    invocation->command = commands_find(argv[wants_help ? 1 : 0], error);
    if (!invocation->command)
        return false;
    if (!wants_help && !arguments_parse(invocation, argc, argv, &wants_help, error))
        return false;
    if (!wants_help)
        return invocation->command->run(invocation, error);
    help_print_command(invocation->arena, stdout, invocation->command);
    return true;
}

int main(int argc, char **argv)
{
    fill_closed_streams();
    survive_failed_writes();
    program_remember_own_path();

    struct arena arena = {0};
    struct error error = {.arena = &arena};
    struct invocation invocation = {.arena = &arena};
    if (!dispatch(&invocation, MAX(argc - 1, 0), argv + 1, &error) || !output_flush(&error)) {
        if (error.status == STATUS_NO_PLAN && invocation_wants_json(&invocation))
            report_error_json(stdout, &error);
        fflush(stdout);
        struct terminal terminal = terminal_open(stderr);
        report_error(&terminal, &error);
        if (invocation.command && invocation.command->after_failure)
            invocation.command->after_failure(&invocation, argv);
        int own_status = invocation.command ? invocation.command->failure_status : 0;
        invocation.exit_status = own_status ? own_status : (int)error.status;
    }
    arena_free(&arena);
    return invocation.exit_status;
}
