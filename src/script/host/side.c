// What the runtime asks of the side that it runs on, as the controller answers it.
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/scoped.h"
#include "runtime/lock.h"
#include "script/host/state.h"

enum { SPINNING_ROUNDS = 200, SLEEP_NS = 50 * 1000 };

// The controller's handlers run in no probed process, so no address means anything.
bool host_read(UNUSED struct script_context *context, UNUSED void *to, UNUSED uint64_t from,
	       UNUSED size_t size)
{
	return false;
}

int64_t host_read_string(UNUSED struct script_context *context, UNUSED char *to, UNUSED uint64_t from,
			 UNUSED size_t size)
{
	return -1;
}

int64_t host_fact(struct script_context *context, enum host_fact fact)
{
	switch (fact) {
	case HOST_PPID:
		return getppid();
	case HOST_UID:
		return getuid();
	case HOST_EUID:
		return geteuid();
	case HOST_GID:
		return getgid();
	case HOST_EGID:
		return getegid();
	case HOST_CPU:
		return sched_getcpu();
	case HOST_INPUT:
		return host_of(context)->input;
	case HOST_ARGUMENTS_START:
	case HOST_ARGUMENTS_END:
		break;
	}
	return -1;
}

int64_t runtime_signal(struct script_context *context, UNUSED int64_t number)
{
	return runtime_raise(context, "there is no probed thread to signal");
}

int64_t runtime_watch(struct script_context *context, UNUSED int64_t call, UNUSED uint64_t a,
		      UNUSED uint64_t b, UNUSED uint64_t c)
{
	return runtime_raise(context, "there is no probed process to watch");
}

void host_execname(UNUSED struct script_context *context, char name[16])
{
	prctl(PR_GET_NAME, name);
}

int64_t runtime_unwind(UNUSED struct script_context *context, UNUSED uint64_t sp, UNUSED uint64_t bp,
		       UNUSED uint64_t bx, UNUSED int64_t wanted, UNUSED int64_t level)
{
	return 0;
}

int64_t runtime_is_called(UNUSED struct script_context *context, UNUSED uint64_t sp, UNUSED uint64_t bp,
			  UNUSED uint64_t bx, UNUSED int64_t test, UNUSED uint64_t site)
{
	return 0;
}

int64_t runtime_frame_at(struct script_context *context, uint64_t address, int64_t is_return)
{
	return (int64_t)frame_names_locate(host_of(context)->frame_names, address, is_return);
}

// A whole stack stays a token, so that it is not cut.
int64_t runtime_name(struct script_context *context, char *to, int64_t capacity, const char *style,
		     uint64_t number)
{
	runtime_name_token(context, to, capacity, style, number);
	if (*style == STYLE_STACK || *style == STYLE_STACK_LINES)
		return (int64_t)to;
	size_t length;
	scoped_memory char *name = frame_names_expand(host_of(context)->frame_names, to, strlen(to), &length);
	return runtime_string_copy(context, to, capacity, name);
}

// The same clock as probed threads read, so that times from both sides can be subtracted.
int64_t host_clock(struct script_context *context)
{
	if (!host_of(context)->clock_is_counter)
		return clock_ns(CLOCK_REALTIME);
	struct shared_clock *clock = &context->shared->clock;
	struct clock_rate rate = clock->rates[READ_ONCE(clock->current) != 0];
	return (int64_t)((uint64_t)((unsigned __int128)__builtin_ia32_rdtsc() * rate.scale >> 32) +
			 (uint64_t)rate.offset);
}

bool observe_in_controller(struct evaluator *evaluator, const struct ir_instruction *instruction,
			   UNUSED int64_t a, int64_t *result)
{
	*result = instruction->op == IR_CYCLES ? (int64_t)__builtin_ia32_rdtsc()
					       : host_clock(evaluator->context);
	return true;
}

// Whoever is waited for may itself be waiting for room in the queue. The deadline is by a clock that no
// probed process can set.
bool host_pause(struct script_context *context, unsigned round)
{
	struct script_host *host = host_of(context);
	if (round < SPINNING_ROUNDS) {
		__builtin_ia32_pause();
		return true;
	}
	print_queued(host);
	sleep_ns(SLEEP_NS);
	return monotonic_ns() < host->deadline;
}

void host_ring_output(struct script_context *context)
{
	__atomic_fetch_add(&context->shared->output_bell, 1, __ATOMIC_SEQ_CST);
	futex_wake(&context->shared->output_bell);
}

void host_stop(struct script_context *context)
{
	host_ring_output(context);
}
