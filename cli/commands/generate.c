#include "cli/command.h"
#include "cli/completion.h"
#include "cli/manual.h"

static bool run(struct invocation *invocation, struct error *error)
{
    (void)error;
    // In the order of the operand's choices.
    static void (*const printers[])(struct arena * arena, FILE * out) = {
        manual_print_man_page, manual_print_markdown, completion_print_bash, completion_print_zsh};
    printers[invocation->operand_choice](invocation->arena, stdout);
    return true;
}

const struct command generate_command = {
    .name = "generate",
    .summary = "print the manual page, the reference or a completion script",
    .operands = "KIND",
    .first_operand_choices = "man|markdown|bash|zsh",
    .examples = "dpengine generate man\n",
    .least_operands = 1,
    .most_operands = 1,
    .hidden = true,
    .run = run,
};
