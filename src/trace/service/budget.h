// Shares the service's memory and connections out among processes. For any thread.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/vector.h"

struct share {
	pid_t pid;
	unsigned connections;
	uint64_t bytes;
};

struct budget {
	pthread_mutex_t lock;
	uint64_t cap, used;
	unsigned connections;
	VECTOR(struct share) shares;
};

bool budget_take_connection(struct budget *budget, pid_t pid);
void budget_give_connection(struct budget *budget, pid_t pid);
// For a process that has a connection. After its first request, it may hold at most half of what the others
// leave, so that one which asks without end does not starve them.
bool budget_take(struct budget *budget, pid_t pid, uint64_t bytes);
void budget_give(struct budget *budget, pid_t pid, uint64_t bytes);
uint64_t budget_used(struct budget *budget);
