// What the code that clients insert into blocks may rely on, and what it must do.
//
// - At a block's start, and at each of the program's branches and system calls, all registers and flags are
//   the program's, and inserted code must leave them so. The cache never changes a flag, and keeps no
//   register. Its own slots are dead throughout inserted code, and it leaves the others alone.
// - The program's stack, red zone included, is not to be written.
// - A signal that is no fault waits for a block's start, a system call or a repeated string instruction of
//   the program's. At the last of these, and at a fault, the restore-state events run first. Translations are
//   always stored, so a block event never has `translating` set.
// - Blocks that clients have seen lie within 32 bits' reach of the host, the clients and whatever
//   heap_can_reach(). The program's own instructions may name any address.
// - A meta branch may lead to any instruction of its list, however far, or to code of the client's.
// - Block and trace events run between thread_open() and thread_close(), with all vector state saved and no
//   lock held.
#pragma once

#include "client/host/core/thread.h"

// Offsets from %gs. To get onto the thread's own stack, which is empty, and back, with no flag changed:
//
//	mov %rsp, %gs:GS_PROGRAM_SP		mov %gs:GS_WAY_BACK, %rsp
//	mov %gs:GS_STACK_TOP, %rsp		mov (%rsp), %rsp
//
// The way back must be these two instructions: it normally leads to GS_PROGRAM_SP, which may be changed
// meanwhile, and faults if a signal is waiting. Only on that stack may code take long, block, or call C.
enum {
	GS_STACK_TOP = GS_THREAD + offsetof(struct thread_view, stack_top),
	GS_PROGRAM_SP = GS_THREAD + offsetof(struct thread_view, program_sp),
	GS_WAY_BACK = GS_CACHE,
	GS_INSERTED = GS_CACHE + 0x100, // from here up to GS_RAW_TLS is for inserted code: spill slots
};

// For dr_get_mcontext() in a clean call: the program's address for one in the cache, such as the call's
// return address. That of the next of the program's instructions, if it is in inserted code; or 0.
uint64_t cache_program_address(uint64_t address);

// Takes host_lock(). All code is translated anew, for instance since what was inserted no longer holds.
void cache_unlink_all(void);

// Notes of meta instructions. With a number below 64 added, they say that from the next instruction on one of
// the program's values is kept elsewhere, or is back. client/instrument/slots.h gives the numbers.
#define NOTE_DISPLACED 0xffffffffffff1000UL
#define NOTE_PUT_BACK 0xffffffffffff1040UL

// The set of displaced values after a meta instruction with this note. It is empty at the top of a block.
static inline uint64_t displaced_after(uint64_t displaced, void *note)
{
	uint64_t bit = 1UL << ((uintptr_t)note & 63), kind = (uintptr_t)note & ~63UL;
	if (kind == NOTE_DISPLACED)
		return displaced | bit;
	return kind == NOTE_PUT_BACK ? displaced & ~bit : displaced;
}
