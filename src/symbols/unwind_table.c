#include "symbols/unwind_table.h"

#include "symbols/internal.h"

struct keyed_row {
	uint64_t key; // twice the offset in the module; odd unless it ends an entry, so that a start wins
	struct unwind_rule rule;
};

struct table {
	const struct module *module;
	const struct frame_program *program;
	VECTOR(struct keyed_row) rows;
};

static void add_row(struct table *table, uint64_t address, struct unwind_rule rule, bool is_end)
{
	uint64_t offset = address - table->module->facts.start;
	if (offset <= UINT32_MAX)
		vector_push(&table->rows, (struct keyed_row){ 2 * offset + !is_end, rule });
}

static struct unwind_rule rule_for(const struct frame_program *program, const struct frame_rules *rules)
{
	struct unwind_rule rule = rules->rule;
	if (program->is_signal_frame)
		return (struct unwind_rule){ .kind = CFA_SIGNAL };
	if (rules->return_address != -1 || rules->basis == CFA_UNKNOWN)
		return (struct unwind_rule){ .kind = CFA_NONE };
	if (rule.kind == CFA_AT_RBP) {
		rule.kind = rules->rbp_is_at_rbp ? CFA_AT_RBP : CFA_NONE;
		rule.rbp = SAVED_NOWHERE;
	}
	return rule;
}

static bool add_rules(void *table, uint64_t address, const struct frame_rules *rules)
{
	add_row(table, address, rule_for(((struct table *)table)->program, rules), false);
	return true;
}

static void add_entry(void *user, const struct frame_program *program)
{
	struct table *table = user;
	table->program = program;
	frame_program_run(program, add_rules, table);
	add_row(table, program->address + program->size, (struct unwind_rule){ .kind = CFA_NONE }, true);
}

// A function that has a frame keeps its caller's %rbp below the return address.
static void add_go_run(void *table, struct address_range code, int64_t depth)
{
	if (depth < 0 || depth > INT32_MAX - 8)
		return;
	add_row(table, code.address,
		(struct unwind_rule){
			.kind = CFA_RSP, .offset = (int32_t)depth + 8, .rbp = depth ? -2 : SAVED_NOWHERE },
		false);
	add_row(table, code.address + code.size, (struct unwind_rule){ .kind = CFA_NONE }, true);
}

void module_unwind_rows(struct module *module, unwind_rows *rows)
{
	struct table table = { .module = module };
	module_each_frame_program(module, add_entry, &table);
	go_each_stack_depth(module, add_go_run, &table);
	keyed_sort(&table.rows);
	vector_each(row, &table.rows) {
		uint32_t start = (uint32_t)(row->key / 2);
		if (rows->count && rows->items[rows->count - 1].start == start)
			rows->count--;
		if (!rows->count ||
		    memcmp(&rows->items[rows->count - 1].rule, &row->rule, sizeof(row->rule)) != 0)
			vector_push(rows, (struct unwind_row){ start, row->rule });
	}
	vector_free(&table.rows);
}
