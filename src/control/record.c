#include "control/record.h"

#include <string.h>

// The C and C++ runtimes and the loader.
static const char *const runtimes[] = {
	"ld-*",      "libc.so*",      "libm.so*",     "libmvec.so*",   "libpthread.so*",
	"libdl.so*", "librt.so*",     "libutil.so*",  "libresolv.so*", "libanl.so*",
	"libnss_*",  "libstdc++.so*", "libgcc_s.so*", "libc++.so*",    "libc++abi.so*",
};

char *record_script(struct record_settings *settings, struct script_options *options)
{
	for (size_t i = 0; i < COUNT(runtimes) && !settings->functions.count && !settings->modules.count; i++)
		vector_push(&settings->excluded.modules, runtimes[i]);
	if (!settings->functions.count)
		vector_push(&settings->functions, "*");
	if (!settings->modules.count)
		vector_push(&settings->modules, "*");

	// The patterns go in as arguments, so that nothing in them is read as part of the script.
	char *text = NULL;
	FILE *out = text_stream(&text, &options->length);
	fputs("probe never", out);
	vector_each(module, &settings->modules) {
		vector_each(function, &settings->functions) {
			vector_push(&options->arguments, *module);
			vector_push(&options->arguments, *function);
			size_t last = options->arguments.count;
			fprintf(out, ", process(@%zu).function(@%zu).call?", last - 1, last);
			if (!settings->service.entries_only)
				fprintf(out, ", process(@%zu).function(@%zu).return?", last - 1, last);
		}
	}
	fputs(" { }", out);
	fclose(out);
	options->name = "<record>";
	options->text = text;
	return text;
}

static bool has_matched(const struct selection *selection, const char *pattern, bool is_module)
{
	const struct script *script = selection->script;
	for (size_t i = 0; i < script->points.count; i++) {
		const struct probe_point *point = &script->points.items[i];
		const struct point_progress *progress = &selection->progress[i];
		if (is_module ? progress->last_tried && strcmp(point->module, pattern) == 0
			      : progress->was_placed && strcmp(point->function, pattern) == 0)
			return true;
	}
	return false;
}

void record_report(const struct record_settings *settings, const struct selection *selection,
		   notice_sink *warn)
{
	vector_each(module, &settings->modules)
		if (strcmp(*module, "*") != 0 && !has_matched(selection, *module, true))
			notice(warn, "warning: no process loaded a module named \"%s\"", *module);
	vector_each(function, &settings->functions)
		if (strcmp(*function, "*") != 0 && !has_matched(selection, *function, false))
			notice(warn, "warning: no function matched \"%s\"; `stylet list` shows what there is",
			       *function);
}
