#include "control/inject/link.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/futex.h"

#define PATIENCE_NS (2 * NS_PER_SECOND)

int64_t find_agent(int memory, const mapping_list *mappings, struct error *err)
{
	const struct mapping *mapping = mapping_named(mappings, "/memfd:" CODE_FILE_NAME);
	struct agent_header header;
	if (!mapping || !mapping->is_executable)
		return 0;
	if (memory_read(memory, mapping->start, &header, sizeof(header)) &&
	    memcmp(&header, &agent_image, sizeof(header)) == 0)
		return (int64_t)mapping->start;
	fail(err, "it has been probed by another version of Stylet; use that one, or restart the process");
	return -1;
}

bool link_status(const struct link *link, struct agent_status *status_ret)
{
	return memory_read(link->memory, link->agent + agent_image.status, status_ret,
			   offsetof(struct agent_status, arenas));
}

static uint64_t letter_address(const struct link *link, size_t offset)
{
	return link->agent + agent_image.letters + link->box_index * sizeof(struct letter) + offset;
}

static bool letter_read(const struct link *link, size_t offset, void *to, size_t size)
{
	if (link->memory >= 0)
		return memory_read(link->memory, letter_address(link, offset), to, size);
	memcpy(to, (const char *)&link->box->letter + offset, size);
	return true;
}

static bool letter_write(const struct link *link, size_t offset, const void *from, size_t size)
{
	if (link->memory >= 0)
		return memory_write(link->memory, letter_address(link, offset), from, size);
	memcpy((char *)&link->box->letter + offset, from, size);
	return true;
}

static bool set_flag(const struct link *link, size_t offset, uint32_t value)
{
	return letter_write(link, offset, &value, sizeof(value));
}

bool link_open_letter(struct link *link, struct letter *letter_ret)
{
	if (!letter_read(link, 0, letter_ret, sizeof(*letter_ret)) || !letter_ret->is_unread)
		return false;
	letter_ret->data[sizeof(letter_ret->data) - 1] = 0;
	return set_flag(link, offsetof(struct letter, is_unread), 0);
}

void link_answer(struct link *link, int64_t answer)
{
	letter_write(link, offsetof(struct letter, answer), &answer, sizeof(answer));
	set_flag(link, offsetof(struct letter, is_answered), 1);
	futex_set(&link->box->state, MAILBOX_ANSWERED);
}

static bool command_by_mailbox(struct link *link, const struct agent_command *command, int64_t *result_ret,
			       struct error *err)
{
	struct letter reply;
	if (!letter_write(link, offsetof(struct letter, command), command, sizeof(*command)) ||
	    !set_flag(link, offsetof(struct letter, has_command), 1))
		return fail(err, "process %d has ended", link->pid);
	futex_set(&link->box->state, MAILBOX_COMMANDED);
	for (int64_t deadline = monotonic_ns() + PATIENCE_NS; monotonic_ns() < deadline;) {
		futex_wait(&link->box->state, MAILBOX_COMMANDED, 20 * NS_PER_MS);
		if (!letter_read(link, 0, &reply, offsetof(struct letter, data)))
			return fail(err, "process %d has ended", link->pid);
		*result_ret = reply.command.result;
		if (!reply.has_command)
			return true;
	}
	set_flag(link, offsetof(struct letter, has_command), 0);
	return fail(err, "process %d does not answer", link->pid);
}

static bool command_by_thread(struct link *link, const struct agent_command *command, int64_t *result_ret,
			      struct error *err)
{
	uint64_t slot = link->agent + agent_image.command, resume = link->agent + agent_image.resume;
	uint64_t entry = link->agent + agent_image.command_entry;
	if (!memory_write(link->memory, slot, command, sizeof(*command)))
		return fail_os(err, "cannot write to process %d", link->pid);
	return tracee_borrow(link->tracee, link->memory, resume, err) &&
	       (command->will_be_stopped
			? tracee_run_until(link->tracee, entry,
					   slot + offsetof(struct agent_command, is_done), err)
			: tracee_run(link->tracee, entry, resume, err)) &&
	       (memory_read(link->memory, slot + offsetof(struct agent_command, result), result_ret,
			    sizeof(*result_ret)) ||
		fail_os(err, "cannot read from process %d", link->pid));
}

int64_t link_command(struct link *link, const struct agent_command *command, const char *what,
		     struct error *err)
{
	int64_t result = -1;
	if (!(link->box ? command_by_mailbox : command_by_thread)(link, command, &result, err))
		return -1;
	if (result >= 0)
		return result;
	errno = result > -200 ? (int)-result : EPERM;
	fail_os(err, "process %d cannot %s", link->pid, what);
	return -1;
}

void link_take_frame(const struct link *link, const struct signal_frame *frame)
{
	uint64_t restorer = link->agent + agent_image.restorer;
	signal_frame_take(link->memory, frame, restorer);
}

bool link_send_thread(const struct link *link, struct tracee *thread, int64_t block, pid_t tid,
		      struct error *err)
{
	return tracee_borrow(thread, link->memory, link->agent + agent_image.resume, err) &&
	       tracee_send(thread, link->agent + agent_image.switch_entry, (uint64_t)block, (uint64_t)tid,
			   err);
}

bool link_await_threads(const struct link *link, struct stopped_process *stopped, struct error *err)
{
	return process_await_sent(stopped, link->agent + agent_image.switched, err);
}

static bool ask_to_copy(struct link *link, enum command_kind kind, uint64_t address, size_t size)
{
	struct error ignored;
	return link_command(link, &(struct agent_command){ .kind = kind, .arguments = { address, size } },
			    "copy", &ignored) >= 0;
}

static bool read_code(void *user, uint64_t address, void *to, size_t size)
{
	struct link *link = user;
	if (link->memory >= 0)
		return memory_read(link->memory, address, to, size);
	for (size_t done = 0, piece; done < size; done += piece) {
		piece = MIN(size - done, MAILBOX_DATA_BYTES);
		if (!ask_to_copy(link, COMMAND_READ, address + done, piece))
			return false;
		letter_read(link, offsetof(struct letter, data), (char *)to + done, piece);
	}
	return true;
}

static bool write_code(void *user, uint64_t address, const void *from, size_t size)
{
	struct link *link = user;
	if (link->memory >= 0 && memory_write(link->memory, address, from, size))
		return true;
	// Under proc_mem.force_override=ptrace, code can be written only while the process is traced.
	if (!link->box)
		return false;
	for (size_t done = 0, piece; done < size; done += piece) {
		piece = MIN(size - done, MAILBOX_DATA_BYTES);
		letter_write(link, offsetof(struct letter, data), (const char *)from + done, piece);
		if (!ask_to_copy(link, COMMAND_WRITE, address + done, piece))
			return false;
	}
	return true;
}

struct code_access link_code(struct link *link)
{
	return (struct code_access){ read_code, write_code, link };
}
