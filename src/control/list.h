// What a probe point matches, and how each match would be probed.
#pragma once

#include <sys/types.h>

#include "script/script.h"

struct listed_site {
	const char *module, *function, *suffix;
	const char *skipped; // why, or NULL
	const char *slow;    // why, or NULL
	bool is_ifunc;
};

typedef void site_lister(void *user, const struct listed_site *site);

// Looks in the modules of process `pid`, or with 0, in files. Fails if nothing matches.
bool list_sites(const struct script *script, pid_t pid, site_lister *show, void *user, struct error *err);
