#include "agent/core/mailbox.h"

#include <linux/futex.h>

#include "agent/core/system.h"

// The program does not wait long for a controller that is stopped. One that has begun to serve is waited for,
// since it may be changing code.
enum { WAIT_NS = 20000000, MOST_WAITS_TO_BE_HEARD = 500 };
// A thread that waits for a free mailbox is woken, unless the holder was killed.
enum { VACANCY_WAIT_NS = 500000000, MOST_WAITS_IN_VAIN = 20 };

struct letter letters[MAILBOX_COUNT];

bool controller_is_alive(void)
{
	return !(__atomic_load_n(&agent.shared->controller, __ATOMIC_ACQUIRE) & FUTEX_OWNER_DIED);
}

static bool controller_listens(void)
{
	return controller_is_alive() && !__atomic_load_n(&agent.shared->finished, __ATOMIC_ACQUIRE);
}

void count_missed_process(void)
{
	if (agent.shared->state == RUN_ACTIVE)
		count_loss(LOSS_PROCESS);
}

void ring(uint32_t *bell)
{
	__atomic_fetch_add(bell, 1, __ATOMIC_SEQ_CST);
	futex_wake(bell);
}

static bool replace(uint32_t *word, uint32_t from, uint32_t to)
{
	return __atomic_compare_exchange_n(word, &from, to, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
}

// A controller that is taking the probes out waits for this thread, or for its vfork parent.
static bool is_moot(uint32_t kind)
{
	return agent.shared->state != RUN_ACTIVE && kind != REQUEST_FORKED && kind != REQUEST_GIVE_WAY;
}

// Hundreds of processes may wait here. If they polled, or all woke at once, they would starve the controller.
static int claim_mailbox(struct mailbox *boxes, uint32_t kind)
{
	uint32_t *bell = &agent.shared->vacancy_bell;
	for (unsigned in_vain = 0;
	     in_vain < MOST_WAITS_IN_VAIN && agent.process_number && controller_listens();) {
		uint32_t rung = __atomic_load_n(bell, __ATOMIC_SEQ_CST);
		for (int i = 0; i < MAILBOX_COUNT; i++)
			if (replace(&boxes[i].owner, 0, agent.process_number))
				return i;
		if (is_moot(kind))
			break;
		futex_wait(bell, rung, VACANCY_WAIT_NS);
		in_vain = __atomic_load_n(bell, __ATOMIC_RELAXED) == rung ? in_vain + 1 : 0;
	}
	return -1;
}

static void vacate(struct mailbox *box)
{
	__atomic_store_n(&box->state, MAILBOX_IDLE, __ATOMIC_RELEASE);
	__atomic_store_n(&box->owner, 0, __ATOMIC_SEQ_CST);
	__atomic_fetch_add(&agent.shared->vacancy_bell, 1, __ATOMIC_SEQ_CST);
	SYS(futex, (uint64_t)&agent.shared->vacancy_bell, FUTEX_WAKE, controller_listens() ? 1 : INT32_MAX);
}

static bool await_answer(struct mailbox *box, struct letter *letter)
{
	for (unsigned waits = 0;; waits++) {
		uint32_t state = __atomic_load_n(&box->state, __ATOMIC_ACQUIRE);
		if (state == MAILBOX_ANSWERED)
			return true;
		if (state == MAILBOX_COMMANDED) {
			if (letter->has_command)
				agent.run_command(&letter->command, letter->data);
			__atomic_store_n(&letter->has_command, 0, __ATOMIC_RELEASE);
			replace(&box->state, MAILBOX_COMMANDED, MAILBOX_SERVING);
			futex_wake(&box->state);
			continue;
		}
		if (!controller_listens() || state == MAILBOX_IDLE)
			return false;
		if ((is_moot(letter->request.kind) || waits > MOST_WAITS_TO_BE_HEARD) &&
		    replace(&box->state, MAILBOX_ASKING, MAILBOX_IDLE))
			return false;
		futex_wait(&box->state, state, WAIT_NS);
	}
}

static void write_letter(struct letter *letter, const struct thread *thread,
			 const struct agent_request *request, const char *text)
{
	letter->is_unread = 1;
	letter->is_answered = letter->has_command = 0;
	letter->request = *request;
	letter->request.pid = (int32_t)thread->view.context.pid;
	letter->request.tid = (int32_t)thread->view.context.tid;
	size_t length = 0;
	for (; text && text[length] && length < MAILBOX_DATA_BYTES - 1; length++)
		letter->data[length] = text[length];
	letter->data[length] = 0;
}

int64_t mailbox_ask(struct thread *thread, const struct agent_request *request, const char *text)
{
	if (agent.host)
		return 0;
	struct mailbox *boxes = shared_part(agent.script->layout.mailboxes);
	int index = claim_mailbox(boxes, request->kind);
	if (index < 0)
		return -1;
	struct mailbox *box = &boxes[index];
	bool is_newborn = request->kind == REQUEST_FORKED;
	struct letter *letter = agent.is_out_of_reach && !is_newborn ? &box->letter : &letters[index];
	write_letter(letter, thread, request, text);
	box->newborn = is_newborn ? letter->request.pid : 0;
	__atomic_store_n(&box->state, MAILBOX_ASKING, __ATOMIC_RELEASE);
	ring(&agent.shared->request_bell);

	bool was_heard = await_answer(box, letter);
	if (is_newborn)
		agent.is_out_of_reach =
			was_heard && !letter->is_answered && !agent.script->controller_is_root;
	int64_t answer = is_newborn && agent.is_out_of_reach ? box->letter.answer
			 : letter->is_answered               ? letter->answer
							     : -1;
	letter->is_unread = 0;
	vacate(box);
	return answer;
}
