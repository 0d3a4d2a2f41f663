#include "script/tree/builtin.h"

#include <string.h>

static const char *const printers[] = { "print",  "println",  "printd",  "printdln",  "printf",
					"sprint", "sprintln", "sprintd", "sprintdln", "sprintf" };

bool is_printer(const struct name *name)
{
	for (size_t i = 0; i < COUNT(printers); i++)
		if (strcmp(name->text, printers[i]) == 0)
			return true;
	return false;
}

void suggest_printers(struct suggestion *suggestion)
{
	for (size_t i = 0; i < COUNT(printers); i++)
		suggestion_offer(suggestion, printers[i]);
}
