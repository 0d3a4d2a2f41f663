// What the program's variables lower to, with this test's own debug information.
#include <fcntl.h>
#include <string.h>

#include "support.h"
#include "symbols/module.h"

struct link {
	long before, value;
	struct link *onward;
};

long sample_first(struct link *p);
long sample_same(struct link *p);
long sample_moved(long other, struct link *p);

long sample_first(struct link *p)
{
	return p->value;
}

long sample_same(struct link *p)
{
	return p->before;
}

long sample_moved(long other, struct link *p)
{
	return other + p->value;
}

static bool find_self(void *self, const char *module, const char *library, bool is_needed, module_list *found,
		      struct error *err)
{
	(void)module, (void)library, (void)is_needed, (void)err;
	vector_push(found, self);
	return true;
}

static void compile(struct script *script, struct module *self, const char *text)
{
	struct error err = { 0 };
	struct script_options options = {
		.text = text, .length = strlen(text), .find_modules = find_self, .finder_user = self
	};
	if (!script_compile(script, &options, &err))
		fail_msg("%s", err.message);
}

// On the way to the first return.
static size_t count_of(const struct script *script, enum ir_op op)
{
	const struct ir_handler *handler = &script->program.handlers.items[script->points.items->handler];
	size_t count = 0;
	for (const struct ir_instruction *instruction =
		     script->program.functions.items[handler->function].code.items;
	     instruction->op != IR_RETURN; instruction++)
		count += instruction->op == op;
	return count;
}

static void a_chain_is_its_loads(void **self)
{
	struct script script;
	compile(&script, *self,
		"global n probe process.function(\"sample_first\") { n += $p->onward->value }");
	assert_int_equal(count_of(&script, IR_PEEK), 2);
	assert_int_equal(count_of(&script, IR_RUNTIME) + count_of(&script, IR_BRANCH), 0);
	assert_int_equal(script.sharded.count, 1);
	script_free(&script);
}

static void sites_share_equal_handlers(void **self)
{
	struct script script;
	compile(&script, *self,
		"global n probe process.function(\"sample_first\"), process.function(\"sample_same\"),"
		"process.function(\"sample_moved\") { n += $p->value }");
	const struct probe_point *points = script.points.items;
	assert_int_equal(script.points.count, 3);
	assert_int_equal(points[0].handler, points[1].handler);
	assert_int_not_equal(points[0].handler, points[2].handler);
	script_free(&script);
}

static void what_is_only_tested_is_not_kept(void **self)
{
	struct script script;
	compile(&script, *self,
		"probe process.function(\"sample_first\").return { if (@defined($$parms$)) print($return) }");
	assert_int_equal(script.points.items->entry_handler, NO_HANDLER);
	script_free(&script);
}

static int open_self(void **self)
{
	struct error err;
	return !module_open((struct module **)self, open("/proc/self/exe", O_RDONLY), "self", &err);
}

static int close_self(void **self)
{
	module_close(*self);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_chain_is_its_loads),
		cmocka_unit_test(sites_share_equal_handlers),
		cmocka_unit_test(what_is_only_tested_is_not_kept),
	};
	return cmocka_run_group_tests(tests, open_self, close_self);
}
