// Writes a list into the cache. The program's instructions, changed or not, go the way of all copied code.
#include <string.h>

#include "base/scoped.h"
#include "client/cache/lists/lists.h"
#include "client/cache/store/events.h"
#include "client/cache/store/stops.h"
#include "client/host/recovery.h"

enum { META_BYTES = 32 };

// An instruction that names another, whose place may not be known yet.
struct reference {
	instr_t *instr;
	uint8_t *start, *end;
	bool is_branch; // it ends in a 32-bit distance
};

struct encoding {
	struct writer w;
	struct draft *draft;
	uint64_t displaced;
	unsigned inserted; // bytes
	bool has_moved;    // the writer may no longer be at the address of the next instruction
	VECTOR(struct reference) references;
};

static __attribute__((noreturn)) void refuse(instr_t *instr, const struct encoding *e, const char *why)
{
	host_misuse("in the block at %#lx, a client's `%s` %s", e->w.fragment->tag,
		    decode_opcode_name(instr_get_opcode(instr)), why);
}

static bool names_instruction(instr_t *instr)
{
	for (int i = 0; !(instr->state & HAS_BYTES) && i < instr->num_srcs + instr->num_dsts; i++) {
		opnd_t operand = i < instr->num_srcs ? instr_get_src(instr, i)
						     : instr_get_dst(instr, i - instr->num_srcs);
		if (opnd_is_instr(operand) || opnd_is_mem_instr(operand))
			return true;
	}
	return false;
}

static bool is_direct_branch(instr_t *instr)
{
	return !(instr->state & IS_PLAIN) &&
	       (instr_is_cbr(instr) || instr_is_ubr(instr) || instr_is_call_direct(instr));
}

// For a branch, with a target that any form reaches.
static struct outline encode_branch(struct encoding *e, instr_t *instr, uint8_t bytes[OUTLINE_READS])
{
	opnd_t target = instr_get_target(instr);
	instr_set_target(instr, opnd_create_pc(bytes));
	if (!instr_encode(thread_self(), instr, bytes))
		refuse(instr, e, "has no encoding");
	instr_set_target(instr, target);
	return outline_of(bytes);
}

// One that runs as it is written, but always reaches.
static void write_own_branch(struct encoding *e, instr_t *instr)
{
	struct writer *w = &e->w;
	uint8_t bytes[OUTLINE_READS];
	struct outline outline = encode_branch(e, instr, bytes);
	opnd_t target = instr_get_target(instr);
	bool is_far = opnd_is_pc(target) && !(fits_32(opnd_get_pc(target) - w->at) &&
					      fits_32(opnd_get_pc(target) - w->at - META_BYTES));
	bool is_conditional = outline.role == ROLE_BRANCH || outline.role == ROLE_LOOP;
	if (is_far && is_conditional)
		refuse(instr, e, "cannot reach its target");
	if (is_far) {
		put(w, "\xeb\x08");
		put_64(w, (uint64_t)opnd_get_pc(target));
		put_8(w, 0xff); // call or jmp *-14(%rip)
		put_8(w, outline.role == ROLE_CALL ? 0x15 : 0x25);
		put_32(w, (uint64_t)-14);
		return;
	}
	if (outline.role == ROLE_LOOP) {
		put_bytes(w, bytes, outline.size - 1U);
		put(w, "\x02\xeb\x05"); // over a jmp that leads over the next
	}
	if (outline.role == ROLE_BRANCH) {
		put_8(w, 0x0f);
		put_8(w, 0x80 | (bytes[outline.opcode_at + outline.map] & 15));
	} else {
		put_8(w, outline.role == ROLE_CALL ? 0xe8 : 0xe9);
	}
	put_distance(w, opnd_is_pc(target) ? opnd_get_pc(target) : w->at);
	if (!opnd_is_pc(target))
		vector_push(&e->references, (struct reference){ instr, NULL, w->at, true });
}

static void write_meta(struct encoding *e, instr_t *instr)
{
	struct writer *w = &e->w;
	if (is_direct_branch(instr)) {
		write_own_branch(e, instr);
		return;
	}
	uint8_t *start = w->at;
	if (!(w->at = instr_encode(thread_self(), instr, start)))
		refuse(instr, e, "has no encoding, or cannot reach its operand");
	if (names_instruction(instr))
		vector_push(&e->references, (struct reference){ instr, start, w->at, false });
}

uint64_t address_after(const void *pc)
{
	uint8_t bytes[OUTLINE_READS] = { 0 };
	host_safe_copy(bytes, pc, OUTLINE_LONGEST);
	return (uint64_t)pc + outline_of(bytes).size;
}

// What follows the instruction that it stands for.
static uint64_t next_address(instr_t *instr)
{
	if (ir_is_unchanged(instr) && instr->origin == instr->translation)
		return (uint64_t)instr->origin + instr->length;
	return address_after(instr->translation);
}

static uint64_t expected_after(const instr_t *instr)
{
	for (instr = instr->next; instr && (instr->marks & (INSTR_MARK_META | MARK_JOINT));
	     instr = instr->next)
		if (instr->marks & MARK_JOINT)
			return (uint64_t)instr->translation;
	return 0;
}

static void read_source(struct encoding *e, instr_t *instr, uint8_t bytes[OUTLINE_READS],
			struct source *source)
{
	*source = (struct source){ .bytes = bytes, .origin = (uint64_t)instr->translation };
	if (ir_is_unchanged(instr)) {
		source->bytes = instr->bytes;
		source->origin = (uint64_t)instr->origin;
	} else if (is_direct_branch(instr)) {
		// Any origin will do from which the distance leads to the target.
		source->origin = (uint64_t)instr_get_branch_target_pc(instr);
		encode_branch(e, instr, bytes);
	} else if (!instr_encode_to_copy(thread_self(), instr, bytes, instr->translation)) {
		source->origin = (uint64_t)e->w.at;
		if (!instr_encode_to_copy(thread_self(), instr, bytes, e->w.at))
			refuse(instr, e, "has no encoding");
	}
	source->outline = outline_of(source->bytes);
}

// Overlapping blocks share one copy of a call, since a return address has one landing.
static bool shares_call(struct encoding *e, instr_t *instr)
{
	struct writer *w = &e->w;
	struct place place = { (uint64_t)instr->origin, WAY_BARE };
	if (w->is_scout || e->draft->checked || instr->next || !ir_is_unchanged(instr) ||
	    e->draft->list->return_target || e->draft->fall_through != place.pc + instr->length)
		return false;
	if (store_find(w->store, place).fragment) {
		write_exit(w, place);
		return true;
	}
	writer_add_entry(w, place);
	return false;
}

// Returns whether the code goes on.
static bool write_program(struct encoding *e, instr_t *instr)
{
	struct writer *w = &e->w;
	if (!instr->translation)
		refuse(instr, e, "is the program's, but has no translation: see instr_set_translation()");
	writer_move_to(w, (uint64_t)instr->translation);
	if (!ir_is_unchanged(instr) && names_instruction(instr)) {
		write_meta(e, instr);
		writer_end_piece(w, PIECE_INTACT, 0);
		return true;
	}
	uint8_t bytes[OUTLINE_READS];
	struct source source;
	read_source(e, instr, bytes, &source);
	if (outline_is_transfer(source.outline)) {
		bool is_call = source.outline.role == ROLE_CALL || source.outline.role == ROLE_CALL_INDIRECT;
		source.expected = expected_after(instr);
		source.next = is_call && e->draft->list->return_target
				      ? (uint64_t)e->draft->list->return_target
				      : next_address(instr);
		if (!source.expected && !e->draft->checked)
			shortcut(w, &source, false);
		if (is_call && shares_call(e, instr))
			return false;
		if (is_call && !instr->next && e->draft->list->return_target)
			e->draft->fall_through = source.next;
	}
	return write_instruction(w, &source);
}

// Inserted code stands for the program's next instruction.
static uint64_t address_for(const struct encoding *e, instr_t *instr)
{
	if (instr->translation && !instr_is_label(instr))
		return (uint64_t)instr->translation;
	if (!e->has_moved)
		return e->w.pc;
	while (instr && !(instr->marks & MARK_JOINT) && (instr_is_meta(instr) || instr_is_label(instr)))
		instr = instr->next;
	return instr ? (uint64_t)instr->translation : e->draft->fall_through;
}

static bool write_list(struct encoding *e)
{
	struct writer *w = &e->w;
	bool goes_on = true;
	for (instr_t *instr = e->draft->list->first; instr; instr = instr->next) {
		instr->offset = (uint)(w->at - w->fragment->code);
		if (instr->marks & INSTR_MARK_NOT_EMITTED)
			continue;
		if (instr_is_app(instr) && !instr_is_label(instr)) {
			goes_on = write_program(e, instr);
			e->has_moved = !ir_is_unchanged(instr) || !(instr->state & IS_PLAIN);
			continue;
		}
		goes_on = true;
		if (!instr_is_label(instr)) {
			writer_move_to(w, address_for(e, instr));
			e->has_moved = instr->translation;
			write_meta(e, instr);
			e->inserted += (unsigned)(w->at - w->piece_start);
			writer_end_piece(w, PIECE_INSERTED, 0);
		}
		uint64_t displaced = displaced_after(e->displaced, instr->note);
		if (displaced != e->displaced)
			writer_note(w, PIECE_DISPLACED, e->displaced = displaced);
	}
	return goes_on;
}

static void resolve_references(struct encoding *e)
{
	vector_each(each, &e->references) {
		if (each->is_branch) {
			instr_t *target = opnd_get_instr(instr_get_target(each->instr));
			if (!target->prev && target != e->draft->list->first)
				refuse(each->instr, e, "leads to an instruction that is not in the block");
			*(loose32 *)(each->end - 4) =
				(uint32_t)(e->w.fragment->code + target->offset - each->end);
		} else if (instr_encode(thread_self(), each->instr, each->start) != each->end) {
			refuse(each->instr, e, "cannot hold the address of the instruction that it names");
		}
	}
	vector_free(&e->references);
}

static uint64_t room_for(const struct draft *draft)
{
	uint64_t bytes =
		draft->checked ? (draft->checked->end - draft->checked->start) * CHECK_BYTES_PER_BYTE : 0;
	for (instr_t *instr = draft->list->first; instr; instr = instr->next) {
		instr->offset = 0;
		if (instr_is_label(instr))
			continue;
		if (instr_is_meta(instr))
			bytes += instr->length > OUTLINE_LONGEST ? instr->length : OUTLINE_LONGEST;
		else if (!ir_is_unchanged(instr) ||
			 (draft->flags != FRAGMENT_BLOCK && !(instr->state & IS_PLAIN)))
			bytes += SEQUENCE_BYTES;
		else if ((instr->state & IS_PLAIN) && !instr->relative_at && !cache_options.translate_fpu_pc)
			bytes += instr->length;
		else
			bytes += sequence_bytes(outline_of(instr->bytes));
	}
	return bytes + (draft->checked ? SEQUENCE_BYTES : 0);
}

// A client may add any number of branches.
static unsigned exits_at_most(const struct draft *draft)
{
	enum { EXITS_AN_INSTRUCTION = 4 };
	unsigned count = 2; // the check at the start, and the end
	for (instr_t *instr = draft->list->first; instr; instr = instr->next)
		count += instr_is_app(instr) && !(ir_is_unchanged(instr) && (instr->state & IS_PLAIN));
	return count * EXITS_AN_INSTRUCTION;
}

// On average, and lately.
static unsigned inserted_bytes(unsigned latest)
{
	enum { WEIGHT = 64 };
	static unsigned total;
	total += latest - total / WEIGHT;
	return total / WEIGHT * 5 / 4;
}

struct spot draft_write(struct draft *draft, struct store *store, struct place place)
{
	struct encoding e = { .draft = draft };
	struct writer *w = &e.w;
	for (size_t i = 0; i < draft->extent_count; i++)
		if (flushed_since(draft->flush_count, draft->extents[i].start, draft->extents[i].end))
			return (struct spot){ 0 };
	struct zone *zone =
		cache_wishes.blocks || cache_wishes.traces ? &zones[ZONE_HOST] : zone_for(place.pc);
	bool is_block = draft->flags == FRAGMENT_BLOCK;
	if (!(is_block ? writer_begin_block : writer_begin)(w, store, zone, place, room_for(draft)))
		return (struct spot){ 0 };
	scoped_memory struct pending *more_exits = NULL;
	unsigned most_exits = exits_at_most(draft);
	if (most_exits > w->exit_room) {
		more_exits = allocate(most_exits, sizeof(*more_exits));
		w->exits = more_exits;
		w->exit_room = most_exits;
	}
	w->is_scout = !draft->flags;
	writer_add_entry(w, (struct place){ place.pc, w->fragment->way });
	if (draft->checked)
		write_check(w, place.pc, draft->checked->bytes, draft->checked->end - place.pc);
	if (write_list(&e)) {
		writer_move_to(w, draft->fall_through);
		if (is_block)
			write_fall_through(w, draft->fall_through, inserted_bytes(e.inserted));
		else
			write_exit(w, (struct place){ draft->fall_through, WAY_DIRECT });
	}
	resolve_references(&e);
	struct spot spot = writer_finish(w, draft->extents[0].end, draft->flags);
	for (size_t i = 1; i < draft->extent_count && !w->is_scout; i++)
		store_add_cover(store, spot.fragment, draft->extents[i].start, draft->extents[i].end);
	if (draft->flags & FRAGMENT_TRACE)
		dump_trace(draft, w);
	return spot;
}
