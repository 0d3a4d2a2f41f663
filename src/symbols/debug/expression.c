// Builds expressions, simplifying as it goes.
#include "symbols/debug/internal.h"

enum { MOST_NODES = 300 };

struct node {
	struct debug_expression public;
	unsigned size; // of the tree
	unsigned registers;
};

static hashval_t node_hash(const void *node)
{
	const struct debug_expression *e = node;
	uint64_t mix =
		(uint64_t)e->value * 31 + e->operation + (uintptr_t)e->left * 7 + (uintptr_t)e->right * 127;
	return (hashval_t)(mix * 0x9e3779b97f4a7c15ULL >> 32);
}

static int node_equals(const void *a, const void *b)
{
	const struct debug_expression *x = a, *y = b;
	return x->operation == y->operation && x->value == y->value && x->left == y->left &&
	       x->right == y->right;
}

htab_t expression_table(void)
{
	return htab_create_alloc(31, node_hash, node_equals, free, allocate, free);
}

unsigned expression_registers(expression tree)
{
	return tree ? ((const struct node *)tree)->registers : 0;
}

static unsigned tree_size(expression tree)
{
	return tree ? ((const struct node *)tree)->size : 0;
}

static expression intern(struct debug *debug, struct debug_expression wanted)
{
	struct node node = { wanted, 1 + tree_size(wanted.left) + tree_size(wanted.right),
			     expression_registers(wanted.left) | expression_registers(wanted.right) };
	if (wanted.operation == DEBUG_REGISTER)
		node.registers = GPR_BIT(wanted.value);
	if (node.size > MOST_NODES)
		return NULL;
	struct node **slot = (struct node **)htab_find_slot(debug->expressions, &node, INSERT);
	if (!*slot) {
		*slot = allocate(1, sizeof(node));
		**slot = node;
	}
	return &(*slot)->public;
}

expression make_leaf(struct debug *debug, enum debug_operation operation, int64_t value)
{
	return intern(debug, (struct debug_expression){ .operation = operation, .value = value });
}

expression make_load(struct debug *debug, expression address, uint64_t size)
{
	if (!address || (size != 1 && size != 2 && size != 4 && size != WORD))
		return NULL;
	return intern(debug, (struct debug_expression){ DEBUG_LOAD, (int64_t)size, address, NULL });
}

static uint64_t fold(enum debug_operation operation, uint64_t a, uint64_t b)
{
	switch (operation) {
	case DEBUG_ADD:
		return a + b;
	case DEBUG_MULTIPLY:
		return a * b;
	case DEBUG_DIVIDE:
		return (uint64_t)((int64_t)a / (int64_t)b);
	case DEBUG_REMAINDER:
		return a % b;
	case DEBUG_AND:
		return a & b;
	case DEBUG_OR:
		return a | b;
	case DEBUG_XOR:
		return a ^ b;
	case DEBUG_SHIFT_LEFT:
		return a << b % 64;
	case DEBUG_SHIFT_RIGHT:
		return a >> b % 64;
	case DEBUG_SHIFT_RIGHT_SIGNED:
		return (uint64_t)((int64_t)a >> b % 64);
	case DEBUG_EQUAL:
		return a == b;
	case DEBUG_NOT_EQUAL:
		return a != b;
	case DEBUG_LESS:
		return (int64_t)a < (int64_t)b;
	case DEBUG_LESS_OR_EQUAL:
		return (int64_t)a <= (int64_t)b;
	default:
		return a - b;
	}
}

static bool is_constant(expression tree)
{
	return tree->operation == DEBUG_CONSTANT;
}

static bool is_associative(enum debug_operation operation)
{
	return operation == DEBUG_ADD || operation == DEBUG_MULTIPLY || operation == DEBUG_AND ||
	       operation == DEBUG_OR || operation == DEBUG_XOR;
}

static int64_t neutral_operand(enum debug_operation operation)
{
	return operation == DEBUG_AND ? -1 : operation == DEBUG_MULTIPLY || operation == DEBUG_DIVIDE;
}

expression make_binary(struct debug *debug, enum debug_operation operation, expression left, expression right)
{
	if (!left || !right)
		return NULL;
	bool commutes = is_associative(operation) || operation == DEBUG_EQUAL || operation == DEBUG_NOT_EQUAL;
	if (commutes && is_constant(left) && !is_constant(right))
		return make_binary(debug, operation, right, left);
	bool divides = operation == DEBUG_DIVIDE || operation == DEBUG_REMAINDER;
	if (divides && (!is_constant(right) || right->value <= 0))
		return NULL;
	if (is_constant(right)) {
		uint64_t operand = (uint64_t)right->value;
		bool shifts = operation >= DEBUG_SHIFT_LEFT && operation <= DEBUG_SHIFT_RIGHT_SIGNED;
		if (shifts && operand >= 64)
			return operation == DEBUG_SHIFT_RIGHT_SIGNED ? make_with(debug, operation, left, 63)
								     : make_constant(debug, 0);
		if (is_constant(left))
			return make_constant(debug, (int64_t)fold(operation, (uint64_t)left->value, operand));
		if (operation == DEBUG_SUBTRACT)
			return make_with(debug, DEBUG_ADD, left, (int64_t)-operand);
		if (operation < DEBUG_EQUAL && operation != DEBUG_REMAINDER &&
		    right->value == neutral_operand(operation))
			return left;
		if (is_associative(operation) && left->operation == operation && is_constant(left->right))
			return make_with(debug, operation, left->left,
					 (int64_t)fold(operation, (uint64_t)left->right->value, operand));
	}
	return intern(debug, (struct debug_expression){ operation, 0, left, right });
}

expression make_with(struct debug *debug, enum debug_operation operation, expression left, int64_t right)
{
	return make_binary(debug, operation, left, make_constant(debug, right));
}

expression make_extended(struct debug *debug, expression value, uint64_t size, bool is_signed)
{
	if (!size || size >= WORD)
		return value;
	int64_t unused = 64 - 8 * (int64_t)size;
	if (!is_signed)
		return make_with(debug, DEBUG_AND, value, (int64_t)(UINT64_MAX >> unused));
	return make_with(debug, DEBUG_SHIFT_RIGHT_SIGNED, make_with(debug, DEBUG_SHIFT_LEFT, value, unused),
			 unused);
}

expression expression_base(expression sum, int64_t *offset_ret)
{
	bool has_offset = sum && sum->operation == DEBUG_ADD && is_constant(sum->right);
	*offset_ret = has_offset ? sum->right->value : 0;
	return has_offset ? sum->left : sum;
}
