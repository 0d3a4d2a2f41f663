// A body is lowered for each site, and most sites come to the same code as some other.
#include <string.h>

#include "script/lower/lowering.h"

// A handler as words, free of padding and of what is left over from unreachable code.
struct fingerprint {
	VECTOR(int64_t) words;
	uint32_t handler;
};

static hashval_t hash_fingerprint(const void *item)
{
	const struct fingerprint *print = item;
	return iterative_hash(print->words.items, print->words.count * sizeof(int64_t), 0);
}

static int same_fingerprint(const void *left, const void *right)
{
	const struct fingerprint *a = left, *b = right;
	return a->words.count == b->words.count &&
	       memcmp(a->words.items, b->words.items, a->words.count * sizeof(int64_t)) == 0;
}

static void add_words(struct fingerprint *print, const int64_t *words, size_t count)
{
	memcpy(vector_reserve(&print->words, count) + print->words.count, words, count * sizeof(*words));
	print->words.count += count;
}

static void add_instruction(struct fingerprint *print, const struct ir_function *function,
			    const struct ir_instruction *instruction)
{
	const uint8_t small[8] = { instruction->op,     instruction->condition, instruction->space,
				   instruction->width,  instruction->is_signed, instruction->result.kind,
				   instruction->a.kind, instruction->b.kind };
	const uint32_t medium[4] = { instruction->label, instruction->index, instruction->offset,
				     instruction->argument_count };
	int64_t words[6] = { instruction->result.number, instruction->a.number, instruction->b.number };
	memcpy(mempcpy(words + 3, small, sizeof(small)), medium, sizeof(medium));
	add_words(print, words, COUNT(words));
	for (uint32_t i = 0; i < instruction->argument_count; i++) {
		const struct ir_value *argument = &function->arguments.items[instruction->first_argument + i];
		add_words(print, (int64_t[]){ argument->kind, argument->number }, 2);
	}
}

void drop_last_function(struct ir_program *program)
{
	struct ir_function *function = &program->functions.items[--program->functions.count];
	free(function->name);
	vector_free(&function->code);
	vector_free(&function->arguments);
}

uint32_t add_shared_handler(struct program_builder *builder, struct ir_handler handler)
{
	struct compiler *compiler = builder->compiler;
	struct ir_program *program = builder->program;
	const struct ir_function *function = &program->functions.items[handler.function];
	struct fingerprint print = { .handler = (uint32_t)program->handlers.count };
	add_words(&print,
		  (int64_t[]){ handler.role, handler.lock, handler.pouch_bytes, handler.may_stop,
			       function->frame_bytes },
		  5);
	vector_each(instruction, &function->code)
		add_instruction(&print, function, instruction);
	if (!builder->shared_handlers)
		builder->shared_handlers = pool_table(compiler, 30, hash_fingerprint, same_fingerprint);
	struct fingerprint **slot =
		(struct fingerprint **)htab_find_slot(builder->shared_handlers, &print, INSERT);
	if (!*slot) {
		size_t size = print.words.count * sizeof(int64_t);
		*slot = memcpy(pool_allocate(compiler, sizeof(print)), &print, sizeof(print));
		(*slot)->words.items = memcpy(pool_allocate(compiler, size), print.words.items, size);
		builder->site_instructions += function->code.count;
		vector_push(&program->handlers, handler);
	} else if (handler.function == program->functions.count - 1) {
		drop_last_function(program);
	}
	vector_free(&print.words);
	return (*slot)->handler;
}
