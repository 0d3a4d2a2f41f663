// Which instruction made an access, and what it did. A slot's trap comes afterwards and says neither, and one
// signal stands for all the slots that an instruction sets off.
#include "agent/core/arenas.h"
#include "agent/core/mailbox.h"
#include "agent/watch/internal.h"
#include "protocol/access_form.h"

enum {
	CACHE_BITS = 12,
	WIDEST_ACCESS = 64,
	// A repeated string instruction may trap only when it has gone some way further.
	STRING_OVERSHOOT = PAGE_BYTES,
};

static struct known_form {
	uint64_t key;
	union access_form form;
} known[1 << CACHE_BITS];

static bool knows_any;

void access_forget(void)
{
	if (knows_any)
		memset(known, 0, sizeof(known));
	knows_any = false;
}

// The controller decodes the module's file, once for each instruction.
static union access_form form_at(struct thread *thread, uint64_t address, bool ends_there)
{
	uint64_t key = address << 1 | ends_there, within = address - ends_there;
	struct known_form *entry = &known[(key ^ key >> CACHE_BITS) % (1 << CACHE_BITS)];
	for (uint32_t i = 0; entry->key != key && i < agent_status.arena_count; i++) {
		const struct arena_entry *arena = &agent_status.arenas[i];
		if (!arena->size || within < arena->module_start || within >= arena->module_end)
			continue;
		struct agent_request request = {
			.kind = REQUEST_ACCESS_FORM,
			.arguments = { arena->module, address - arena->bias, ends_there },
		};
		int64_t answer = mailbox_ask(thread, &request, NULL);
		*entry = (struct known_form){ key, { .word = answer < 0 ? 0 : answer } };
		knows_any = true;
	}
	return entry->key == key ? entry->form : (union access_form){ .word = 0 };
}

static struct range range_of(union access_form form, const struct registers *registers, uint64_t end)
{
	uint64_t base = form.base == FORM_PC           ? end
			: form.base < FORM_NO_REGISTER ? registers->value[form.base]
						       : 0;
	uint64_t index = form.index < FORM_NO_REGISTER ? registers->value[form.index] : 0;
	return (struct range){ base + (index << form.scale_shift) + (uint64_t)(int64_t)form.displacement,
			       1ULL << form.width_shift };
}

static bool is_sure(union access_form form, const struct registers *registers, uint64_t end, struct range hit)
{
	return form.has_address && ranges_overlap(range_of(form, registers, end), hit);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static void blame(struct thread *thread, uint64_t instruction)
{
	thread->interruption.cause = instruction;
	thread->view.context.is_approximate = false;
}

static struct access string_access(union access_form form, const struct registers *registers,
				   struct range slot, bool sees_reads)
{
	uint64_t to = distance(registers->value[RDI], slot.start),
		 from = distance(registers->value[RSI], slot.start);
	return (struct access){ slot, .is_write = !sees_reads || (form.writes && (!form.reads || to <= from)),
				.more_room = STRING_OVERSHOOT };
}

// A call through the watched pointer has arrived in the callee.
static bool undo_call(struct thread *thread, struct registers *registers, struct range slot)
{
	uint64_t end;
	if (!watch_read(thread, &end, (struct range){ registers->value[RSP], sizeof(end) }))
		return false;
	union access_form form = form_at(thread, end, true);
	if (!form.is_call || !is_sure(form, registers, end, slot))
		return false;
	registers->value[RSP] += sizeof(end);
	thread->interruption.pc = end - form.size;
	blame(thread, end - form.size);
	return true;
}

struct access access_at_slot(struct thread *thread, struct registers *registers, struct range slot,
			     bool sees_reads)
{
	uint64_t pc = thread->interruption.pc;
	union access_form before = form_at(thread, pc, true);
	bool leads_here = before.size && !before.is_call && !before.is_jump && (sees_reads || before.writes);
	if (leads_here && is_sure(before, registers, pc, slot)) {
		blame(thread, pc - before.size);
		return (struct access){ range_of(before, registers, pc), .is_write = before.writes };
	}
	union access_form here = form_at(thread, pc, false);
	struct access string = string_access(here, registers, slot, sees_reads);
	if (here.is_string && here.repeats && !before.is_string &&
	    distance(registers->value[string.is_write ? RDI : RSI], slot.start) <= STRING_OVERSHOOT) {
		blame(thread, pc);
		return string;
	}
	if (leads_here && !before.has_address) {
		blame(thread, pc - before.size);
		if (before.is_string)
			return string_access(before, registers, slot, sees_reads);
		return (struct access){ slot, .is_write = before.writes,
					.more_room =
						1ULL << before.width_shift > slot.size ? WIDEST_ACCESS : 0 };
	}
	if (sees_reads && undo_call(thread, registers, slot))
		return (struct access){ .range = slot };
	return (struct access){ slot, .is_write = !sees_reads, .is_guessed = sees_reads,
				.more_room = WIDEST_ACCESS };
}

struct access access_in_step(struct thread *thread, struct registers *registers, const struct step *step,
			     uint32_t fault)
{
	uint64_t unused = 0, pc = arenas_original(step->pc, &unused);
	union access_form form = form_at(thread, pc, false);
	struct access access = { { step->faults[fault].address, 1 },
				 .is_write = step->faults[fault].is_write };
	blame(thread, pc);
	if (form.is_call && thread->interruption.pc != pc) {
		registers->value[RSP] += sizeof(uint64_t);
		thread->interruption.pc = pc;
	}
	if (is_sure(form, registers, pc + form.size, access.range))
		access.range = range_of(form, registers, pc + form.size);
	else if (form.size && 1 << form.width_shift <= WATCH_SLOT_BYTES)
		access.range.size = 1ULL << form.width_shift;
	else
		access.more_room = WIDEST_ACCESS;
	return access;
}
