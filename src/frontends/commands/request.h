// The command line of drrun, drconfig or drinject, with its tool file.
#pragma once

#include "deploy/settings.h"
#include "frontends/commands/flags.h"

struct request {
	struct flags flags;
	char *root;               // absolute
	struct settings settings; // its `options` are not filled in
	word_list front_end;      // a tool's, with its arguments; or empty
	char **program;           // with its arguments; may be empty
};

// Quits on -help, -version and mistakes. The request lasts as long as the command.
const struct request *request_read(enum command reader, char **arguments, const char *usage);

#define CLIENT_USAGE                                                                            \
	"CLIENT is one of:\n"                                                                   \
	"\n"                                                                                    \
	"  -c PATH [ARGUMENT...]       a client with the id 0\n"                                \
	"  -t TOOL [ARGUMENT...]       the client or front end that tools/TOOL.drrun64 names\n" \
	"  -c32 PATH [ARGUMENT...] -- -c64 PATH [ARGUMENT...]\n"                                \
	"                              the second is used; 32-bit children run natively\n"
