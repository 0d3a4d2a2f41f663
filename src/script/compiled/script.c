#include "script/compiled/script.h"

#include "script/compiled/source.h"

void probe_point_free(struct probe_point *point)
{
	free(point->text);
	free(point->module);
	free(point->library);
	free(point->function);
	free(point->provider);
	free(point->source);
	free(point->site.name);
	free(point->site.text);
	free(point->site.variables);
	free(point->site.lack);
}

void script_free(struct script *script)
{
	vector_each(function, &script->program.functions) {
		free(function->name);
		vector_free(&function->code);
		vector_free(&function->arguments);
	}
	vector_free(&script->program.functions);
	vector_free(&script->program.handlers);
	vector_free(&script->program.constants);
	vector_free(&script->program.modules);
	vector_each(point, &script->points)
		probe_point_free(point);
	vector_free(&script->points);
	vector_free(&script->sharded);
	vector_each(global, &script->exports) {
		free(global->name);
		free(global->fixed_row);
		for (size_t i = 0; i < ARRAY_MOST_KEYS; i++)
			free(global->key_names[i]);
	}
	vector_free(&script->exports);
	vector_each(command, &script->literal_commands)
		free(*command);
	vector_free(&script->literal_commands);
	vector_each(glob, &script->caller_globs)
		free(*glob);
	vector_free(&script->caller_globs);
	vector_each(warning, &script->warnings)
		free(*warning);
	vector_free(&script->warnings);
	sources_destroy(script->sources);
	*script = (struct script){ 0 };
}

bool script_has_points(const struct script *script, enum point_kind kind)
{
	vector_each(point, &script->points)
		if (point->kind == kind)
			return true;
	return false;
}

bool script_probes_processes(const struct script *script)
{
	vector_each(point, &script->points)
		if (is_code_point(point) || is_life_point(point) || is_trigger_point(point))
			return true;
	return false;
}

bool script_fail_at(const struct script *script, uint32_t place, struct error *err, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *message = sources_message(script->sources, place, "error", format, arguments);
	va_end(arguments);
	fail(err, "%s", message);
	free(message);
	return false;
}

char *script_describe_place(const struct script *script, uint32_t place)
{
	return sources_describe(script->sources, place);
}
