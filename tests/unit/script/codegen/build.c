#include "build.h"

struct ir_program program;

void reset_program(void)
{
	vector_each(function, &program.functions) {
		vector_free(&function->code);
		vector_free(&function->arguments);
	}
	vector_free(&program.functions);
	vector_free(&program.handlers);
	vector_free(&program.constants);
	program = (struct ir_program){ 0 };
}

static struct ir_function *current(void)
{
	return &program.functions.items[program.functions.count - 1];
}

uint32_t begin_function(uint32_t parameter_count, uint32_t frame_bytes)
{
	vector_push(&program.functions, (struct ir_function){ .name = "sample",
							      .parameter_count = parameter_count,
							      .register_count = parameter_count,
							      .frame_bytes = frame_bytes });
	return program.functions.count - 1;
}

struct ir_handler *begin_handler(enum ir_handler_role role, uint32_t frame_bytes)
{
	uint32_t function = begin_function(0, frame_bytes);
	return vector_push(&program.handlers,
			   (struct ir_handler){ .role = role, .function = function, .lock = IR_NO_LOCK });
}

struct ir_value new_register(void)
{
	return virtual(current()->register_count++);
}

uint32_t new_label(void)
{
	return current()->label_count++;
}

void append(struct ir_instruction instruction)
{
	vector_push(&current()->code, instruction);
}

struct ir_value compute(struct ir_instruction instruction)
{
	instruction.result = new_register();
	append(instruction);
	return instruction.result;
}

struct ir_instruction make_call(enum ir_op op, uint32_t index, uint32_t label,
				const struct ir_value *arguments, uint32_t count)
{
	struct ir_instruction call = { .op = op,
				       .index = index,
				       .label = label,
				       .first_argument = current()->arguments.count,
				       .argument_count = count };
	for (uint32_t i = 0; i < count; i++)
		vector_push(&current()->arguments, arguments[i]);
	return call;
}

void store(enum ir_space space, uint32_t offset, struct ir_value value)
{
	APPEND(.op = IR_STORE, .space = space, .offset = offset, .b = value);
}
