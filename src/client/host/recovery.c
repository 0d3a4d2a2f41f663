#include "client/host/recovery.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "arch/x86_64/convention.h"
#include "client/boot/raw.h"
#include "client/host/core/lock.h"
#include "client/host/core/machine.h"
#include "client/host/core/thread.h"
#include "client/host/fault_signals.h"
#include "client/host/libc.h"
#include "client/host/site_entry.h"
#include "client/host/upcalls.h"
#include "protocol/hosted.h"

// Returns how many bytes are left. A few words go singly, as `rep` is slow to start; a fault there goes on at
// `copy_instruction`, to find the very byte, and a fault at that goes on at `copy_done`.
size_t copy_until_fault(void *to, const void *from, size_t size);
extern const char copy_words[], copy_instruction[], copy_done[];
__asm__(".text\n"
	"copy_until_fault: mov %rdx, %rcx; cmp $64, %rcx; ja copy_instruction\n"
	"copy_words: cmp $8, %rcx; jb 1f\n"
	"	mov (%rsi), %rax; mov %rax, (%rdi); add $8, %rsi; add $8, %rdi; sub $8, %rcx; jmp "
	"copy_words\n"
	"1:	jrcxz copy_done; cmp $4, %rcx; jne copy_instruction\n"
	"	mov (%rsi), %eax; mov %eax, (%rdi); xor %eax, %eax; ret\n"
	"copy_instruction: rep movsb\n"
	"copy_done: mov %rcx, %rax; ret");

size_t host_safe_copy(void *to, const void *from, size_t size)
{
	const struct host_thread *thread = thread_current();
	if (thread && thread->has_joined && fault_signals_pin(thread)) {
		size -= copy_until_fault(to, from, size);
		fault_signals_unpin(thread);
		return size;
	}
	int64_t copied = RAW(process_vm_readv, RAW(getpid, 0), (&(struct iovec){ to, size }), 1,
			     (&(struct iovec){ (void *)from, size }), 1, 0);
	return copied < 0 ? 0 : (size_t)copied;
}

bool host_write_code(uint64_t address, const void *bytes, size_t size)
{
	int64_t memory = host_may_call(__NR_openat)
				 ? RAW(openat, AT_FDCWD, "/proc/thread-self/mem", O_WRONLY | O_CLOEXEC)
				 : -1;
	// A process that is not dumpable cannot open its own memory, and proc_mem.force_override may keep the
	// file from writing to code.
	bool is_written = memory >= 0 ? RAW(pwrite64, memory, bytes, size, address) == (int64_t)size
				      : host_safe_copy((void *)address, bytes, size) == size;
	if (memory >= 0)
		RAW(close, memory);
	return is_written || (host.agent && host.agent->write_code(address, bytes, size) == 0);
}

static __attribute__((noreturn)) void recover(struct recovery *recovery)
{
	struct host_thread *thread = thread_self();
	while (thread->open_depth > recovery->open_depth)
		thread_close();
	__builtin_longjmp(recovery->place, 1);
}

bool host_try_minded(void (*work)(void *user), void *user)
{
	struct host_thread *thread = thread_self();
	struct recovery recovery;
	recovery_enter(thread, &recovery);
	if (__builtin_setjmp(recovery.place)) {
		recovery_leave(thread_self(), &recovery);
		return false;
	}
	work(user);
	recovery_leave(thread, &recovery);
	return true;
}

bool host_try(void (*work)(void *user), void *user)
{
	struct host_thread *thread = thread_current();
	if (!thread) {
		work(user);
		return true;
	}
	bool has_borrowed = fault_signals_borrow(thread), has_returned = host_try_minded(work, user);
	if (has_borrowed)
		fault_signals_return();
	return has_returned;
}

void host_recover(void)
{
	recover(thread_self()->recovery);
}

void host_give_up_trying(void)
{
	struct recovery *recovery = thread_self()->recovery;
	while (recovery->outer)
		recovery = recovery->outer;
	recover(recovery);
}

void recovery_free_locks(void)
{
	libc_streams_abandon(thread_self());
	host_lock();
	host.upcalls->locks_abandoned(thread_self(), true);
	host_unlock();
}

static void report_crash(void *user)
{
	const greg_t *registers = user;
	const struct client *client = client_holding((uint64_t)registers[REG_RIP]);
	const char *where = client ? client->setting->path : "the runtime or a library of a client's";
	host_tell(SEVERITY_CRITICAL, "a fault at %#llx, in %s, ends the process", registers[REG_RIP], where);
}

bool recovery_takes_signal(const void *signal_info, void *context)
{
	enum { SAVED_SP = 2 };
	const siginfo_t *info = signal_info;
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	struct host_thread *thread = thread_current();
	if (info->si_code <= 0 || (SIGNAL_BIT(info->si_signo) & ASYNCHRONOUS_SIGNALS))
		return false;
	if (registers[REG_RIP] >= (greg_t)copy_words && registers[REG_RIP] < (greg_t)copy_done) {
		registers[REG_RIP] =
			(greg_t)(registers[REG_RIP] == (greg_t)copy_instruction ? copy_done
										: copy_instruction);
		return true;
	}
	if (thread && thread->recovery) {
		registers[REG_RIP] = (greg_t)recover;
		registers[REG_RDI] = (greg_t)thread->recovery;
		registers[REG_RSP] =
			(((greg_t)thread->recovery->place[SAVED_SP] - 2L * RED_ZONE_BYTES) & -16) - 8;
		registers[REG_EFL] &= ~DIRECTION_FLAG;
		return true;
	}
	if (thread && thread->lone_action) {
		registers[REG_RIP] = (greg_t)site_lone_faulted;
		registers[REG_RSP] = (greg_t)thread->context;
		registers[REG_EFL] &= ~DIRECTION_FLAG;
		return true;
	}
	if (!thread || thread_view(thread)->stack_top)
		return false;
	// The program's handler is not for this, and would have the wrong thread data.
	const uint64_t default_action[4] = { 0 };
	RAW(rt_sigaction, info->si_signo, default_action, 0, sizeof(uint64_t));
	thread_call_freely(report_crash, registers);
	RAW(tkill, RAW(gettid, 0), info->si_signo);
	return true;
}
