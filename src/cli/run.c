// `weft run`: runs a script.
#include "cli/cli.h"

int command_run(const Request *request) { return script_run(request, NULL); }
