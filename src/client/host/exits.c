#include "client/host/exits.h"

#include <pthread.h>

#include "client/boot/raw.h"
#include "client/host/upcalls.h"
#include "protocol/hosted.h"

void host_exit_process(int status)
{
	host.upcalls->process_ending();
	for (;;)
		RAW(exit_group, status);
}

void host_exit_thread(int status)
{
	struct host_thread *thread = thread_self();
	thread->recovery = NULL;
	thread->hits += thread->hits & 1;
	if (!thread->is_ours)
		host.agent->exit_thread(status);
	pthread_exit(NULL);
}
