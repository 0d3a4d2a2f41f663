// A command that stands in for the program that it started, until that ends.
#pragma once

#include <sys/resource.h>

#include "frontends/start.h"

struct ending {
	int status; // as a shell gives it
	bool ran_out_of_time;
	struct rusage usage;
};

// Releases the child, passes signals on to it, and kills it after `limit_ns` unless that is 0: with its
// process group, if it leads one. Of the caller's descriptors, only standard error stays open.
bool supervise(struct launch *child, const struct host_order *order, int64_t limit_ns,
	       struct ending *ending_ret, struct error *err);

// After supervise(), in a subreaper: waits for the orphans that have a host, or for a signal that asks to
// end.
void await_followed(void);

// The program that this process supervises; or, if there is none, the same pid.
pid_t supervised_by(pid_t pid);
