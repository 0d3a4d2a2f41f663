// How a host shows itself to other processes. It maps a file whose name is BEACON_NAME, its engine and its
// clients, which anyone may read who may see its memory map.
#pragma once

#include <stdint.h>

#define BEACON_NAME "stylet-host "
// What a host leaves when it is detached: a list of its private libraries, for the next to pass over.
#define FORMER_BEACON_NAME "stylet-former-host"

// Directly follows that mapping.
struct beacon {
	uint64_t resume; // see protocol/resume.h
	// A new thread that starts here with a `struct boot_reply` in %rdi detaches the host; 0 if it is
	// linked.
	uint64_t detach;
};

// A nudge is this signal, sent to the thread whose name starts with LISTENER_NAME. Only C libraries use the
// signal otherwise, and only between their own threads. The thread acknowledges by putting the sender's token
// and a verdict in its name.
#define LISTENER_NAME "stylet:"
#define ACKNOWLEDGEMENT LISTENER_NAME "%06x%c"

enum { NUDGE_SIGNAL = 32, NUDGE_TOKENS = 1 << 24, NUDGE_TAKEN = '+', NUDGE_UNWANTED = '-' };

// In place of a siginfo_t, clear of the fields that the kernel may rewrite.
struct nudge {
	int32_t signal, error, code;
	uint32_t unused, pid, uid;
	uint64_t argument;
	uint32_t client, token; // no acknowledgement is wanted for NUDGE_TOKENS
	uint8_t rest[88];
};
