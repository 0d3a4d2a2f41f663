// The three ways in which a process runs a trace service. Each returns the status to exit with.
#pragma once

#include "trace/service/server.h"

int serve_until_stopped(const struct server_options *options);
// For as long as the command runs, whose status it returns.
int serve_command(const struct server_options *options, char **command);
// Returns once the service is ready.
int serve_in_background(const struct server_options *options);
