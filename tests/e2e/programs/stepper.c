// Single-steps a program, and prints `PC r|w SIZE ADDRESS` for each memory access, then the number of
// instructions and of conditional branches that were taken. A repeated string instruction counts once.
#include <Zydis/Zydis.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static ZydisRegisterContext context_of(const struct user_regs_struct *r)
{
	const uint64_t values[] = { r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi,
				    r->r8,  r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15 };
	ZydisRegisterContext context = { 0 };
	for (int i = 0; i < 16; i++) {
		context.values[ZYDIS_REGISTER_RAX + i] = values[i];
		context.values[ZYDIS_REGISTER_EAX + i] = (uint32_t)values[i];
	}
	return context;
}

static void print_accesses(const ZydisDisassembledInstruction *d, const struct user_regs_struct *r,
			   int action)
{
	ZydisRegisterContext context = context_of(r);
	for (const ZydisDecodedOperand *o = d->operands; o < d->operands + d->info.operand_count; o++) {
		ZyanU64 address;
		if (o->type != ZYDIS_OPERAND_TYPE_MEMORY || o->mem.type != ZYDIS_MEMOP_TYPE_MEM ||
		    !(o->actions & action))
			continue;
		ZydisCalcAbsoluteAddressEx(&d->info, o, r->rip, &context, &address);
		int is_write = action == ZYDIS_OPERAND_ACTION_MASK_WRITE;
		if (o->mem.segment == ZYDIS_REGISTER_FS)
			address += r->fs_base;
		if (is_write && o->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
		    o->mem.base == ZYDIS_REGISTER_RSP)
			address -= o->size / 8;
		if (d->info.mnemonic == ZYDIS_MNEMONIC_XLAT)
			address += r->rax & 0xff;
		printf("%#llx %c %d %#lx\n", r->rip, is_write ? 'w' : 'r', o->size / 8, address);
	}
}

int main(int argc, char **argv)
{
	pid_t child = argc > 1 ? fork() : -1;
	if (child == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execv(argv[1], argv + 1);
		_exit(127);
	}
	long instructions = 0, taken = 0;
	uint64_t repeating = 0, not_taken = 0;
	int status = -1;
	while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
		struct user_regs_struct r;
		ptrace(PTRACE_GETREGS, child, 0, &r);
		long code[] = { ptrace(PTRACE_PEEKTEXT, child, r.rip, 0),
				ptrace(PTRACE_PEEKTEXT, child, r.rip + 8, 0) };
		ZydisDisassembledInstruction d;
		ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, r.rip, code, sizeof(code), &d);
		int repeats = !!(d.info.attributes &
				 (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE));
		instructions += r.rip != repeating;
		repeating = repeats ? r.rip : 0;
		taken += not_taken && r.rip != not_taken;
		not_taken = d.info.meta.category == ZYDIS_CATEGORY_COND_BR ? r.rip + d.info.length : 0;
		if (d.info.mnemonic != ZYDIS_MNEMONIC_NOP && (!repeats || r.rcx)) {
			print_accesses(&d, &r, ZYDIS_OPERAND_ACTION_MASK_READ);
			print_accesses(&d, &r, ZYDIS_OPERAND_ACTION_MASK_WRITE);
		}
		ptrace(PTRACE_SINGLESTEP, child, 0, 0);
	}
	printf("%ld %ld\n", instructions, taken);
	return status != 0;
}
