#include "process/tracee.h"

#include <elf.h>
#include <errno.h>
#include <linux/rseq.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SYSCALL_STOP = SIGTRAP | 0x80, STOP_GONE = -1, STOP_LATE = -2 };

// A thread that ends while traced holds up an exec by another until it is reaped.
static void reap_thread(pid_t tid)
{
	struct process_status status;
	if (proc_status(tid, &status) && status.group != tid)
		waitid(P_PID, (id_t)tid, &(siginfo_t){ 0 }, WEXITED | WNOHANG | __WALL);
}

// Returns the signal, with any event above it, or a STOP_ value. The report is left in place, so that the
// signal is still delivered if the controller dies.
static int await_stop(pid_t tid, int64_t deadline)
{
	// Most stops come sooner than a sleeping CPU wakes.
	enum { POLL_NS = 100000 };
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	for (int64_t start = monotonic_ns();;) {
		siginfo_t info = { 0 };
		if (waitid(P_PID, (id_t)tid, &info, WSTOPPED | WNOHANG | WNOWAIT | __WALL) < 0)
			break;
		if (info.si_pid)
			return info.si_status;
		int64_t now = monotonic_ns();
		if (now > deadline)
			return STOP_LATE;
		// A main thread that ends before the others tells nobody.
		if (now - start >= POLL_NS &&
		    sigtimedwait(&child, NULL, &(struct timespec){ .tv_nsec = 2 * NS_PER_MS }) < 0 &&
		    has_ended(tid))
			break;
	}
	reap_thread(tid);
	return STOP_GONE;
}

static bool is_event(int stop)
{
	return stop >> 8;
}

static bool read_state(struct tracee *tracee)
{
	tracee->is_gone = ptrace(PTRACE_GETREGS, tracee->tid, 0, &tracee->state.raw) < 0;
	return !tracee->is_gone;
}

static void write_state(struct tracee *tracee)
{
	ptrace(PTRACE_SETREGS, tracee->tid, 0, &tracee->state.raw);
	tracee->is_changed = false;
}

static uint64_t peek(const struct tracee *tracee, uint64_t address)
{
	return (uint64_t)ptrace(PTRACE_PEEKDATA, tracee->tid, address, 0);
}

// The kernel aborts a restartable sequence only as the thread resumes, and would not if that were in our
// code. Returns whether the thread has moved.
static bool abort_sequence(struct tracee *tracee)
{
	struct __ptrace_rseq_configuration area;
	if (state_is_in_syscall(&tracee->state) ||
	    ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tracee->tid, sizeof(area), &area) < 0 ||
	    !area.rseq_abi_pointer)
		return false;
	uint64_t sequence = peek(tracee, area.rseq_abi_pointer + offsetof(struct rseq, rseq_cs));
	if (!sequence)
		return false;
	errno = 0;
	uint64_t start = peek(tracee, sequence + offsetof(struct rseq_cs, start_ip)),
		 length = peek(tracee, sequence + offsetof(struct rseq_cs, post_commit_offset)),
		 way_out = peek(tracee, sequence + offsetof(struct rseq_cs, abort_ip));
	if (errno || state_pc(&tracee->state) - start >= length)
		return false;
	state_move(&tracee->state, way_out, 0);
	return true;
}

static void read_interrupted_state(struct tracee *tracee)
{
	if (read_state(tracee) && (state_hide_interruption(&tracee->state) || abort_sequence(tracee)))
		write_state(tracee);
}

bool tracee_watch_exec(pid_t tid)
{
	return ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) == 0;
}

bool is_exec_report(int wait_status)
{
	return wait_status >> 16 == PTRACE_EVENT_EXEC;
}

pid_t tracee_former_tid(pid_t pid)
{
	unsigned long tid = (unsigned long)pid;
	ptrace(PTRACE_GETEVENTMSG, pid, 0, &tid);
	return (pid_t)tid;
}

bool tracee_after_exec(struct tracee *tracee, pid_t pid)
{
	// The report comes from inside execve, which has yet to set its result.
	*tracee = (struct tracee){ .tid = pid };
	return ptrace(PTRACE_SYSCALL, pid, 0, 0) == 0 &&
	       await_stop(pid, monotonic_ns() + TRACEE_PATIENCE_NS) == SYSCALL_STOP && read_state(tracee);
}

void tracee_interrupt(pid_t tid)
{
	ptrace(PTRACE_INTERRUPT, tid, 0, 0);
}

void tracee_pass_on(pid_t tid, int wait_status, bool is_wanted)
{
	int stop = wait_status >> 8;
	long signal = is_event(stop) || stop == SYSCALL_STOP ? 0 : stop;
	bool is_group_stop = is_event(stop) && (stop & 0xff) != SIGTRAP;
	if (is_event(stop) && !is_group_stop)
		read_interrupted_state(&(struct tracee){ .tid = tid });
	ptrace(!is_wanted ? PTRACE_DETACH : is_group_stop ? PTRACE_LISTEN : PTRACE_CONT, tid, 0, signal);
}

// Where the thread will take its signal mask from, once it has been given work.
static uint64_t tracee_mask_address(const struct tracee *tracee)
{
	return state_resume_frame_address(&tracee->state) + offsetof(struct resume_frame, signal_mask);
}

static bool start_at(const struct tracee *tracee, uint64_t pc)
{
	struct machine_state state = tracee->state;
	state_divert(&state, pc, state_resume_frame_address(&tracee->state));
	return ptrace(PTRACE_SETREGS, tracee->tid, 0, &state.raw) == 0;
}

static bool is_fault(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
	       signal == SIGTRAP || signal == SIGSYS;
}

// Whether it was stopped between a fault or a trap and its signal.
static bool has_fault_pending(const struct tracee *tracee)
{
	siginfo_t pending[8];
	uint64_t mask;
	long count = ptrace(PTRACE_PEEKSIGINFO, tracee->tid,
			    &(struct __ptrace_peeksiginfo_args){ .nr = COUNT(pending) }, pending);
	for (long i = 0; i < count; i++)
		if (is_fault(pending[i].si_signo) && pending[i].si_code > 0 &&
		    ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(mask), &mask) == 0 &&
		    !(mask >> (pending[i].si_signo - 1) & 1))
			return true;
	return false;
}

bool tracee_borrow(struct tracee *tracee, int memory, uint64_t resume_code, struct error *err)
{
	if (tracee->is_borrowed)
		return true;
	uint64_t mask, blocked = 0;
	if (ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(mask), &mask) < 0)
		return fail_os(err, "cannot read the signal mask of thread %d", tracee->tid);
	state_restart_masked_wait(&tracee->state);
	struct resume_frame frame = state_resume_frame(&tracee->state, mask);
	if (!memory_write(memory, state_resume_frame_address(&tracee->state), &frame, sizeof(frame)) ||
	    !start_at(tracee, resume_code))
		return fail_os(err, "cannot use the stack of thread %d", tracee->tid);
	// A fault while its signal is blocked would reset the program's handler.
	for (int signal = 1; signal <= 64; signal++)
		blocked |= (uint64_t)!is_fault(signal) << (signal - 1);
	blocked |= mask;
	ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(blocked), &blocked);
	tracee->is_borrowed = true;
	tracee->memory = memory;
	return true;
}

// For a signal that has stopped a borrowed thread. Fails if it is a real fault.
static bool pass_over(struct tracee *tracee, int signal, struct error *err)
{
	siginfo_t info = { 0 };
	if (!is_fault(signal) || ptrace(PTRACE_GETSIGINFO, tracee->tid, 0, &info) < 0)
		return true;
	if (info.si_code > 0)
		return fail(err, "thread %d got SIG%s in what it was given", tracee->tid,
			    sigabbrev_np(signal));
	tracee->put_off_signals |= UINT64_C(1) << signal;
	return true;
}

// For a thread that has been let run with PTRACE_SYSCALL.
bool tracee_await_syscall(struct tracee *tracee, int64_t deadline, struct machine_state *state_ret,
			  struct error *err)
{
	for (;;) {
		int stop = await_stop(tracee->tid, deadline);
		// Also a thread that never runs out of system calls.
		if (stop == STOP_LATE || (stop > 0 && monotonic_ns() > deadline + TRACEE_PATIENCE_NS)) {
			tracee_interrupt(tracee->tid);
			await_stop(tracee->tid, monotonic_ns() + TRACEE_PATIENCE_NS);
			return fail(err, "thread %d did not finish what it was given", tracee->tid);
		}
		tracee->is_gone =
			stop == STOP_GONE || ptrace(PTRACE_GETREGS, tracee->tid, 0, &state_ret->raw) < 0;
		if (tracee->is_gone)
			return fail(err, "thread %d has ended", tracee->tid);
		if (stop == SYSCALL_STOP)
			return true;
		if (!is_event(stop) && !pass_over(tracee, stop, err))
			return false;
		ptrace(PTRACE_SYSCALL, tracee->tid, 0, stop == SIGSTOP ? (long)SIGSTOP : 0L);
	}
}

static bool next_syscall_stop(struct tracee *tracee, int64_t deadline, struct machine_state *state_ret,
			      struct error *err)
{
	ptrace(PTRACE_SYSCALL, tracee->tid, 0, 0);
	return tracee_await_syscall(tracee, deadline, state_ret, err);
}

// The resume code's own system call is turned into the wanted one, and afterwards the resume code starts
// again.
static bool run_then_call(struct tracee *tracee, uint64_t pc, uint64_t resume_code, int64_t number,
			  const uint64_t arguments[6], int64_t *result_ret, struct error *err)
{
	int64_t deadline = monotonic_ns() + TRACEE_PATIENCE_NS;
	struct machine_state state = { 0 };
	if (!start_at(tracee, pc))
		return fail_os(err, "cannot set the registers of thread %d", tracee->tid);
	while (state_pc(&state) != resume_code + RESUME_AFTER_SYSCALL)
		if (!next_syscall_stop(tracee, deadline, &state, err))
			return false;
	state_set_thread_base(&tracee->state, state_thread_base(&state));
	state_move(&state, resume_code, 0);
	state_replace_syscall(&state, number, arguments);
	ptrace(PTRACE_SETREGS, tracee->tid, 0, &state.raw);
	if (!next_syscall_stop(tracee, deadline, &state, err))
		return false;
	*result_ret = state_result(&state);
	return true;
}

bool tracee_syscall(struct tracee *tracee, uint64_t resume_code, int64_t number, const uint64_t arguments[6],
		    int64_t *result_ret, struct error *err)
{
	return run_then_call(tracee, resume_code, resume_code, number, arguments, result_ret, err);
}

bool tracee_run(struct tracee *tracee, uint64_t pc, uint64_t resume_code, struct error *err)
{
	const uint64_t change_nothing[6] = { SIG_SETMASK, 0, 0, sizeof(uint64_t) };
	int64_t result;
	return run_then_call(tracee, pc, resume_code, SYS_rt_sigprocmask, change_nothing, &result, err);
}

bool tracee_run_until(struct tracee *tracee, uint64_t pc, uint64_t flag, struct error *err)
{
	enum { NAP_NS = 20000 };
	int64_t deadline = monotonic_ns() + TRACEE_PATIENCE_NS;
	struct machine_state state;
	uint32_t is_set = 0;
	if (!start_at(tracee, pc) || ptrace(PTRACE_CONT, tracee->tid, 0, 0) < 0)
		return fail_os(err, "cannot set the registers of thread %d", tracee->tid);
	while (memory_read(tracee->memory, flag, &is_set, sizeof(is_set)) && !is_set &&
	       monotonic_ns() < deadline && await_stop(tracee->tid, 0) == STOP_LATE)
		sleep_ns(NAP_NS);
	// If a signal has stopped it early, it goes on in steps.
	tracee_interrupt(tracee->tid);
	int stop = await_stop(tracee->tid, monotonic_ns() + TRACEE_PATIENCE_NS);
	if (stop < 0)
		return fail(err, "thread %d did not finish what it was given", tracee->tid);
	if (!is_event(stop) && !pass_over(tracee, stop, err))
		return false;
	if (stop == SIGSTOP)
		tracee->put_off_signals |= UINT64_C(1) << SIGSTOP;
	while (memory_read(tracee->memory, flag, &is_set, sizeof(is_set)) && !is_set)
		if (!next_syscall_stop(tracee, deadline, &state, err))
			return false;
	return true;
}

bool tracee_send(struct tracee *tracee, uint64_t pc, uint64_t first, uint64_t second, struct error *err)
{
	struct tracee sent = *tracee;
	state_set_arguments(&sent.state, first, second);
	if (!start_at(&sent, pc))
		return fail_os(err, "cannot set the registers of thread %d", tracee->tid);
	tracee->stops_left = 2; // on the way in and on the way out
	return true;
}

void tracee_send_off(struct tracee *tracee, uint64_t pc)
{
	if (start_at(tracee, pc))
		tracee->is_borrowed = tracee->is_changed = false;
}

void tracee_settle(struct tracee *tracee)
{
	uint64_t mask;
	if (tracee->is_borrowed &&
	    memory_read(tracee->memory, tracee_mask_address(tracee), &mask, sizeof(mask)))
		ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(mask), &mask);
	if (tracee->is_borrowed || tracee->is_changed)
		write_state(tracee);
	tracee->is_borrowed = false;
}

void tracee_release(struct tracee *tracee)
{
	tracee_settle(tracee);
	for (uint64_t signals = tracee->put_off_signals; signals; signals &= signals - 1)
		syscall(SYS_tkill, tracee->tid, __builtin_ctzll(signals));
	ptrace(PTRACE_DETACH, tracee->tid, 0, 0);
}

static bool save_set(const struct tracee *tracee, struct vector_state *vectors, long set)
{
	struct iovec room = { vectors->bytes, sizeof(vectors->bytes) };
	bool saved = ptrace(PTRACE_GETREGSET, tracee->tid, set, &room) == 0;
	vectors->set = set;
	vectors->size = room.iov_len;
	return saved;
}

// A CPU without xsave has only the legacy area, with which the longer form begins.
bool tracee_save_vectors(const struct tracee *tracee, struct vector_state *vectors)
{
	return save_set(tracee, vectors, NT_X86_XSTATE) ||
	       (errno == ENODEV && save_set(tracee, vectors, NT_PRFPREG));
}

void tracee_restore_vectors(const struct tracee *tracee, struct vector_state *vectors)
{
	ptrace(PTRACE_SETREGSET, tracee->tid, vectors->set, &(struct iovec){ vectors->bytes, vectors->size });
}

bool tracee_await_interruption(struct tracee *tracee, int64_t deadline, struct error *err)
{
	int stop;
	while ((stop = await_stop(tracee->tid, deadline)) > 0) {
		if (is_event(stop) && ((stop & 0xff) != SIGTRAP || !has_fault_pending(tracee)))
			break;
		// A pending fault stops it again by itself.
		if (!is_event(stop))
			tracee_interrupt(tracee->tid);
		ptrace(PTRACE_CONT, tracee->tid, 0, is_event(stop) ? 0L : (long)stop);
	}
	tracee->is_gone = stop < 0;
	if (stop == STOP_LATE)
		return fail(err, "thread %d does not stop; it may be waiting for a disk or for a vfork child",
			    tracee->tid);
	tracee->is_suspended = (stop & 0xff) != SIGTRAP;
	if (stop > 0)
		read_interrupted_state(tracee);
	return true;
}
