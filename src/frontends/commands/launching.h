// What drrun and drinject do once the command line is read.
#pragma once

#include "frontends/commands/request.h"

// drrun takes its settings from the request, and drinject from the program's configuration.
_Noreturn void launch_request(const struct request *given, enum command launcher);
