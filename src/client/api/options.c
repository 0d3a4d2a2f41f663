// The runtime's options, by name.
#include <string.h>

#include "client/api/services.h"

static const struct runtime_options *options(void)
{
	return host.stage == HOST_ABSENT ? &default_options : &host.settings.options;
}

bool dr_get_integer_option(const char *option_name, uint64 *val)
{
	require(option_name && val, "the name or the result is NULL");
	const struct {
		const char *name;
		uint64 value;
	} rows[] = {
#define NUMBER(name, ...) { #name, options()->name },
#define FLAG NUMBER
#define MASK NUMBER
#define SIZE NUMBER
#define TEXT(...)
#define REFUSED(...)
#define ALWAYS(name, ...) { #name, true },
#include "deploy/option_table.h"
	};
	*val = 0;
	for (size_t i = 0; i < COUNT(rows); i++)
		if (strcmp(rows[i].name, option_name) == 0) {
			*val = rows[i].value;
			return true;
		}
	return false;
}

bool dr_get_string_option(const char *option_name, char *buf, size_t len)
{
	require(option_name && buf && len, "there is no name or no buffer");
	const struct {
		const char *name, *value;
	} rows[] = {
#define NUMBER(...)
#define FLAG(...)
#define MASK(...)
#define SIZE(...)
#define TEXT(name, ...) { #name, options()->name },
#define ALWAYS(...)
#define REFUSED(...)
#include "deploy/option_table.h"
	};
	for (size_t i = 0; i < COUNT(rows); i++)
		if (strcmp(rows[i].name, option_name) == 0)
			return snprintf(buf, len, "%s", rows[i].value ?: "") >= 0;
	return false;
}
