// What a probe point matches, and how each match would be probed.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/notice.h"

struct list_request {
	const char *point;
	pid_t pid; // whose modules to look in; or 0, to look in files
	bool with_variables;
	notice_sink *warn;
};

struct listed_site {
	const char *point;
	const char *variables; // "$NAME:TYPE" for each, or NULL
	const char *skipped;   // why, or NULL
	const char *slow;      // why, or NULL
	bool is_ifunc;
};

typedef void site_lister(void *user, const struct listed_site *site);

// Fails if nothing matches.
bool list_sites(const struct list_request *request, site_lister *show, void *user, struct error *err);
