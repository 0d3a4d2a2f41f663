// Instructions and addresses that cannot be copied, and are rare enough for the dispatcher to stand in for.
#include <sys/syscall.h>

#include "arch/x86_64/convention.h"
#include "client/boot/raw.h"
#include "client/cache/dispatch.h"
#include "client/cache/store/zones.h"
#include "client/host/recovery.h"

#define VSYSCALL_PAGE 0xffffffffff600000UL

// The x87 unit remembers where its last instruction was, which is in the cache. Some CPUs tell only its low
// half, by fnstenv.
struct sequel translate_fpu_pc(uint64_t pc)
{
	enum { IN_STATE = 1, IN_ENVIRONMENT = 3 };
	_Alignas(16) uint64_t state[64];
	uint32_t environment[7];
	__asm__ volatile("fxsave64 %0; fnstenv %1" : "=m"(state), "=m"(environment));
	for (const struct zone *zone = zones; zone < zones + ZONE_COUNT && !state[IN_STATE]; zone++) {
		uint64_t offset = environment[IN_ENVIRONMENT] - (uint32_t)(uint64_t)zone->start;
		uint64_t original =
			offset < zone->size ? cache_program_address((uint64_t)zone->start + offset) : 0;
		environment[IN_ENVIRONMENT] = original ? (uint32_t)original : environment[IN_ENVIRONMENT];
	}
	__asm__ volatile("fldenv %0" : : "m"(environment));
	if (state[IN_STATE]) {
		state[IN_STATE] = cache_program_address(state[IN_STATE]) ?: state[IN_STATE];
		__asm__ volatile("fxrstor64 %0" : : "m"(state));
	}
	return go_on_at(pc, WAY_BARE);
}

// Far returns that stay in 64-bit code are used to serialise, or to load the flags and the stack at once.
struct sequel emulate_odd(struct hook *frame, uint64_t pc)
{
	enum { FAR_RETURN = 0xcb48, INTERRUPT_RETURN = 0xcf48, OWN_FLAGS = 0x40dd5 };
	struct {
		uint64_t pc, code_segment, flags, sp;
	} saved = { 0 };
	uint16_t opcode = 0, code_segment;
	uint64_t *sp = &frame->registers.value[RSP];
	__asm__("mov %%cs, %0" : "=r"(code_segment));
	host_safe_copy(&opcode, (void *)pc, sizeof(opcode));
	host_safe_copy(&saved, (void *)*sp, sizeof(saved));
	if ((opcode != FAR_RETURN && opcode != INTERRUPT_RETURN) ||
	    (uint16_t)saved.code_segment != code_segment)
		cache_give_up("the code cache cannot run far or 16-bit transfers, or let the program set %gs",
			      pc);
	*sp = opcode == FAR_RETURN ? *sp + 16 : saved.sp;
	if (opcode == INTERRUPT_RETURN)
		frame->flags = (frame->flags & ~(uint64_t)OWN_FLAGS) | (saved.flags & OWN_FLAGS);
	return go_on_at(saved.pc, WAY_DIRECT);
}

bool emulate_vsyscall(struct hook *frame, struct place *place)
{
	enum { SPACING = 1024 };
	static const int numbers[] = { SYS_gettimeofday, SYS_time, SYS_getcpu };
	uint64_t *value = frame->registers.value, offset = place->pc - VSYSCALL_PAGE, return_address;
	if (offset % SPACING || offset / SPACING >= COUNT(numbers) ||
	    host_safe_copy(&return_address, (void *)value[RSP], 8) != 8)
		return false;
	value[RAX] = (uint64_t)raw_call(numbers[offset / SPACING], value[RDI], value[RSI], 0, 0, 0, 0);
	value[RSP] += 8;
	*place = (struct place){ return_address, WAY_DIRECT };
	return true;
}
