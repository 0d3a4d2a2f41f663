#include "agent/core/mailbox.h"

#include <linux/futex.h>

#include "agent/core/system.h"

// The program does not wait long for a controller that is stopped. One that has begun to serve is waited for,
// since it may be changing code.
enum { WAIT_NS = 20000000, MOST_WAITS_TO_BE_HEARD = 500 };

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

static int claim_mailbox(struct mailbox *boxes)
{
	for (unsigned round = 0; round < 100000 && agent.process_number && controller_listens(); round++) {
		for (int i = 0; i < MAILBOX_COUNT; i++)
			if (replace(&boxes[i].owner, 0, agent.process_number))
				return i;
		back_off(round);
	}
	return -1;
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
		// A controller that is taking the probes out waits for this thread, or for its vfork parent.
		bool is_moot = agent.shared->state != RUN_ACTIVE && !box->newborn &&
			       letter->request.kind != REQUEST_GIVE_WAY;
		if ((is_moot || waits > MOST_WAITS_TO_BE_HEARD) &&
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
	int index = claim_mailbox(boxes);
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
	__atomic_store_n(&box->state, MAILBOX_IDLE, __ATOMIC_RELEASE);
	__atomic_store_n(&box->owner, 0, __ATOMIC_RELEASE);
	return answer;
}
