// What IR means in a probed process, in the plainest C. The controller's evaluator cannot serve for this,
// since it has no program to read and no shard.
#pragma once

#include "rig.h"

struct model {
	const struct ir_program *program;
	enum convention convention;
	const struct registers *registers;
	uint32_t site;
	struct script_context *context;
	uint8_t *pouch, *shard_values;
	const uint8_t *readable; // IR_PEEK faults anywhere else
	size_t readable_bytes;
	int64_t (*answer)(unsigned call, const int64_t arguments[5]);
};

int64_t model_run(const struct model *model, uint32_t function, const int64_t *arguments);
int64_t model_arithmetic(enum ir_op op, int64_t a, int64_t b);
