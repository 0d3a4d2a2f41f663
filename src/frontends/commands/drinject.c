#include "frontends/commands/launching.h"

static const char usage[] = "usage: drinject [FLAG...] [--] PROGRAM [ARGUMENT...]\n"
			    "       drinject [FLAG...] -attach PID\n"
			    "\n"
			    "Runs a program as drconfig has configured it.\n";

int main(int count, char **arguments)
{
	(void)count;
	launch_request(request_read(DRINJECT, arguments, usage), DRINJECT);
}
