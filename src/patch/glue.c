#include "patch/glue.h"

#include <sys/syscall.h>

#include "arch/x86_64/registers.h"
#include "protocol/thread.h"

struct callee glue_callee(struct trampolines *out, uint64_t address)
{
	struct callee callee = { address, emit_pc(&out->code) };
	emit_u64(&out->code, address);
	return callee;
}

// Six bytes either way.
static void emit_call(struct emitter *code, const struct callee *callee)
{
	uint64_t next = emit_pc(code) + 6;
	int64_t distance = (int64_t)(callee->address - next);
	if (distance == (int32_t)distance) {
		emit_literal(code, "\x67\xe8"); // addr32 call rel32
		emit_u32(code, (uint32_t)distance);
	} else {
		emit_literal(code, "\xff\x15"); // call *slot(%rip)
		emit_u32(code, (uint32_t)(callee->slot - next));
	}
}

// Emits a one-byte opcode and a displacement for land() to fill.
static size_t emit_forward(struct emitter *code, uint8_t opcode)
{
	emit_u8(code, opcode);
	emit_u8(code, 0);
	return code->bytes.count;
}

static void land(struct emitter *code, size_t branch_end)
{
	code->bytes.items[branch_end - 1] = (uint8_t)(code->bytes.count - branch_end);
}

enum { JMP = 0xeb, JRCXZ = 0xe3, LOOP = 0xe2 };

void glue_plain_call(struct trampolines *out, const struct callee *callee)
{
	emit_call(&out->code, callee);
}

void glue_call(struct trampolines *out, const struct callee *callee, uint32_t operand)
{
	emit_call(&out->code, callee);
	emit_literal(&out->code, "\x0f\x1f\x80"); // nopl operand(%rax)
	emit_u32(&out->code, operand);
}

void glue_call_unless_refused(struct trampolines *out, uint64_t address, uint64_t table,
			      const struct callee *callee, uint32_t operand)
{
	struct emitter *code = &out->code;
	emit_literal(code, "\x48\x89\x44\x24\xf8"); // mov %rax, -8(%rsp)
	emit_literal(code, "\x48\x89\x4c\x24\xf0"); // mov %rcx, -16(%rsp)
	trampolines_mark(out, address, 0, MARK_OPAQUE | MARK_REPEATABLE);
	emit_literal(code, "\x48\x8b\x0c\x24"); // mov (%rsp), %rcx
	emit_literal(code, "\x48\xb8");         // movabs $table / 8, %rax
	emit_u64(code, table / sizeof(uint64_t));
	emit_literal(code, "\x88\xc8");                 // mov %cl, %al
	emit_literal(code, "\x48\x8b\x04\xc5\0\0\0\0"); // mov (,%rax,8), %rax
	emit_literal(code, "\x48\x8d\x0c\x08");         // lea (%rax,%rcx), %rcx
	emit_literal(code, "\x48\x8b\x44\x24\xf8");     // mov -8(%rsp), %rax
	size_t refused = emit_forward(code, JRCXZ);
	emit_literal(code, "\x48\x8b\x4c\x24\xf0"); // mov -16(%rsp), %rcx
	trampolines_mark(out, address, 0, 0);
	glue_call(out, callee, operand);
	size_t done = emit_forward(code, JMP);
	land(code, refused);
	trampolines_mark(out, address, 0, MARK_OPAQUE | MARK_REPEATABLE);
	emit_literal(code, "\x48\x8b\x4c\x24\xf0"); // mov -16(%rsp), %rcx
	land(code, done);
	trampolines_mark(out, address, 0, 0);
}

void glue_step_aside(struct trampolines *out, const struct patch_point *at)
{
	if (!at->may_run_backwards) {
		emit_move_sp(&out->code, -INNER_DROP_BYTES);
		trampolines_mark(out, at->address, INNER_DROP_BYTES, 0);
		return;
	}
	emit_move_sp(&out->code, -RED_ZONE_BYTES);
	trampolines_mark(out, at->address, RED_ZONE_BYTES, 0);
	emit_literal(&out->code, "\x9c"); // pushf
	trampolines_mark(out, at->address, INNER_DROP_BYTES, MARK_OPAQUE);
	emit_literal(&out->code, "\xfc"); // cld
}

void glue_step_back(struct trampolines *out, const struct patch_point *at)
{
	if (at->may_run_backwards) {
		emit_literal(&out->code, "\x9d"); // popf
		trampolines_mark(out, at->address, RED_ZONE_BYTES, 0);
	}
	emit_move_sp(&out->code, at->may_run_backwards ? RED_ZONE_BYTES : INNER_DROP_BYTES);
	trampolines_mark(out, at->address, 0, 0);
}

void glue_jump(struct trampolines *out, const struct callee *callee)
{
	emit_literal(&out->code, "\xff\x25"); // jmp *slot(%rip)
	emit_u32(&out->code, (uint32_t)(callee->slot - (emit_pc(&out->code) + 4)));
}

void glue_replace_return(struct trampolines *out, uint64_t address, const struct callee *hook,
			 uint32_t operand)
{
	glue_call(out, hook, operand);
	emit_move_sp(&out->code, 8);
	trampolines_mark(out, address, -8, 0);
	emit_literal(&out->code, "\xff\x64\x24"); // jmp *slot(%rsp)
	emit_u8(&out->code, (uint8_t)REPLACE_TARGET_SLOT);
	emit_move_sp(&out->code, -8); // REPLACE_DECLINED
	trampolines_mark(out, address, 0, 0);
}

// The functions concerned take two arguments, so %rdx and %rcx are free.
void glue_stand_in(struct trampolines *out, const struct callee *hook)
{
	emit_call(&out->code, hook);
	size_t none = emit_forward(&out->code, JRCXZ);
	emit_literal(&out->code, "\x48\x8d\x15\x02\0\0\0"); // lea 2(%rip), %rdx
	emit_literal(&out->code, "\xff\xe1");               // jmp *%rcx
	land(&out->code, none);
}

static void emit_syscall(struct emitter *code)
{
	emit_literal(code, "\x0f\x05");
}

static void call_below_red_zone(struct trampolines *out, uint64_t address, const struct callee *hook,
				enum mark_flags before, enum mark_flags after)
{
	emit_move_sp(&out->code, -RED_ZONE_BYTES);
	trampolines_mark(out, address, RED_ZONE_BYTES, before);
	emit_call(&out->code, hook);
	trampolines_mark(out, address, RED_ZONE_BYTES, after);
	emit_move_sp(&out->code, RED_ZONE_BYTES);
	trampolines_mark(out, address, 0, after);
}

static void glue_thread_exit(struct trampolines *out, const struct callee *hook)
{
	emit_literal(&out->code, "\x48\x8d\x0d\x06\0\0\0"); // lea 6(%rip), %rcx
	glue_jump(out, hook);
	emit_syscall(&out->code);
}

static void glue_signal_return(struct trampolines *out, uint64_t address, const struct callee *hook)
{
	struct emitter *code = &out->code;
	size_t start = code->bytes.count;
	call_below_red_zone(out, address, hook, 0, MARK_OPAQUE);
	size_t pass = emit_forward(code, JRCXZ);
	emit_u8(code, JMP);
	emit_u8(code, (uint8_t)(start - (code->bytes.count + 1)));
	land(code, pass);
	emit_syscall(code);
}

// `loop` counts the verdict down without touching the flags.
static void glue_any_syscall(struct trampolines *out, uint64_t address, const struct callee *hooks)
{
	struct emitter *code = &out->code;
	uint64_t next = address + SYSCALL_BYTES;
	size_t start = code->bytes.count;
	call_below_red_zone(out, address, &hooks[HOOK_SYSCALL], 0, MARK_VERDICT);
	size_t pass = emit_forward(code, JRCXZ), not_done = emit_forward(code, LOOP);
	trampolines_mark(out, next, 0, 0);
	size_t done = emit_forward(code, JMP);

	land(code, not_done);
	trampolines_mark(out, address, 0, MARK_OPAQUE);
	size_t watch = emit_forward(code, LOOP);
	emit_u8(code, JMP);
	emit_u8(code, (uint8_t)(start - (code->bytes.count + 1)));

	land(code, watch);
	emit_syscall(code);
	trampolines_mark(out, next, 0, MARK_OPAQUE);
	call_below_red_zone(out, next, &hooks[HOOK_AFTER_SYSCALL], MARK_OPAQUE, 0);
	size_t watched = emit_forward(code, JMP);

	land(code, pass);
	trampolines_mark(out, address, 0, 0);
	emit_syscall(code);
	trampolines_mark(out, next, 0, MARK_PAST_CALL);
	land(code, done);
	land(code, watched);
	emit_u8(code, 0x90); // nop, so that the mark is not the next instruction's as well
}

static void glue_syscall(struct trampolines *out, const struct syscall_site *site, const struct callee *hooks)
{
	if (site->number == SYS_exit) {
		glue_thread_exit(out, &hooks[HOOK_THREAD_EXIT]);
	} else if (site->number == SYS_rt_sigreturn) {
		glue_signal_return(out, site->address, &hooks[HOOK_SYSCALL]);
	} else {
		glue_any_syscall(out, site->address, hooks);
	}
}

void glue_syscalls(struct trampolines *out, const struct patch_point *at, const struct syscall_site *sites,
		   size_t count, const struct callee *hooks)
{
	for (size_t i = 0; at->place == PLACE_SYSCALL && i < count; i++)
		if (sites[i].address == at->address)
			glue_syscall(out, &sites[i], hooks);
}

void glue_hooks(struct trampolines *out, const struct agent_header *image, uint64_t address,
		struct callee hooks_ret[HOOK_COUNT])
{
	for (int hook = 0; hook < HOOK_COUNT; hook++)
		hooks_ret[hook] = glue_callee(out, address + image->hooks[hook]);
}
