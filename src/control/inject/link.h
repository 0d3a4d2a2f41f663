// The controller's way to the agent in one process: through a stopped thread, or through a mailbox in which a
// thread waits for an answer.
#pragma once

#include "patch/apply.h"
#include "process/mappings.h"
#include "process/signal_frames.h"
#include "process/stopping.h"
#include "protocol/controller.h"

// The names of the two memfds, as a process's memory map shows them.
#define CODE_FILE_NAME "stylet-agent"
#define SHARED_FILE_NAME "stylet-run"

extern const struct agent_header agent_image;

struct link {
	pid_t pid;
	int memory; // -1 where the controller may not open it
	uint64_t agent;
	struct tracee *tracee;
	struct mailbox *box;
	uint32_t box_index;
};

// Where the agent is, 0 if there is none, or -1 if it is of another version.
int64_t find_agent(int memory, const mapping_list *mappings, struct error *err);
// All of the status but the arenas' list.
bool link_status(const struct link *link, struct agent_status *status_ret);

// `what` names the work, as in "cannot WHAT". Returns the result, or -1.
int64_t link_command(struct link *link, const struct agent_command *command, const char *what,
		     struct error *err);
struct code_access link_code(struct link *link);

static inline bool is_in_agent(const struct link *link, uint64_t pc)
{
	return link->agent && pc - link->agent < agent_image.text_bytes;
}

// Has a signal handler that is running return through the agent.
void link_take_frame(const struct link *link, const struct signal_frame *frame);

// Sends a thread to join with a block, or to leave. From here on it will, even if the controller dies.
bool link_send_thread(const struct link *link, struct tracee *thread, int64_t block, pid_t tid,
		      struct error *err);
// Runs the threads that were sent until they are done, and settles them.
bool link_await_threads(const struct link *link, struct stopped_process *stopped, struct error *err);

// Takes the request out of the mailbox, once.
bool link_open_letter(struct link *link, struct letter *letter_ret);
void link_answer(struct link *link, int64_t answer);
