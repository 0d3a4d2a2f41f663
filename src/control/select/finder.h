// Finds the modules that a script names, for the compiler.
#pragma once

#include "control/select/selection.h"

struct finder {
	struct selection *selection; // for its catalog and its program
	const file_list *loaded;     // NULL, or the modules of a running process
};

void finder_offer(struct finder *finder, struct script_options *options);
