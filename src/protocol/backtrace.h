// Backtraces: the tables that the agent unwinds by, and the stacks that it leaves in shared memory.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { BACKTRACE_MOST_FRAMES = 256 };

// How a frame's CFA, which is its caller's %rsp, is found. The return address lies just below it.
enum cfa_kind {
	CFA_NONE, // the outermost frame, or rules that the table cannot hold
	CFA_RSP,  // the register plus `offset`
	CFA_RBP,
	CFA_RBX,
	CFA_AT_RSP, // the word at the register plus `offset`, plus 8
	CFA_AT_RBP, // the same with nothing added: a realigned stack, where the caller's %rbp is at %rbp
	CFA_PLT,    // %rsp + 8, or 16 from byte 11 of a stub
	CFA_SIGNAL, // %rsp points at a `struct ucontext`
};

// Besides these, a saved register lies that many words from the CFA.
enum { SAVED_NOWHERE = 0, SAVED_UNKNOWN = INT8_MAX };

struct unwind_rule {
	int32_t offset;
	uint8_t kind; // enum cfa_kind
	int8_t rbp, rbx;
	uint8_t unused;
};

// In force up to the next row.
struct unwind_row {
	uint32_t start; // from the module's start
	struct unwind_rule rule;
};

// A frame is one word: an address in a module's file, so that processes agree wherever they load it. Above
// that is 1 + the controller's number for the module, or 0 if the address is in none and so the process's.
enum { FRAME_MODULE_SHIFT = 48, FRAME_MOST_MODULES = 0x7fff };
#define FRAME_IS_RETURN (1ULL << 47) // so the call is at the byte before
#define FRAME_ADDRESS (FRAME_IS_RETURN - 1)

enum { STACK_BUCKET_BITS = 18, STACK_WORDS = 1 << 22, NAME_BYTES = 1 << 24 };

// Each distinct stack is stored once, and never removed. Its id is the index of its first word; 0 is none.
struct stack_table {
	uint32_t buckets[1 << STACK_BUCKET_BITS];
	uint64_t words[STACK_WORDS + 1 + BACKTRACE_MOST_FRAMES]; // so that any id leads to readable frames
	uint32_t used;
	char names[NAME_BYTES]; // the answers to REQUEST_NAME are offsets in this
};

struct stored_stack {
	uint32_t next; // in its bucket
	uint32_t count;
	uint64_t frames[];
};

static inline struct stored_stack *stack_with_id(struct stack_table *table, uint64_t id)
{
	return (struct stored_stack *)&table->words[id % STACK_WORDS];
}

// Names are looked up by the controller. The agent asks for those that several addresses share, so that they
// are equal as strings. For the rest a string holds a token: the mark, a style, a frame or a stack's id in
// hexadecimal, and the mark again.
#define TOKEN_MARK '\037'

// The library's stacks.stp uses these letters.
enum token_style {
	STYLE_NAME = 'n',      // name
	STYLE_BRIEF = 'b',     // name+0xOFFSET
	STYLE_SIMPLE = 's',    // name+0xOFFSET [module]
	STYLE_FULL = 'd',      // name+0xOFFSET/0xSIZE [/path]
	STYLE_FULL_LINE = 'D', // name+0xOFFSET/0xSIZE at FILE:LINE [/path]
	STYLE_FILE_LINE = 'w',
	STYLE_FILE = 'f',
	STYLE_LINE = 'l',
	STYLE_MODULE = 'm',
	// Of a stack: a line for each frame, with no newline after the last.
	STYLE_STACK = 'S',       // as STYLE_SIMPLE
	STYLE_STACK_LINES = 'L', // indented, with each frame's FILE:LINE
};

static inline bool is_shared_name(uint64_t style)
{
	return style == STYLE_NAME || style == STYLE_MODULE || style == STYLE_FILE_LINE ||
	       style == STYLE_FILE || style == STYLE_LINE;
}
