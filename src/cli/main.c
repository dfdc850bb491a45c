// The `weft` command: its subcommands and their options, each declared once for both the parser and the help.
#include "base/arena.h"
#include "cli/cli.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *name, *value; // a switch has no value
  size_t member;            // of the Request
  const char *help;
} Option;

#define OPTION(name, value, member, help) (&(const Option){name, value, offsetof(Request, member), help})
#define DEVICE                                                                                               \
  OPTION("--device", "NAME", device, "cpu, cuda[:N], hip[:N] or reference; overrides WEFT_DEVICE")
#define ORDER                                                                                                \
  OPTION("--order", "NAMES", order, "storage order, fastest first, as in \"z x y\"; overrides WEFT_ORDER")

static const char SCRIPT[] = "FILE [ARGS...]";

typedef struct {
  const char *name, *operands, *help;
  int (*run)(const Request *request);
  const Option *options[8];
} Command;

static const Command commands[] = {
    {"run",
     SCRIPT,
     "Run a Lua script",
     command_run,
     {DEVICE, ORDER,
      OPTION("--verify", NULL, verify,
             "repeat each kernel call plainly on the CPU, and stop where they differ"),
      OPTION("--trap-nan", NULL, trap_nan, "make it an error to store a NaN or an infinity in a kernel"),
      OPTION("--profile", NULL, profile, "report the time and memory traffic of each loop")}},
    {"explain",
     SCRIPT,
     "Run a script, and report what was fused, blocked and copied",
     command_explain,
     {DEVICE, ORDER}},
    {"sweep",
     SCRIPT,
     "Time a script in every combination of these choices, and rank them",
     command_sweep,
     {OPTION("--order", "LIST", orders, "all, or orders such as \"x y,y x\""),
      OPTION("--device", "LIST", devices, "such as cpu,cuda"),
      OPTION("--type", "LIST", types, "such as f64,f32, for fields that name no type"),
      OPTION("--threads", "LIST", threads, "numbers of CPU threads, such as 1,2,4"),
      OPTION("--repeats", "N", repeats, "timed runs of each; 3 by default"),
      OPTION("--csv", "FILE", csv, "write the results as a table"),
      OPTION("--svg", "FILE", svg, "write them as a chart")}},
    {"emit",
     SCRIPT,
     "Run a script on the CPU, and write out the code of each kernel that it calls",
     command_emit,
     {OPTION("--target", "NAME", target,
             "cuda, hip, openmp, openmp-target or openacc for source; cpu for a listing"),
      OPTION("--out", "DIR", out, "the folder for the files"), ORDER}},
    {"cache", "[list|clear]", "Show or empty the cache of compiled code", command_cache, {0}},
    {"info", "", "Show the devices and compilers that were found, and why any is missing", command_info, {0}},
};

int complain(int status, const char *format, ...) {
  fflush(stdout);
  fputs("weft: ", stderr);
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  return status;
}

static void print_commands(FILE *out) {
  fputs("usage: weft COMMAND [OPTIONS] ...\n\n", out);
  for (int k = 0; k < COUNT_OF(commands); k++) fprintf(out, "  %-9s%s\n", commands[k].name, commands[k].help);
  fputs("\n`weft COMMAND --help` lists its options. `weft --version` prints the version.\n", out);
}

static void print_options(const Command *command) {
  printf("usage: weft %s%s%s%s\n\n%s.\n", command->name, command->options[0] ? " [OPTIONS]" : "",
         *command->operands ? " " : "", command->operands, command->help);
  if (command->options[0]) putchar('\n');
  for (const Option *const *option = command->options; *option; option++) {
    int width = printf("  %s %s", (*option)->name, (*option)->value ? (*option)->value : "");
    printf("%*s%s\n", 19 - width, "", (*option)->help);
  }
}

static bool is_help(const char *word) { return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0; }

static const Option *find_option(const Command *command, const char *word) {
  size_t length = strcspn(word, "=");
  for (const Option *const *option = command->options; *option; option++)
    if (strlen((*option)->name) == length && strncmp((*option)->name, word, length) == 0) return *option;
  return NULL;
}

// Options stop at the first operand, so that a script can have its own.
static int run_command(const Command *command, char **words) {
  Request request = {0};
  while (*words && (*words)[0] == '-' && (*words)[1]) {
    const char *word = *words++;
    if (strcmp(word, "--") == 0) break;
    if (is_help(word)) {
      print_options(command);
      return EXIT_SUCCESS;
    }
    const Option *option = find_option(command, word);
    if (!option)
      return complain(EXIT_USAGE, "there is no option %s; see `weft %s --help`", word, command->name);
    const char *equals = strchr(word, '=');
    if (equals && !option->value) return complain(EXIT_USAGE, "%s takes no value", option->name);
    const char *value = equals ? equals + 1 : option->value ? *words++ : "";
    if (!value) return complain(EXIT_USAGE, "%s needs a value: %s", option->name, option->help);
    *(const char **)((char *)&request + option->member) = value;
  }
  if (command->operands == SCRIPT && !*words)
    return complain(EXIT_USAGE, "%s needs a script; see `weft %s --help`", command->name, command->name);
  request.operands = words;
  return command->run(&request);
}

int main(int count, char **words) {
  if (count < 2) {
    print_commands(stderr);
    return EXIT_USAGE;
  }
  for (int k = 0; k < COUNT_OF(commands); k++)
    if (strcmp(words[1], commands[k].name) == 0) return run_command(&commands[k], words + 2);
  if (is_help(words[1]) || strcmp(words[1], "help") == 0)
    print_commands(stdout);
  else if (strcmp(words[1], "--version") == 0)
    puts("weft " WEFT_VERSION);
  else if (strstr(words[1], ".lua"))
    return complain(EXIT_USAGE, "to run a script, write `weft run %s`", words[1]);
  else
    return complain(EXIT_USAGE, "there is no command '%s'; see `weft --help`", words[1]);
  return EXIT_SUCCESS;
}
