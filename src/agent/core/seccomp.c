// Keeps a copy of each seccomp filter that the program installs, and runs the agent's own system calls past
// the copies first. A filter is taken to bind every thread of the process.
#include <linux/audit.h>
#include <linux/fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "agent/core/system.h"

enum { LOCAL_FAMILY = 1, DATAGRAMS = 2 };

struct seccomp_filters seccomp_filters;

static uint32_t calculate(uint16_t operation, uint32_t a, uint32_t operand)
{
	switch (operation) {
	case BPF_ADD:
		return a + operand;
	case BPF_SUB:
		return a - operand;
	case BPF_MUL:
		return a * operand;
	case BPF_DIV:
		return a / operand;
	case BPF_AND:
		return a & operand;
	case BPF_OR:
		return a | operand;
	case BPF_XOR:
		return a ^ operand;
	case BPF_LSH:
		return a << (operand & 31);
	case BPF_RSH:
		return a >> (operand & 31);
	default:
		return -a;
	}
}

static uint32_t jump_distance(const struct sock_filter *step, uint32_t a, uint32_t operand)
{
	switch (BPF_OP(step->code)) {
	case BPF_JEQ:
		return a == operand ? step->jt : step->jf;
	case BPF_JGT:
		return a > operand ? step->jt : step->jf;
	case BPF_JGE:
		return a >= operand ? step->jt : step->jf;
	case BPF_JSET:
		return a & operand ? step->jt : step->jf;
	default:
		return step->k;
	}
}

static uint32_t load(const struct sock_filter *step, const uint32_t *memory, const struct seccomp_data *data)
{
	uint32_t value = step->k;
	if (BPF_MODE(step->code) == BPF_MEM)
		return memory[step->k % BPF_MEMWORDS];
	if (BPF_MODE(step->code) == BPF_LEN)
		return sizeof(*data);
	if (BPF_MODE(step->code) == BPF_ABS && step->k <= sizeof(*data) - sizeof(value))
		memcpy(&value, (const char *)data + step->k, sizeof(value));
	return value;
}

static uint32_t run_filter(const struct sock_filter *steps, uint64_t count, const struct seccomp_data *data)
{
	uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = { 0 };
	for (uint64_t i = 0; i < count; i++) {
		const struct sock_filter *step = &steps[i];
		uint32_t operand = BPF_SRC(step->code) == BPF_X ? x : step->k;
		switch (BPF_CLASS(step->code)) {
		case BPF_LD:
			a = load(step, memory, data);
			break;
		case BPF_LDX:
			x = load(step, memory, data);
			break;
		case BPF_ST:
			memory[step->k % BPF_MEMWORDS] = a;
			break;
		case BPF_STX:
			memory[step->k % BPF_MEMWORDS] = x;
			break;
		case BPF_ALU:
			if (BPF_OP(step->code) == BPF_DIV && operand == 0)
				return SECCOMP_RET_KILL_THREAD;
			a = calculate(BPF_OP(step->code), a, operand);
			break;
		case BPF_JMP:
			i += jump_distance(step, a, operand);
			break;
		case BPF_RET:
			return BPF_RVAL(step->code) == BPF_A ? a : step->k;
		default:
			a = x = BPF_MISCOP(step->code) == BPF_TAX ? a : x;
		}
	}
	return SECCOMP_RET_KILL_THREAD;
}

bool seccomp_allows(const struct system_call *call)
{
	uint64_t used = __atomic_load_n(&seccomp_filters.used, __ATOMIC_ACQUIRE);
	if (agent.is_strict)
		return call->number == __NR_exit;
	if (used == 0)
		return true;
	struct seccomp_data data = { .nr = (int)call->number,
				     .arch = AUDIT_ARCH_X86_64,
				     .instruction_pointer = (uint64_t)raw_system_call_end };
	memcpy(data.args, call->arguments, sizeof(data.args));
	for (uint64_t at = 0; at < used; at += 1 + seccomp_filters.words[at]) {
		const void *steps = &seccomp_filters.words[at + 1];
		uint32_t action =
			run_filter(steps, seccomp_filters.words[at], &data) & SECCOMP_RET_ACTION_FULL;
		if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG)
			return false;
	}
	return true;
}

static void keep_filter(uint64_t filter)
{
	struct sock_fprog program;
	uint32_t used = seccomp_filters.used;
	// What cannot be copied or does not fit, the kernel will refuse too.
	if (safe_copy(&program, (void *)filter, sizeof(program)) &&
	    used + program.len < FILTER_INSTRUCTION_LIMIT &&
	    safe_copy(&seccomp_filters.words[used + 1], program.filter, program.len * sizeof(uint64_t))) {
		seccomp_filters.words[used] = program.len;
		__atomic_store_n(&seccomp_filters.used, used + 1 + program.len, __ATOMIC_RELEASE);
	}
}

int64_t seccomp_install(const struct system_call *call, uint64_t filter)
{
	agent_lock();
	// The copy comes first, since a filter can bind other threads at once.
	uint32_t used_before = seccomp_filters.used;
	if (filter)
		keep_filter(filter);
	int64_t result = raw_system_call(call);
	if (result < 0)
		seccomp_filters.used = used_before;
	else if (!filter)
		agent.is_strict = agent.counter_is_forbidden = true;
	agent_unlock();

	seccomp_filters.forbid_sockets =
		!seccomp_allows(CALL(socketpair, LOCAL_FAMILY, DATAGRAMS | O_CLOEXEC)) ||
		!seccomp_allows(CALL(recvmsg, 3, 1));
	agent_status.is_confined =
		!seccomp_allows(CALL(rt_sigprocmask, SIG_SETMASK, 1, 0, sizeof(sigset_t))) ||
		!seccomp_allows(CALL(rt_sigaction, SIGSEGV, 1, 1, sizeof(sigset_t))) ||
		!seccomp_allows(CALL(sigaltstack, 1));
	return result;
}
