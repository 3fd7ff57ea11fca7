#include "cli/help.h"

#include <string.h>

#include "cli/commands.h"

enum { WIDTH = 80, OPTION_COLUMN = 26 };

static const char overview_examples[] =
    "dpengine run --gpus 2 -- python train.py  # run on this machine's best two free GPUs\n"
    "dpengine plan job.yaml  # place a job, and hold its devices\n"
    "dpengine status  # see who holds what\n";

static char *trimmed(char *text)
{
    text += strspn(text, " ");
    for (size_t length = strlen(text); length && text[length - 1] == ' ';)
        text[--length] = '\0';
    return text;
}

static struct help_examples parse_examples(struct arena *arena, const char *text)
{
    struct help_examples examples = {0};
    for (char *rest = text_format(arena, "%s", text ? text : ""); rest;) {
        char *line = strsep(&rest, "\n"), *comment = strstr(line, "  # ");
        const char *purpose = comment ? trimmed(comment + strlen("  # ")) : NULL;
        if (comment)
            *comment = '\0';
        line = trimmed(line);
        if (*line)
            LIST_ADD(arena, &examples, (struct help_example){line, purpose});
        else if (purpose && examples.count)
            examples.items[examples.count - 1].purpose = purpose;
    }
    return examples;
}

struct help_examples help_examples(struct arena *arena, const struct command *command)
{
    return parse_examples(arena, command->examples);
}

const char *help_first_example(struct arena *arena, const struct command *command)
{
    struct help_examples examples = help_examples(arena, command);
    return examples.count ? examples.items[0].line : help_usage(arena, command);
}

const char *help_usage(struct arena *arena, const struct command *command)
{
    bool has_operands = command->operands && *command->operands;
    return text_format(arena, "dpengine %s%s%s%s", command->name,
                       command_options(command)->name ? " [options]" : "", has_operands ? " " : "",
                       has_operands ? command->operands : "");
}

const char *help_option_form(struct arena *arena, const struct option_spec *option)
{
    struct text form = {.arena = arena};
    if (option->letter)
        text_add_format(&form, "-%c, ", option->letter);
    text_add_format(&form, "--%s", option->name);
    const char *value = option->choices ? option->choices : option->argument;
    if (value)
        text_add_format(&form, option->argument_optional ? "[=%s]" : " %s", value);
    return text_string(&form);
}

// Fills lines with words, starting at column `indent` where the cursor already is. Only a blank
// line in the text is kept as a break.
static void print_wrapped(FILE *out, const char *text, int indent)
{
    for (int column = indent; *text;) {
        int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length > WIDTH)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        column += fprintf(out, "%s%.*s", column > indent ? " " : "", length, text);
        text += length;
        if (strncmp(text, "\n\n", 2) == 0)
            column = fprintf(out, "\n\n%*s", indent, "") - 2;
        text += strspn(text, " \n");
    }
    fputc('\n', out);
}

static void print_entry(FILE *out, const char *term, const char *meaning, int column)
{
    int used = fprintf(out, "  %s", term);
    if (used + 2 > column)
        fprintf(out, "\n%*s", column, "");
    else
        fprintf(out, "%*s", column - used, "");
    print_wrapped(out, meaning, column);
}

static void print_examples(FILE *out, struct help_examples examples)
{
    fputs("Examples:\n", out);
    LIST_EACH (example, &examples) {
        fprintf(out, "  %s\n", example->line);
        if (example->purpose)
            print_entry(out, "", example->purpose, 6);
    }
}

void help_print_overview(struct arena *arena, FILE *out)
{
    fputs("dpengine: " PROGRAM_SUMMARY "\n\n", out);
    print_examples(out, parse_examples(arena, overview_examples));
    fputs("\nCommands:\n", out);
    struct commands commands = commands_for_users(arena);
    LIST_EACH (command, &commands)
        print_entry(out, (*command)->name, (*command)->summary, 12);
    fputs("\n`dpengine COMMAND --help` explains a command. `dpengine --version` prints the "
          "version.\n",
          out);
}

void help_print_command(struct arena *arena, FILE *out, const struct command *command)
{
    print_examples(out, help_examples(arena, command));
    fprintf(out, "\nUsage: %s\n\n", help_usage(arena, command));
    print_wrapped(out, command->description ? command->description : command->summary, 0);
    fputs("\nOptions:\n", out);
    for (const struct option_spec *option = command_options(command); option->name; option++)
        print_entry(out, help_option_form(arena, option), option->help, OPTION_COLUMN);
    print_entry(out, "-h, --help", "show this help", OPTION_COLUMN);
}
