#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "frontends/commands/messages.h"
#include "frontends/hosted.h"

static const char usage[] =
	"usage: drnudgeunix -pid PID [-client ID ARG] [-type client|detach|MASK]...\n"
	"\n"
	"Runs a client's nudge event, or takes the clients out, and waits until that is done. ID and ARG "
	"are\n"
	"hexadecimal. The status is 255 if it could not be done. -v prints the version.\n";

enum { TYPE_DETACH = 1 << 2, TYPE_CLIENT = 1 << 18, EXIT_NOT_DONE = 255 };

static unsigned long type_argument(const char *text)
{
	if (strcmp(text, "detach") == 0)
		return TYPE_DETACH;
	if (strcmp(text, "client") == 0)
		return TYPE_CLIENT;
	char *end;
	unsigned long mask = strtoul(text, &end, 0);
	if (*end || !mask || (mask & ~(unsigned long)(TYPE_DETACH | TYPE_CLIENT)))
		quit_with_misuse("-type %s is not supported: the types are client (%#x) and detach (%#x)",
				 text, TYPE_CLIENT, TYPE_DETACH);
	return mask;
}

int main(int count, char **arguments)
{
	pid_t pid = 0;
	uint32_t client = 0;
	uint64_t argument = 0;
	unsigned long types = 0;
	if (count == 1 || strcmp(arguments[1], "-help") == 0 || strcmp(arguments[1], "--help") == 0) {
		fputs(usage, stdout);
		quit_after_printing(EXIT_FAILURE);
	}
	for (int i = 1; i < count; i++) {
		const char *flag = arguments[i];
		if (strcmp(flag, "-v") == 0) {
			quit_with_version();
		} else if (strcmp(flag, "-pid") == 0 && i + 1 < count) {
			pid = pid_argument(flag, arguments[++i]);
		} else if (strcmp(flag, "-type") == 0 && i + 1 < count) {
			types |= type_argument(arguments[++i]);
		} else if (strcmp(flag, "-client") == 0 && i + 2 < count) {
			client = client_id_argument(arguments[++i]);
			argument = nudge_argument(arguments[++i]);
			types |= TYPE_CLIENT;
		} else {
			quit_with_misuse("%s is no flag, or lacks its values", flag);
		}
	}
	if (!pid || !types)
		quit_with_misuse("give -pid, and -client or -type");
	pid_t hosted;
	struct error err;
	if (hosted_find(pid, &hosted, &err) &&
	    (!(types & TYPE_CLIENT) || host_nudge(hosted, client, argument, 0, &err)) &&
	    (!(types & TYPE_DETACH) || host_detach(hosted, &err)))
		return 0;
	tell_error(err.message);
	return EXIT_NOT_DONE;
}
