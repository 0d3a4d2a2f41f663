// What is read from a running process: an arena's account of itself, its stack, its names in /proc, and its
// instructions.
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <ucontext.h>

#include "arch/x86_64/access.h"
#include "arch/x86_64/decode.h"
#include "client/cache/store/outline.h"
#include "patch/apply.h"
#include "process/mappings.h"
#include "process/signal_frames.h"
#include "rig.h"

static bool read_code(void *user, uint64_t address, void *to, size_t size)
{
	(void)user;
	memset(to, 0xe9, size);
	return address % 251;
}

static bool write_code(void *user, uint64_t address, const void *from, size_t size)
{
	(void)user, (void)address;
	touch(from, size);
	return true;
}

// As on taking the probes out. The input stands for the process's memory, with the arena at 0.
static void run_arena(struct cursor input)
{
	struct arena arena;
	struct error err;
	if (!arena_read(&arena, input_fd(input), 0, 1 << 20, &err))
		return;
	for (size_t i = 0; i < arena.marks.count + 2 * arena.edits.count; i++) {
		size_t edit = i - arena.marks.count;
		struct machine_state state = {
			.raw = { .rcx = i % 4,
				 .rip = i < arena.marks.count
						? arena.marks.items[i].offset
						: (uint64_t)arena.edits.items[edit / 2].at + edit % 2 }
		};
		arena_covers(&arena, state_pc(&state));
		arena_move_out(&arena, 1 << 20, &state);
	}
	for (enum edit_stage stage = STAGE_SERVING; stage <= STAGE_ALL; stage++)
		edits_undo(&arena, &(struct code_access){ read_code, write_code, NULL }, stage, &err);
	arena_free(&arena);
}

static void seed_arena(void)
{
	struct trampolines out;
	arena_begin(&out, 0, 0);
	for (int kind = EDIT_JUMP; kind <= EDIT_RETARGET; kind++) {
		trampolines_mark(&out, 5000 * (uint64_t)kind, 8, 1 << kind);
		emit_u32(&out.code, 0);
		vector_push(&out.edits,
			    (struct code_edit){ 3000 * kind + 1, 24, 0, kind, 5 - kind, "\1\2", "\xe9" });
	}
	struct arena arena = arena_finish(&out, 0);
	add_seed(out.code.bytes.items, out.code.bytes.count);
	arena_free(&arena);
	trampolines_free(&out);
}

FUZZ_TARGET(arena, .run = run_arena, .make_seeds = seed_arena, .keeps_offsets = true, .most_bytes = 512,
	    .short_runs = 3000);

// The input stands for two stacks, the first at address 0.
static void run_stack(struct cursor input)
{
	struct mapping stacks[] = { { .end = input.left / 2 },
				    { .start = input.left / 2, .end = input.left } };
	signal_frame_list frames = { 0 };
	signal_frames_find(&frames, input_fd(input), &(mapping_list){ stacks, COUNT(stacks), 0 }, 16);
	vector_each(frame, &frames)
		EXPECT(cursor_peek(input, frame->address, 8) == frame->restorer);
	vector_free(&frames);
}

static void seed_stack(void)
{
	enum { FRAME_AT = 24, STACK_BYTES = 384, USER_CODE_SEGMENT = 0x33 };
	uint8_t stacks[2 * STACK_BYTES] = { 0 };
	ucontext_t context = { .uc_flags = 7, .uc_mcontext.gregs[REG_CSGSFS] = USER_CODE_SEGMENT };
	for (size_t start = 0; start < sizeof(stacks); start += STACK_BYTES) {
		context.uc_mcontext.gregs[REG_RSP] = STACK_BYTES - (greg_t)start + 16;
		context.uc_mcontext.fpregs = (void *)(start + STACK_BYTES);
		memcpy(stacks + start + FRAME_AT + 8, &context, offsetof(ucontext_t, uc_sigmask));
	}
	add_seed(stacks, sizeof(stacks));
}

FUZZ_TARGET(stack, .run = run_stack, .make_seeds = seed_stack, .keeps_offsets = true, .most_bytes = 768,
	    .short_runs = 1000);

// The kernel writes /proc, but a program chooses the names in it. This process takes the input for both.
static void run_proc_names(struct cursor input)
{
	scoped_memory char *name = take_rest(&input);
	char former[16];
	prctl(PR_GET_NAME, former);
	prctl(PR_SET_NAME, name);
	struct process_status status;
	uint64_t bounds[2] = { 0 };
	proc_command_line(getpid(), bounds);
	EXPECT(proc_status(getpid(), &status) && status.group == getpid() && status.parent == getppid() &&
	       status.state == 'R' && bounds[0] == (uint64_t)program_invocation_name);
	prctl(PR_SET_NAME, former);

	scoped_fd fd = memfd_create(name, MFD_CLOEXEC);
	char *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
	scoped_mappings mappings = { 0 };
	EXPECT(page != MAP_FAILED && proc_mappings(getpid(), &mappings, &(struct error){ 0 }));
	const struct mapping *found = mapping_at(&mappings, (uint64_t)page);
	scoped_memory char *path = text_format("/memfd:%s", name);
	EXPECT(found && found->start == (uint64_t)page && found->is_shared && found->is_deleted);
	// The kernel writes a newline as \012, which cannot be told from those four characters.
	EXPECT(strcmp(found->path, path) == 0 || strchr(name, '\n'));
	munmap(page, 1);
}

static void seed_proc_names(void)
{
	add_text_seed("a) R 1 (deleted)");
	add_text_seed("\nPPid:\t1\n0-1 r");
}

FUZZ_TARGET(proc_names, .run = run_proc_names, .make_seeds = seed_proc_names, .most_bytes = 64,
	    .short_runs = 100);

static struct decoder *decoder;

static void create_decoder(void)
{
	decoder = decoder_create();
}

// The cache's decoder against the one that asks Zydis.
static void run_instruction(struct cursor input)
{
	enum { ADDRESS = 0x10000000 };
	access_form_at(input.next, input.left, input.left, true);
	uint8_t bytes[OUTLINE_READS] = { 0 };
	cursor_copy(&input, bytes, MIN(input.left, sizeof(bytes)));
	struct instruction known;
	struct outline outline = outline_of(bytes);
	EXPECT(outline.size >= 1 && outline.size <= OUTLINE_LONGEST);
	outline_may_store(outline, bytes);
	// Only the Xeon Phi has branches with VEX.
	if (!decode_instruction(decoder, bytes, OUTLINE_LONGEST, ADDRESS, &known) ||
	    outline.role == ROLE_ODD || (outline.has_vex && known.form.flow != FLOW_NEXT))
		return;
	EXPECT(outline.size == known.form.size);
	EXPECT(outline.is_pc_relative == known.form.is_pc_relative);
	EXPECT((outline.role == ROLE_SYSCALL) == (known.form.operation == DOES_SYSCALL));
	EXPECT((outline.role <= ROLE_TRAP || outline.role == ROLE_SYSCALL) == (known.form.flow == FLOW_NEXT));
	if (known.form.is_direct)
		EXPECT(outline_target(outline, bytes, ADDRESS) == instruction_target(&known));
	if (outline.is_pc_relative && !outline.is_narrow)
		EXPECT(outline_operand(outline, bytes, ADDRESS) == instruction_target(&known));
}

static void seed_instructions(void)
{
	static const char *const seeds[] = { "\x66\x48\x0f\x38\x17\x05\1\2\3\4",
					     "\xc4\xe3\x7d\x18\x44\x24\x08\x01",
					     "\x62\xf1\x7d\x48\x6f\x05\1\2\3\4",
					     "\x8f\xe8\x78\xc2\xc1\x01",
					     "\x0f\x84\1\2\3\4",
					     "\xf0\x67\x81\x04\x25\1\2\3\4\5\6\7\1" };
	for (size_t i = 0; i < COUNT(seeds); i++)
		add_text_seed(seeds[i]);
}

FUZZ_TARGET(instruction, .prepare = create_decoder, .run = run_instruction, .make_seeds = seed_instructions,
	    .most_bytes = OUTLINE_READS, .short_runs = 4000);
