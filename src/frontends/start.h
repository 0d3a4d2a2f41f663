// Starts a program with a host in it, or natively if there is no order. When one of these fails, the error
// has a number only if it was the exec that failed.
#pragma once

#include "client/inject/inject.h"
#include "process/launch.h"

// Comes back only on a failure.
bool start_in_place(const char *path, char *const arguments[], const struct host_order *order,
		    struct error *err);

// Makes a child that waits before its exec, so that its pid is known first. If the caller dies before
// child_release(), the program never starts.
bool child_hold(struct launch *child_ret, const char *path, char *const arguments[], struct error *err);
// Comes back after the exec. After a failure, the child is still to be reaped.
bool child_release(struct launch *child, const struct host_order *order, struct error *err);

// For a process that need not be a child. 0 ms is no limit.
bool await_end(pid_t pid, uint64_t timeout_ms);
