// The records of calls in flight, as thunks push and pop them.
#include "script/codegen/x86_generator.h"

// A field of the record that ends at `end` bytes past %rcx.
#define RECORD(end, field)                                                                                   \
	sized(mem(RCX, (end) - (int64_t)(sizeof(struct call_record) - offsetof(struct call_record, field))), \
	      sizeof(((struct call_record *)0)->field))

static int64_t record_size(const struct ir_handler *handler)
{
	return handler->pouch_bytes + (int64_t)sizeof(struct call_record);
}

// Into %rdx. In Go it changes %rax too.
static void load_frame(struct generator *g)
{
	x86_program_register(g, RDX, RSP);
	if (g->options->convention != CONVENTION_GO)
		return;
	// Code that Go did not compile may hold anything in g's register.
	uint32_t done = assemble_new_label(g->a);
	x86_safe_load(g, RAX, mem((enum gpr)GO_G_REGISTER, GO_STACK_HI_OFFSET), false, done);
	ASSEMBLE(g->a, SUB, reg(RAX), reg(RDX));
	ASSEMBLE(g->a, SHL, reg(RAX), imm(GO_FRAME_SHIFT));
	ASSEMBLE(g->a, MOV, reg(RDX), reg((enum gpr)GO_G_REGISTER));
	ASSEMBLE(g->a, ADD, reg(RDX), reg(RAX));
	assemble_bind(g->a, done);
}

static void load_return_address(struct generator *g, enum gpr to)
{
	ASSEMBLE(g->a, MOV, reg(to), x86_at_return_address(g, 8, to));
}

void x86_write_record(struct generator *g, const struct ir_handler *handler)
{
	int64_t size = record_size(handler);
	uint32_t full = assemble_new_label(g->a);
	uint32_t fits = assemble_new_label(g->a);
	ASSEMBLE(g->a, MOV, reg(RCX), VIEW(calls_top));
	ASSEMBLE(g->a, LEA, reg(RAX), mem(RCX, size));
	ASSEMBLE(g->a, CMP, reg(RAX), VIEW(calls_limit));
	assemble_jump(g->a, IF_ABOVE, full);

	enum code_section section = x86_aside_begin(g, full, fits);
	struct detour detour = x86_detour_begin(g);
	x86_call_service(g, offsetof(struct services, spill_calls));
	x86_detour_end(g, detour);
	ASSEMBLE(g->a, MOV, reg(RCX), VIEW(calls_top));
	x86_aside_end(g, section, fits);

	x86_site(g, RAX);
	ASSEMBLE(g->a, MOV, RECORD(size, site), reg32(RAX));
	ASSEMBLE(g->a, MOV, sized(RECORD(size, size), 4), imm(size | CALL_PLAIN << 16)); // and the kind
	load_frame(g);
	ASSEMBLE(g->a, MOV, RECORD(size, frame), reg(RDX));
	load_return_address(g, RAX);
	ASSEMBLE(g->a, MOV, RECORD(size, return_address), reg(RAX));
	x86_note_rcx(g, IR_IN_POUCH);
}

void x86_push_record(struct generator *g, const struct ir_handler *handler)
{
	ASSEMBLE(g->a, ADD, VIEW(calls_top), imm(record_size(handler)));
}

// With the frame in %rdx.
static void find_record(struct generator *g, uint32_t missing)
{
	struct detour detour = x86_detour_begin(g);
	ASSEMBLE(g->a, MOV, reg(RSI), reg(RDX));
	load_return_address(g, RDX);
	x86_site(g, RCX);
	x86_call_service(g, offsetof(struct services, find_call));
	x86_detour_end(g, detour);
	ASSEMBLE(g->a, TEST, sized(reg(RAX), 1), sized(reg(RAX), 1));
	assemble_jump(g->a, IF_EQUAL, missing);
	ASSEMBLE(g->a, MOV, reg(RCX), VIEW(calls_top));
}

void x86_pop_record(struct generator *g, const struct ir_handler *handler, uint32_t missing)
{
	uint32_t differs = assemble_new_label(g->a);
	uint32_t found = assemble_new_label(g->a);
	ASSEMBLE(g->a, MOV, reg(RCX), VIEW(calls_top));
	load_frame(g);
	ASSEMBLE(g->a, CMP, reg(RDX), RECORD(0, frame));
	assemble_jump(g->a, IF_UNEQUAL, differs);
	load_return_address(g, RAX);
	ASSEMBLE(g->a, CMP, reg(RAX), RECORD(0, return_address));
	assemble_jump(g->a, IF_UNEQUAL, differs);
	// DIVERTED_SITE is in no record, so it needs no test of its own here.
	ASSEMBLE(g->a, MOV, reg(RAX), x86_at_return_address(g, 0, RAX));
	ASSEMBLE(g->a, MOV, reg32(RAX), sized(mem(RAX, SITE_NUMBER_OFFSET), 4));
	ASSEMBLE(g->a, CMP, reg32(RAX), RECORD(0, site));
	assemble_jump(g->a, IF_UNEQUAL, differs);

	enum code_section section = x86_aside_begin(g, differs, found);
	find_record(g, missing);
	x86_aside_end(g, section, found);

	ASSEMBLE(g->a, SUB, reg(RCX), imm(record_size(handler)));
	ASSEMBLE(g->a, MOV, VIEW(calls_top), reg(RCX));
	x86_note_rcx(g, IR_IN_POUCH);
}
