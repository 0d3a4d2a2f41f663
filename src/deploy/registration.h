// A program's configuration file, taken apart so that it can be changed.
#pragma once

#include "deploy/config.h"
#include "deploy/settings.h"

struct registration {
	line_list lines;
	struct settings settings;
};

#define scoped_registration __attribute__((cleanup(registration_free))) struct registration

// Each of these two fills a zeroed one.
void registration_start(struct registration *registration, const char *root, bool is_debug, bool runs);
bool registration_read(struct registration *registration, const char *folder, const char *name,
		       struct error *err);
bool registration_write(struct registration *registration, const char *folder, const char *name,
			struct error *err);
bool registration_runs(const struct registration *registration);
void registration_free(struct registration *registration);
