#include "agent/core/clock.h"

#include <linux/prctl.h>
#include <linux/time.h>

#include "agent/core/system.h"

typedef int clock_function(int clock, struct __kernel_timespec *time);

// The vDSO reads the counter or makes the system call, as it sees fit. Its coarse clocks do neither.
int64_t clock_ask_kernel(enum kernel_clock clock)
{
	clock_function *in_vdso = (clock_function *)agent.vdso_clock;
	struct __kernel_timespec now = { 0 };
	const struct system_call *call = CALL(clock_gettime, clock, (uint64_t)&now);
	if (!seccomp_allows(call)) {
		count_loss(LOSS_CLOCK);
		if (in_vdso)
			in_vdso(clock == TIME_OF_DAY ? CLOCK_REALTIME_COARSE : CLOCK_MONOTONIC_COARSE, &now);
	} else if (in_vdso && !agent.counter_is_forbidden) {
		in_vdso(clock, &now);
	} else {
		raw_system_call(call);
	}
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

// None of the program's code runs on this thread meanwhile, since its signals wait.
static bool borrow_counter(uint64_t *cycles_ret, unsigned *processor_ret)
{
	const struct system_call *forbid = CALL(prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
	if (!seccomp_allows(forbid) || SYS(prctl, PR_SET_TSC, PR_TSC_ENABLE) < 0)
		return false;
	*cycles_ret = processor_ret ? __builtin_ia32_rdtscp(processor_ret) : __builtin_ia32_rdtsc();
	raw_system_call(forbid);
	return true;
}

// The shared clock, run backwards. A host has none.
static bool estimate_counter(uint64_t *cycles_ret)
{
	if (agent.host)
		return false;
	const struct shared_clock *clock = &agent.shared->clock;
	struct clock_rate rate = clock->rates[__atomic_load_n(&clock->current, __ATOMIC_ACQUIRE) != 0];
	uint64_t ns = (uint64_t)clock_ask_kernel(TIME_OF_DAY) - (uint64_t)rate.offset, high = ns >> 32;
	*cycles_ret = ns << 32;
	// Any process can write the rate, and a quotient that does not fit would be a fault.
	if (high < rate.scale)
		__asm__("divq %2" : "+a"(*cycles_ret), "+d"(high) : "r"(rate.scale) : "cc");
	return true;
}

bool clock_emulate_counter(struct sigcontext *machine)
{
	static const uint8_t rdtsc[] = { 0x0f, 0x31 }, rdtscp[] = { 0x0f, 0x01, 0xf9 };
	uint8_t code[sizeof(rdtscp)];
	if (!safe_copy(code, (const void *)machine->rip, sizeof(code)))
		return false;
	bool wants_processor = memcmp(code, rdtscp, sizeof(rdtscp)) == 0;
	if (!wants_processor && memcmp(code, rdtsc, sizeof(rdtsc)) != 0)
		return false;
	agent.counter_is_forbidden = true;
	uint64_t cycles;
	unsigned processor = 0;
	if (!borrow_counter(&cycles, wants_processor ? &processor : NULL) && !estimate_counter(&cycles))
		return false;
	machine->rax = (uint32_t)cycles;
	machine->rdx = cycles >> 32;
	if (wants_processor)
		machine->rcx = processor;
	machine->rip += wants_processor ? sizeof(rdtscp) : sizeof(rdtsc);
	return true;
}
