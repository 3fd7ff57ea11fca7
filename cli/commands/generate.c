#include "cli/command.h"
#include "cli/completion.h"
#include "cli/manual.h"

static bool run(struct invocation *invocation, struct error *error)
{
    (void)error;
    static const struct {
        const char *kind;
        void (*print)(struct arena *arena, FILE *out);
    } printers[] = {
        {"man", manual_print_man_page},
        {"markdown", manual_print_markdown},
        {"bash", completion_print_bash},
        {"zsh", completion_print_zsh},
    };
    for (size_t i = 0; i < COUNT_OF(printers); i++)
        if (text_equal(printers[i].kind, invocation->operands.items[0]))
            printers[i].print(invocation->arena, stdout);
    return true;
}

const struct command generate_command = {
    .name = "generate",
    .summary = "print the reference or a completion script, for the build",
    .operands = "KIND",
    .first_operand_choices = "man|markdown|bash|zsh",
    .examples = "dpengine generate man\n",
    .least_operands = 1,
    .most_operands = 1,
    .hidden = true,
    .run = run,
};
