#include "script/codegen/x86_generator.h"

static bool check_stack(const struct ir_function *function, uint64_t bytes, struct error *err)
{
	if (bytes <= CODEGEN_MOST_STACK_BYTES)
		return true;
	return fail(
		err,
		"%s needs %llu MB of stack, and the limit is %d MB; use shorter strings, smaller arrays in "
		"foreach, or less nesting",
		function->name ? function->name : "a handler",
		(unsigned long long)ROUND_UP(bytes, 1 << 20) >> 20, CODEGEN_MOST_STACK_BYTES >> 20);
}

static bool prepare_functions(struct generator *g, struct error *err)
{
	for (uint32_t i = 0; i < g->program->functions.count; i++) {
		if (!g->graph[i].is_needed)
			continue;
		if (!x86_prepare(g, i, err) ||
		    !check_stack(g->functions[i].ir, g->graph[i].own.stack_bytes, err))
			return false;
	}
	call_graph_solve(g->graph, g->program);
	return true;
}

static bool generate_handler(struct generator *g, struct machine_code *code, const struct ir_handler *handler,
			     struct error *err)
{
	struct handler_code *entries = vector_push(&code->handlers, (struct handler_code){ 0 });
	if (handler->role == IR_IN_CONTROLLER)
		return true;
	if (handler->pouch_bytes > POUCH_MOST_BYTES)
		return fail(
			err,
			"a probe keeps %u bytes of @entry values, and the limit is %d; keep fewer or shorter "
			"strings",
			handler->pouch_bytes, POUCH_MOST_BYTES);
	const struct call_node *node = &g->graph[handler->function];
	uint64_t stack_bytes = node->own.stack_bytes + node->callees.stack_bytes + DETOUR_BYTES;
	if (!check_stack(g->functions[handler->function].ir, stack_bytes, err))
		return false;
	if (stack_bytes > code->stack_bytes)
		code->stack_bytes = stack_bytes;
	unsigned wanted = g->options->entries ? g->options->entries[code->handlers.count - 1] : ~0U;
	if (wanted & ENTRY_THUNK)
		entries->thunk = x86_thunk(g, handler, 0);
	if ((wanted & ENTRY_INNER_THUNK) && handler->role == IR_AT_SITE)
		entries->inner_thunk = x86_thunk(g, handler, INNER_DROP_BYTES);
	if (wanted & ENTRY_BODY)
		entries->body = x86_body(g, handler);
	x86_inline_counter(entries, g->program, handler);
	return true;
}

static bool generate(struct generator *g, struct machine_code *code, struct error *err)
{
	if (!prepare_functions(g, err))
		return false;
	vector_each(handler, &g->program->handlers)
		if (!generate_handler(g, code, handler, err))
			return false;
	for (uint32_t i = 0; i < g->program->functions.count; i++)
		if (g->graph[i].is_called)
			x86_function(g, i);
	if (!assemble_finish(g->a, err))
		return false;
	vector_reserve(&code->bytes, g->a->output.bytes.count);
	vector_each(byte, &g->a->output.bytes)
		code->bytes.items[code->bytes.count++] = *byte;
	return true;
}

bool codegen_program(struct machine_code *code, const struct ir_program *program,
		     const struct codegen_options *options, struct error *err)
{
	struct assembler assembler = { 0 };
	struct generator g = {
		.a = &assembler,
		.program = program,
		.options = options,
		.convention = options->convention == CONVENTION_GO ? &go_convention : &sysv_convention,
		.target = x86_target(options),
		.functions = allocate(program->functions.count + 1, sizeof(struct prepared_function)),
		.graph = call_graph_create(program),
		.function_labels = assemble_new_labels(&assembler, program->functions.count),
	};
	*code = (struct machine_code){ 0 };
	bool ok = generate(&g, code, err);
	if (!ok)
		machine_code_free(code);
	for (size_t i = 0; i < program->functions.count; i++) {
		free(g.functions[i].flow);
		allocation_free(&g.functions[i].allocation);
	}
	free(g.functions);
	call_graph_destroy(g.graph, program);
	assembler_free(&assembler);
	return ok;
}

void machine_code_free(struct machine_code *code)
{
	vector_free(&code->bytes);
	vector_free(&code->handlers);
	code->stack_bytes = 0;
}
