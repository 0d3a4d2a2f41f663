// Adds COUNT branches of the program's kind to each block that begins the function `target`: branching COUNT.
// They lead to address 1, and none is taken.
#include <stdlib.h>

#include "dr_api.h"
#include "stylet_client.h"

static long count;
static app_pc target;

static bool remember(const char *name, app_pc address, void *user)
{
	(void)name, (void)user;
	target = address;
	return true;
}

// The flags are free at a function's entry.
static dr_emit_flags_t add_branches(void *drcontext, void *tag, instrlist_t *list, bool for_trace,
				    bool translating)
{
	(void)for_trace, (void)translating;
	if (dr_fragment_app_pc(tag) != target)
		return DR_EMIT_DEFAULT;
	instr_t *first = instrlist_first(list);
	opnd_t stack = opnd_create_reg(DR_REG_RSP);
	instrlist_meta_preinsert(list, first, INSTR_CREATE_test(drcontext, stack, stack));
	for (long i = 0; i < count; i++)
		instrlist_preinsert(
			list, first,
			INSTR_XL8(INSTR_CREATE_jcc(drcontext, OP_jz, opnd_create_pc((app_pc)1)), target));
	dr_printf("branches: %ld\n", count);
	return DR_EMIT_DEFAULT;
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id;
	DR_ASSERT(argc == 2);
	count = strtol(argv[1], NULL, 10);
	stylet_find_functions(NULL, "target", remember, NULL);
	dr_register_bb_event(add_branches);
}
