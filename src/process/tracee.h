// Threads held by ptrace. SIGCHLD must be blocked while these run. No wait is unbounded, and none reaps a
// process that has ended: that is left to the caller's own waitpid().
#pragma once

#include "arch/x86_64/registers.h"
#include "base/clock.h"
#include "process/procfs.h"

#define TRACEE_PATIENCE_NS (2 * NS_PER_SECOND)

// At every moment, the thread would go on correctly if the controller died.
struct tracee {
	pid_t tid;
	struct machine_state state; // what it will resume with
	bool is_changed;            // `state` has yet to be written
	bool is_gone;
	bool is_suspended; // by SIGSTOP or the like, as it will be again when released
	// From the first piece of work given to the thread until it is settled.
	bool is_borrowed;
	int memory;
	int stops_left;           // at the system call that ends the work that it was sent to
	uint64_t put_off_signals; // a bit for each number
};

// Traces a thread without stopping it, so that it stops when it has made an exec.
bool tracee_watch_exec(pid_t tid);
// For a thread that has reported an exec: stops it before the new program's first instruction.
bool tracee_after_exec(struct tracee *tracee, pid_t pid);
// Has a traced thread stop soon.
void tracee_interrupt(pid_t tid);
// A signal that comes first, or that of a fault which it has just made, is let through, and the thread stops
// at its handler.
bool tracee_await_interruption(struct tracee *tracee, int64_t deadline, struct error *err);
// For a stop that nobody waits for. A thread that is still wanted goes on traced; any other is let go.
void tracee_pass_on(pid_t tid, int wait_status, bool is_wanted);
bool is_exec_report(int wait_status);
// At an exec report: the id that the thread had before.
pid_t tracee_former_tid(pid_t pid);

// Prepares the thread for work. `memory` is its process's.
bool tracee_borrow(struct tracee *tracee, int memory, uint64_t resume_code, struct error *err);
// The result is the kernel's, a negative errno included.
bool tracee_syscall(struct tracee *tracee, uint64_t resume_code, int64_t number, const uint64_t arguments[6],
		    int64_t *result_ret, struct error *err);
// Runs from `pc` until the resume code is reached.
bool tracee_run(struct tracee *tracee, uint64_t pc, uint64_t resume_code, struct error *err);
// Quicker, for code that makes many system calls: runs from `pc` until the 32-bit flag is set. The code must
// then wait.
bool tracee_run_until(struct tracee *tracee, uint64_t pc, uint64_t flag, struct error *err);
// Sets a borrowed thread to run from `pc`, with two arguments, once it is let run.
bool tracee_send(struct tracee *tracee, uint64_t pc, uint64_t first, uint64_t second, struct error *err);
// For a thread that has been let run to its next system call.
bool tracee_await_syscall(struct tracee *tracee, int64_t deadline, struct machine_state *state_ret,
			  struct error *err);
// Sets a borrowed thread to run from `pc` when it is released, and to come back through the resume code
// alone.
void tracee_send_off(struct tracee *tracee, uint64_t pc);
// Writes back the state and the signal mask, and leaves the thread stopped.
void tracee_settle(struct tracee *tracee);
void tracee_release(struct tracee *tracee);

// Registers that tracee_run() leaves alone only if the code that it runs does.
struct vector_state {
	long set; // as ptrace names it
	size_t size;
	char bytes[16 * 1024]; // with AMX it takes 11,008
};

bool tracee_save_vectors(const struct tracee *tracee, struct vector_state *vectors);
void tracee_restore_vectors(const struct tracee *tracee, struct vector_state *vectors);
