// The injector is a process that shares the caller's memory, and keeps it past the caller's exec. It has no
// exit signal, so wait() passes it by, and the boot image reaps it. The exec may kill threads that hold
// locks, so it makes its system calls by itself.
#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/x86_64/registers.h"
#include "base/memory.h"
#include "client/boot/raw.h"
#include "client/inject/parcel.h"
#include "process/procfs.h"

enum { STACK_BYTES = 16 << 10, SYSCALL_STOP = SIGTRAP | 0x80, EXEC_STOP = SIGTRAP | PTRACE_EVENT_EXEC << 8 };

#define INJECTOR_NAME "stylet-injector"

enum injector_state { INJECTOR_GONE, INJECTOR_WAITING, INJECTOR_ALLOWED, INJECTOR_TRACING };

// Its stack lies below it, in the same mapping.
struct injector {
	uint32_t state; // futex
	int refusal;    // an errno
	pid_t pid, caller;
	size_t mapped_bytes, parcel_bytes;
	struct boot_order *order;
	uint64_t parcel[];
};

static void set_state(struct injector *injector, enum injector_state state)
{
	__atomic_store_n(&injector->state, state, __ATOMIC_RELEASE);
	RAW(futex, &injector->state, FUTEX_WAKE, 1);
}

static uint32_t await_change(struct injector *injector, enum injector_state from)
{
	uint32_t state;
	while ((state = __atomic_load_n(&injector->state, __ATOMIC_ACQUIRE)) == from)
		RAW(futex, &injector->state, FUTEX_WAIT, from);
	return state;
}

// Passes on what else stops the thread. Returns its id, which an exec may change, or 0 if it has ended.
static pid_t await_stop(int wanted, enum __ptrace_request go_on)
{
	for (;;) {
		int status = 0;
		int64_t tid = RAW(wait4, -1, &status, __WALL);
		int stop = status >> 8;
		if (tid < 0 || !WIFSTOPPED(status))
			return 0;
		if (stop == wanted)
			return (pid_t)tid;
		bool is_group_stop = stop >> 8 && (stop & 0xff) != SIGTRAP;
		RAW(ptrace, is_group_stop ? PTRACE_LISTEN : go_on, tid, 0, stop >> 8 ? 0 : stop);
	}
}

static bool next_syscall_stop(pid_t pid)
{
	return RAW(ptrace, PTRACE_SYSCALL, pid, 0, 0) == 0 && await_stop(SYSCALL_STOP, PTRACE_SYSCALL);
}

// By a system call put in place of the program's first instruction. Returns the address, or an errno.
static int64_t map_room(pid_t pid, const struct user_regs_struct *start, size_t size)
{
	const uint64_t syscall_bytes = 0x050f;
	uint64_t word = 0, at = start->rip & -8;
	struct user_regs_struct call = *start;
	call.rip = at;
	call.rax = __NR_mmap;
	call.rdi = call.r9 = 0;
	call.rsi = size;
	call.rdx = PROT_READ | PROT_EXEC;
	call.r10 = MAP_PRIVATE | MAP_ANONYMOUS;
	call.r8 = UINT64_MAX;
	if (RAW(ptrace, PTRACE_PEEKTEXT, pid, at, &word) < 0 ||
	    RAW(ptrace, PTRACE_POKETEXT, pid, at, syscall_bytes) < 0)
		return -EIO;
	RAW(ptrace, PTRACE_SETREGS, pid, 0, &call);
	bool has_begun = next_syscall_stop(pid);
	bool has_ended =
		has_begun && next_syscall_stop(pid) && RAW(ptrace, PTRACE_GETREGS, pid, 0, &call) == 0;
	RAW(ptrace, PTRACE_POKETEXT, pid, at, word);
	return has_ended ? (int64_t)call.rax : -ESRCH;
}

static void complain(const char *message)
{
	RAW(write, STDERR_FILENO, message, strlen(message));
}

static void inject(struct injector *injector, pid_t pid)
{
	struct machine_state state = { 0 };
	// The report comes from inside execve, which has yet to set its result.
	if (!next_syscall_stop(pid) || RAW(ptrace, PTRACE_GETREGS, pid, 0, &state.raw) < 0)
		return;
	if (!state_is_64_bit(&state)) {
		complain("stylet: warning: a 32-bit program runs natively, since clients run only in "
			 "x86-64\n");
		return;
	}
	injector->order->pc = state_pc(&state);
	injector->order->sp = state_sp(&state);
	int64_t room = map_room(pid, &state.raw, injector->parcel_bytes);
	bool ok = room > 0;
	for (size_t at = 0; ok && at < injector->parcel_bytes; at += sizeof(uint64_t)) {
		uint64_t word = injector->parcel[at / sizeof(uint64_t)];
		ok = !word || RAW(ptrace, PTRACE_POKETEXT, pid, room + at, word) == 0;
	}
	if (ok) {
		state_divert(&state, room + boot_image.entry, state_sp(&state));
		state_set_arguments(&state, room + boot_image.size, 0);
	} else {
		complain("stylet: warning: a program runs natively, since its memory cannot be written; is "
			 "it readable?\n");
	}
	RAW(ptrace, PTRACE_SETREGS, pid, 0, &state.raw);
}

static int run_injector(void *user)
{
	struct injector *injector = user;
	RAW(prctl, PR_SET_NAME, INJECTOR_NAME);
	await_change(injector, INJECTOR_WAITING);
	injector->refusal = (int)-RAW(ptrace, PTRACE_SEIZE, injector->caller, 0,
				      PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD);
	if (injector->refusal)
		return 0;
	set_state(injector, INJECTOR_TRACING);
	pid_t pid = await_stop(EXEC_STOP, PTRACE_CONT);
	if (pid) {
		inject(injector, pid);
		RAW(ptrace, PTRACE_DETACH, pid, 0, 0);
	}
	// After a vfork, this memory is still the parent's.
	RAW(set_tid_address, 0);
	__asm__ volatile("syscall; mov %3, %%eax; xor %%edi, %%edi; syscall"
			 :
			 : "a"(__NR_munmap), "D"((char *)injector - STACK_BYTES), "S"(injector->mapped_bytes),
			   "i"(__NR_exit)
			 : "memory");
	__builtin_unreachable();
}

static bool start(struct injector *injector, struct error *err)
{
	const uint64_t all = UINT64_MAX;
	uint64_t mask = 0;
	RAW(rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof(mask));
	injector->pid = clone(run_injector, injector, CLONE_VM | CLONE_UNTRACED | CLONE_CHILD_CLEARTID,
			      injector, NULL, NULL, &injector->state);
	RAW(rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof(mask));
	if (injector->pid < 0)
		return fail_os(err, "cannot start a helper process");
	injector->order->injector = injector->pid;
	prctl(PR_SET_PTRACER, injector->pid);
	set_state(injector, INJECTOR_ALLOWED);
	bool is_tracing = await_change(injector, INJECTOR_ALLOWED) == INJECTOR_TRACING;
	prctl(PR_SET_PTRACER, (long)injector->order->ptracer);
	if (is_tracing)
		return true;
	errno = injector->refusal;
	return fail_os(err, "cannot trace the process for its exec, as when it is under a debugger, has "
			    "changed its user, "
			    "or Yama's ptrace_scope is above 1");
}

struct injector *inject_at_exec(const struct host_order *order, struct error *err)
{
	size_t parcel_bytes = ROUND_UP(parcel_size(order), sizeof(uint64_t));
	size_t size = STACK_BYTES + sizeof(struct injector) + parcel_bytes;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED) {
		fail_os(err, "cannot map memory for a helper process");
		return NULL;
	}
	struct injector *injector = (struct injector *)(memory + STACK_BYTES);
	*injector = (struct injector){ .state = INJECTOR_WAITING,
				       .caller = gettid(),
				       .mapped_bytes = size,
				       .parcel_bytes = parcel_bytes };
	injector->order = parcel_fill(injector->parcel, order, BOOT_AT_EXEC, 0);
	if (start(injector, err))
		return injector;
	inject_cancel(injector);
	return NULL;
}

bool inject_is_under_way(void)
{
	struct process_status status;
	return proc_status(gettid(), &status) && status.tracer && proc_status(status.tracer, &status) &&
	       strcmp(status.name, INJECTOR_NAME) == 0;
}

void inject_cancel(struct injector *injector)
{
	if (injector->pid > 0) {
		kill(injector->pid, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(injector->pid, NULL, __WALL));
	}
	munmap((char *)injector - STACK_BYTES, injector->mapped_bytes);
}
