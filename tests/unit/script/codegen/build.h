// Writes IR by hand. Instructions go to the program's last function.
#pragma once

#include "script/compiled/ir.h"

extern struct ir_program program;

static inline struct ir_value constant(int64_t number)
{
	return (struct ir_value){ IR_CONSTANT, number };
}

static inline struct ir_value virtual(int64_t number)
{
	return (struct ir_value){ IR_VIRTUAL, number };
}

#define NOTHING ((struct ir_value){ IR_NOTHING, 0 })

void reset_program(void);
uint32_t begin_function(uint32_t parameter_count, uint32_t frame_bytes);
// Begins a function and returns the handler, which has no lock.
struct ir_handler *begin_handler(enum ir_handler_role role, uint32_t frame_bytes);
struct ir_value new_register(void);
uint32_t new_label(void);

void append(struct ir_instruction instruction);
// Gives the instruction a new register as its result.
struct ir_value compute(struct ir_instruction instruction);
#define APPEND(...) append((struct ir_instruction){ __VA_ARGS__ })
#define COMPUTE(...) compute((struct ir_instruction){ __VA_ARGS__ })

struct ir_instruction make_call(enum ir_op op, uint32_t index, uint32_t label,
				const struct ir_value *arguments, uint32_t count);
void store(enum ir_space space, uint32_t offset, struct ir_value value);
