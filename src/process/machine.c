#include "process/machine.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/x86_64/registers.h"

// The newest call that Stylet relies on is tried, since distributions add such calls to older versions. A
// kernel that knows it complains of the descriptor.
bool machine_check_kernel(struct error *err)
{
	if (waitid(P_PIDFD, INT_MAX, &(siginfo_t){ 0 }, WEXITED | WNOHANG) == 0 || errno != EINVAL)
		return true;
	struct utsname system = { 0 };
	uname(&system);
	return fail(err, "Linux %s cannot wait for a pidfd; use Linux 5.4 or later", system.release);
}

bool machine_check_cpu(struct error *err)
{
	return cpu_has_lahf() ||
	       fail(err, "this CPU lacks the lahf instruction, with which probes save the flags; in a "
			 "virtual machine, choose a CPU model that has lahf_lm");
}

bool machine_check_proc(struct error *err)
{
	char number[16] = "";
	if (readlink("/proc/self", number, sizeof(number) - 1) < 0)
		return fail(err, "/proc is not there for this process; mount it with `mount -t proc proc /proc`");
	return strtol(number, NULL, 10) == getpid() ||
	       fail(err, "/proc belongs to another pid namespace; mount this one's, as `unshare --mount-proc` does");
}

bool machine_check(struct error *err)
{
	return machine_check_kernel(err) && machine_check_cpu(err) && machine_check_proc(err);
}

bool machine_check_clients(struct error *err)
{
	return cpu_can_write_gs() ||
	       fail(err, "C clients need the FSGSBASE instructions: use Linux 5.9 or later, booted without "
			 "nofsgsbase, on a CPU that has them; scripts and recordings work without");
}
