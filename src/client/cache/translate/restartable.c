// Restartable sequences. The kernel aborts one by its address, so it is copied in one piece, with no client's
// code in it, and gets a descriptor of its own.
#include <linux/rseq.h>

#include "arch/x86_64/convention.h"
#include "client/cache/translate/translate.h"
#include "client/host/recovery.h"

enum { SIGNATURE_BYTES = 4 };

// Returns where the sequence begins for the kernel: at once, since it forgets a descriptor for any other
// address.
static uint8_t *write_arming(struct writer *w, const struct rseq_cs *descriptor)
{
	write_spill(w, RCX, AT_SPILL);
	write_spill(w, RAX, AT_SPILL + 8);
	write_reload(w, RCX, GS_OF_CACHE(rseq));
	put(w, "\x48\x8d\x05"); // lea descriptor(%rip), %rax
	put_distance(w, descriptor);
	put(w, "\xe3\x04");         // jrcxz over the next
	put(w, "\x48\x89\x41\x08"); // mov %rax, 8(%rcx)
	uint8_t *start = w->at;
	write_reload(w, RCX, AT_SPILL);
	write_reload(w, RAX, AT_SPILL + 8);
	writer_end_piece(w, PIECE_CHECKING, 0);
	return start;
}

// The abort may have come before the two registers were back, so it is as if it came at the very start.
static uint8_t *write_abort(struct writer *w, uint64_t handler)
{
	uint32_t signature = 0;
	host_safe_copy(&signature, (void *)(handler - SIGNATURE_BYTES), sizeof(signature));
	put(w, "\x0f\xb9\x3d"); // ud1 signature(%rip), %edi
	put_32(w, signature);
	uint8_t *start = w->at;
	write_reload(w, RCX, AT_SPILL);
	write_reload(w, RAX, AT_SPILL + 8);
	writer_move_to(w, handler);
	writer_end_piece(w, PIECE_CHECKING, 0);
	write_exit(w, (struct place){ handler, WAY_DIRECT });
	return start;
}

enum translation write_restartable(struct store *store, struct place place, const struct rseq_cs *sequence)
{
	struct reading reading;
	struct writer w;
	uint64_t size = sequence->post_commit_offset, end = place.pc + size;
	if (!reading_open(&reading, place.pc))
		return NOT_CODE;
	if (end > reading.end)
		cache_give_up("a restartable sequence is too long for the code cache", place.pc);
	if (!writer_begin(&w, store, zone_for(place.pc), place,
			  (size + 2) * SEQUENCE_BYTES / 4 + 2UL * SEQUENCE_BYTES))
		return TRANSLATE_AGAIN;
	uint8_t *room = store_cold_room(store, w.zone, 2 * sizeof(*sequence));
	struct rseq_cs *descriptor = (struct rseq_cs *)ROUND_UP((uint64_t)room, sizeof(*sequence));
	w.is_plain = true;
	writer_add_entry(&w, (struct place){ place.pc, w.fragment->way });
	uint8_t *start = write_arming(&w, descriptor);
	for (uint64_t pc = place.pc; pc < end;) {
		const uint8_t *bytes = reading.bytes + (pc - place.pc);
		struct source source = { .bytes = bytes, .outline = outline_of(bytes), .origin = pc };
		source.next = pc += source.outline.size;
		write_instruction(&w, &source);
	}
	*descriptor = (struct rseq_cs){ sequence->version, sequence->flags, (uint64_t)start,
					(uint64_t)(w.at - start), 0 };
	write_exit(&w, (struct place){ end, WAY_DIRECT });
	descriptor->abort_ip = (uint64_t)write_abort(&w, sequence->abort_ip);
	writer_finish(&w, end, FRAGMENT_OPEN);
	return TRANSLATED;
}
