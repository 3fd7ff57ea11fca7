#include "cli/completion.h"

#include <string.h>

#include "cli/arguments.h"
#include "cli/commands.h"

// The names that are held, as a pipeline. Other users choose them, so only plain words get through.
#define HELD_NAMES \
    "status -o csv 2>/dev/null | sed -nE 's/^[0-9]+,([[:alnum:]_][[:alnum:]_.-]*),.*/\\1/p'"

static bool names_placement(const char *placeholder)
{
    return placeholder && strstr(placeholder, "REF");
}

static const char *choice_words(struct arena *arena, const char *choices)
{
    struct strings list = option_split_choices(arena, choices);
    return text_join(arena, &list, " ");
}

// What the script's `offer` is to hold: words, `@file` or `@held`.
static const char *bash_offer(struct arena *arena, const char *choices, const char *placeholder)
{
    if (choices)
        return choice_words(arena, choices);
    return placeholder_names_file(placeholder) ? "@file"
           : names_placement(placeholder)      ? "@held"
                                               : "";
}

static const char bash_start[] =
    "_dpengine() {\n"
    "    local word=$2 previous=$3 offer= options= i\n"
    "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
    "    for ((i = 2; i < COMP_CWORD; i++)); do\n"
    "        [[ ${COMP_WORDS[i]} == -- ]] || continue\n"
    "        if declare -F _command_offset >/dev/null; then\n"
    "            _command_offset $((i + 1))\n"
    "        else\n"
    "            compopt -o default\n"
    "        fi\n"
    "        return\n"
    "    done\n"
    "    case $((COMP_CWORD > 1)),${COMP_WORDS[1]} in\n";

static const char bash_end[] = "    esac\n"
                               "    [[ $word == -* ]] && offer=\"$options --help\"\n"
                               "    [[ $offer == @held ]] && offer=$(\"$1\" " HELD_NAMES ")\n"
                               "    if [[ $offer == @file ]]; then\n"
                               "        compopt -o default\n"
                               "    else\n"
                               "        COMPREPLY=($(compgen -W \"$offer\" -- \"$word\"))\n"
                               "    fi\n"
                               "}\n"
                               "complete -F _dpengine dpengine\n";

static void print_bash_command(struct arena *arena, FILE *out, const struct command *command)
{
    fprintf(out, "    1,%s)\n        options='", command->name);
    for (const struct option_spec *option = command_options(command); option->name; option++)
        fprintf(out, " --%s", option->name);
    fputs("'\n        case $previous in\n", out);
    for (const struct option_spec *option = command_options(command); option->name; option++) {
        if (!option->argument || option->argument_optional)
            continue;
        fprintf(out, "        --%s", option->name);
        if (option->letter)
            fprintf(out, " | -%c", option->letter);
        fprintf(out, ") offer='%s' ;;\n", bash_offer(arena, option->choices, option->argument));
    }
    if (command->first_operand_choices)
        fprintf(out, "        %s) offer='%s' ;;\n", command->name,
                choice_words(arena, command->first_operand_choices));
    fprintf(out, "        *) offer='%s' ;;\n        esac ;;\n",
            bash_offer(arena, NULL, command->operands));
}

void completion_print_bash(struct arena *arena, FILE *out)
{
    struct commands commands = commands_for_users(arena);
    fputs(bash_start, out);
    fputs("    0,* | 1,help) options=--version offer='help", out);
    LIST_EACH (command, &commands)
        fprintf(out, " %s", (*command)->name);
    fputs("' ;;\n", out);
    LIST_EACH (command, &commands)
        print_bash_command(arena, out, *command);
    fputs(bash_end, out);
}

// For a description between single quotes.
static const char *zsh_escape(struct arena *arena, const char *text)
{
    struct text escaped = {.arena = arena};
    for (; *text; text++) {
        text_add_string(&escaped, *text == '\'' ? "'\\'" : strchr("[]:\\`$", *text) ? "\\" : "");
        text_add(&escaped, text, 1);
    }
    return text_string(&escaped);
}

static const char *zsh_action(struct arena *arena, const char *choices, const char *placeholder)
{
    if (choices)
        return text_format(arena, "(%s)", choice_words(arena, choices));
    return placeholder_names_file(placeholder) ? "_files"
           : names_placement(placeholder)      ? "_dpengine_held"
                                               : " ";
}

static void print_zsh_option(struct arena *arena, FILE *out, const struct option_spec *option)
{
    const char *rest = text_format(arena, "[%s]", zsh_escape(arena, option->help));
    if (option->argument)
        rest = text_format(arena, "%s:%s:%s", rest, zsh_escape(arena, option->argument),
                           zsh_action(arena, option->choices, option->argument));
    const char *joint = !option->argument ? "" : option->argument_optional ? "=-" : "=";
    fprintf(out, " \\\n    '--%s%s%s'", option->name, joint, rest);
    if (option->letter)
        fprintf(out, " \\\n    '-%c%s%s'", option->letter, option->argument ? "+" : "", rest);
}

static void print_zsh_command(struct arena *arena, FILE *out, const struct command *command)
{
    fprintf(out, "%s) _arguments '--help[show help]'", command->name);
    for (const struct option_spec *option = command_options(command); option->name; option++)
        print_zsh_option(arena, out, option);
    if (command->first_operand_choices)
        fprintf(out, " \\\n    '1:kind:%s'",
                zsh_action(arena, command->first_operand_choices, NULL));
    if (command->most_operands)
        fprintf(out, " \\\n    '*:%s:%s'", zsh_escape(arena, command->operands),
                zsh_action(arena, NULL, command->operands));
    fputs(" ;;\n", out);
}

static const char zsh_middle[] = ")\n"
                                 "local program=$words[1]\n"
                                 "_dpengine_held() { compadd -- $($program " HELD_NAMES ") }\n"
                                 "if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
                                 "    _describe command commands\n"
                                 "    return\n"
                                 "fi\n"
                                 "local dashes=${words[(i)--]}\n"
                                 "if ((dashes < CURRENT)); then\n"
                                 "    shift $dashes words\n"
                                 "    ((CURRENT -= dashes))\n"
                                 "    _normal\n"
                                 "    return\n"
                                 "fi\n"
                                 "shift words\n"
                                 "((CURRENT--))\n"
                                 "case $words[1] in\n";

void completion_print_zsh(struct arena *arena, FILE *out)
{
    struct commands commands = commands_for_users(arena);
    fputs("#compdef dpengine\nlocal -a commands=(\n", out);
    LIST_EACH (command, &commands)
        fprintf(out, "    '%s:%s'\n", (*command)->name, zsh_escape(arena, (*command)->summary));
    fputs(zsh_middle, out);
    LIST_EACH (command, &commands)
        print_zsh_command(arena, out, *command);
    fputs("esac\n", out);
}
