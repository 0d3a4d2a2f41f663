#include "support.h"

#include <string.h>
#include <sys/mman.h>

#include "base/scoped.h"
#include "pretend.h"
#include "script/host/host.h"

enum { TARGET_PID = 4321 };

char *observe(const struct example *example, void (*describe)(struct script *script, FILE *out))
{
	struct script_options options = { .name = "t.stp",
					  .text = example->script,
					  .length = strlen(example->script) };
	scoped_memory char *words = text_copy(example->options ?: "");
	char *rest;
	for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
		if (strncmp(word, "-D", 2) == 0)
			vector_push(&options.limits, word + 2);
		else if (strncmp(word, "-G", 2) == 0)
			vector_push(&options.assignments, word + 2);
		else
			vector_push(&options.arguments, word);
	}
	struct script script;
	struct error err;
	bool compiled = script_compile(&script, &options, &err);
	vector_free(&options.limits);
	vector_free(&options.assignments);
	vector_free(&options.arguments);
	if (!compiled)
		return text_copy(err.message);
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	describe(&script, out);
	fclose(out);
	script_free(&script);
	return text;
}

struct run {
	const struct script *script;
	struct script_host *host;
	FILE *out;
	bool stopped, failed;
};

static void run_handler(struct run *run, uint32_t handler)
{
	if (handler == NO_HANDLER)
		return;
	struct error err, drain_err;
	enum handler_outcome outcome = script_host_run(run->host, handler, &err);
	assert_true(script_host_drain(run->host, &drain_err));
	run->stopped |= outcome != HANDLER_DONE;
	run->failed |= outcome == HANDLER_FAILED;
	if (outcome == HANDLER_FAILED)
		fprintf(run->out, "failed: %s\n", err.message);
}

static void run_points(struct run *run, enum point_kind kind)
{
	vector_each(point, &run->script->points) {
		if (point->kind != kind || (run->stopped && kind != POINT_END && kind != POINT_ERROR))
			continue;
		run_handler(run, point->entry_handler);
		run_handler(run, point->handler);
	}
}

static void run_script(struct script *script, FILE *out)
{
	pretend_target(&script->program);
	struct shared_layout layout = { 0 };
	script_host_measure(script, &layout);
	layout.mailboxes = layout.globals = ROUND_UP(sizeof(struct shared_header), PAGE_BYTES);
	layout.output = layout.globals + layout.globals_bytes;
	layout.sites = layout.output + layout.output_bytes;
	layout.site_text = layout.sites + SITE_LIMIT * sizeof(struct shared_site);
	layout.shards = layout.site_text + SITE_TEXT_BYTES;
	layout.size = layout.shards + (uint64_t)SHARD_LIMIT * layout.shard_bytes;
	char *memory = mmap(NULL, layout.size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	assert_ptr_not_equal(memory, MAP_FAILED);
	struct shared_header *shared = (struct shared_header *)memory;
	shared->target_pid = TARGET_PID;
	static const char site_text[] = "\0before(\0f\0)after\0/bin/module";
	memcpy(memory + layout.site_text, site_text, sizeof(site_text));
	*(struct shared_site *)(memory + layout.sites) = (struct shared_site){ 1, 9, 11, 18 };

	struct run run = { .script = script,
			   .host = script_host_create(script, shared, &layout, false, out),
			   .out = out };
	run_handler(&run, script->initialise);
	run_points(&run, POINT_BEGIN);
	run_points(&run, POINT_ENTRY);
	run_points(&run, POINT_RETURN);
	run_points(&run, POINT_TIMER);
	script_host_freeze(run.host);
	run_points(&run, run.failed ? POINT_ERROR : POINT_END);
	if (!run.failed)
		run_handler(&run, script->print_globals);
	script_host_destroy(run.host);
	munmap(memory, layout.size);
}

char *output_of(const struct example *example)
{
	return observe(example, run_script);
}

static void list_warnings(struct script *script, FILE *out)
{
	vector_each(warning, &script->warnings)
		fputs(*warning, out);
}

char *messages_of(const struct example *example)
{
	return observe(example, list_warnings);
}

char *complaint_of(const struct example *example)
{
	scoped_memory char *message = messages_of(example);
	const char *start = message + (strncmp(message, "t.stp:", 6) == 0 ? 6 : 0);
	return text_format("%.*s", (int)strcspn(start, "\n"), start);
}

void check_examples(observer *observed, const struct example *examples, size_t count)
{
	size_t wrong = 0;
	for (size_t i = 0; i < count; i++) {
		scoped_memory char *got = observed(&examples[i]);
		if (strcmp(got, examples[i].want) != 0) {
			print_error("script: %.300s\n  want: %s\n   got: %s\n", examples[i].script,
				    examples[i].want, got);
			wrong++;
		}
	}
	assert_int_equal(wrong, 0);
}
