#include "trace/service/budget.h"

#include "trace/client/protocol.h"
#include "trace/service/thread.h"

// Beyond its sessions, a process may be asking for the status, or have connections that are just ending.
enum { CONNECTIONS_PER_PROCESS = 2 * SESSIONS_PER_PROCESS, MOST_CONNECTIONS = 1024 };

static struct share *share_of(struct budget *budget, pid_t pid)
{
	vector_each(share, &budget->shares)
		if (share->pid == pid)
			return share;
	return vector_push(&budget->shares, (struct share){ .pid = pid });
}

bool budget_take_connection(struct budget *budget, pid_t pid)
{
	LOCKED(&budget->lock);
	if (budget->connections == MOST_CONNECTIONS)
		return false;
	struct share *share = share_of(budget, pid);
	if (share->connections == CONNECTIONS_PER_PROCESS)
		return false;
	share->connections++;
	budget->connections++;
	return true;
}

void budget_give_connection(struct budget *budget, pid_t pid)
{
	LOCKED(&budget->lock);
	struct share *share = share_of(budget, pid);
	budget->connections--;
	if (--share->connections == 0)
		*share = budget->shares.items[--budget->shares.count];
}

bool budget_take(struct budget *budget, pid_t pid, uint64_t bytes)
{
	LOCKED(&budget->lock);
	struct share *share = share_of(budget, pid);
	uint64_t left_by_others = budget->cap - (budget->used - share->bytes);
	if (share->bytes + bytes > (share->bytes ? left_by_others / 2 : left_by_others))
		return false;
	share->bytes += bytes;
	budget->used += bytes;
	return true;
}

void budget_give(struct budget *budget, pid_t pid, uint64_t bytes)
{
	LOCKED(&budget->lock);
	share_of(budget, pid)->bytes -= bytes;
	budget->used -= bytes;
}

uint64_t budget_used(struct budget *budget)
{
	LOCKED(&budget->lock);
	return budget->used;
}
