#include "frontends/commands/launching.h"

static const char usage[] =
	"usage: drrun [FLAG | RUNTIME-OPTION]... [CLIENT] -- PROGRAM [ARGUMENT...]\n"
	"       drrun [FLAG | RUNTIME-OPTION]... -attach PID [CLIENT]\n"
	"\n"
	"Runs a program, and its children, with clients inside. Unless a flag makes drrun wait, the program\n"
	"takes over its process. " CLIENT_USAGE;

int main(int count, char **arguments)
{
	(void)count;
	launch_request(request_read(DRRUN, arguments, usage), DRRUN);
}
