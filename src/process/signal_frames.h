// The frames of the signal handlers that a stopped thread is running. Nothing points to them, so its stack is
// searched for their shape.
#pragma once

#include "process/mappings.h"

struct signal_frame {
	uint64_t address; // of the word that holds the restorer
	uint64_t restorer;
	uint64_t pc; // where the thread will go on
};

typedef VECTOR(struct signal_frame) signal_frame_list;

// Appends them. One whose handler has used over 256 KB of stack is missed; one that is over may be listed.
void signal_frames_find(signal_frame_list *frames, int memory, const mapping_list *mappings, uint64_t sp);
// Has the handler return to another restorer, if its own is just the system call that ends a handler.
void signal_frame_take(int memory, const struct signal_frame *frame, uint64_t restorer);
