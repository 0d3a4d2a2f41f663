// The boot image brings a private host into a process: it maps a second loader and has that run the host as a
// program. It is freestanding, and is followed in memory by its order.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define HOST_PROGRAM "/lib64/release/stylet-host" // within an installation

// An upgrade may replace the host program under a running client. So its arguments never change: this text,
// the order's address, and that of a boot_refusal. The text changes whenever an order or a reply does.
#define BOOT_PROTOCOL "stylet-boot-2"

// The start of the image. Offsets are from there.
struct boot_header {
	uint32_t entry;  // takes the order in %rdi, and needs no stack
	uint32_t resume; // see protocol/resume.h
	uint32_t size;
};

enum boot_reason {
	BOOT_AT_EXEC, // on the new program's thread, before its first instruction
	// These are on a thread of their own, which replies and ends.
	BOOT_TO_ATTACH,
	BOOT_FOR_APP, // for a program that calls dr_app_setup()
};

enum reply_state { REPLY_NONE, REPLY_DONE, REPLY_FAILED };

struct boot_reply {
	uint32_t state;   // futex
	bool is_released; // by a sender, which traces the program's threads no more
	// Where the sender is to lead the thread if it crashes; or zeroes.
	struct boot_rescue {
		uint64_t pc, sp;
	} rescue;
	const struct app_calls *calls;
	char message[2048];
};

enum { BOOT_AUXILIARY_WORDS = 96 };

struct boot_order {
	uint32_t size;
	uint32_t reason;
	int32_t failure_status;
	uint32_t host_path, root, options, config_folder; // offsets of strings, from the order's start
	// At an exec.
	int32_t injector, ptracer;
	uint64_t pc, sp;
	// Otherwise.
	uint64_t reply;
	uint64_t auxiliary[BOOT_AUXILIARY_WORDS];
};

typedef void boot_refusal(const struct boot_order *order);

static inline const char *order_text(const struct boot_order *order, uint32_t offset)
{
	return (const char *)order + offset;
}

static inline char **environment_at(uint64_t first_sp)
{
	return (char **)first_sp + 2 + *(const uint64_t *)first_sp;
}
