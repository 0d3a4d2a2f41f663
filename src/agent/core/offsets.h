// The numbers that the assembly shares with C. agent.c checks each against its definition.
#pragma once

#define THREAD_AT_GS 0x1000
#define THREAD_SELF 0
#define THREAD_STACK_TOP 16
#define THREAD_PROGRAM_SP 24
#define THREAD_EVENT_NEXT 0x1fc0
#define THREAD_EVENT_LIMIT 0x1fc8
#define THREAD_EVENT_BUFFER 0x1fd0
#define THREAD_SIGNAL_TOP 0x1ff8

#define STUB_COUNT 65536
#define STUB_BYTES 16
#define STUB_RETURN 4 // where in a stub its call returns
#define STUB_RESUME_SLOT (-48)
#define COMMAND_STACK_SIZE 32768

#define FLAG_DIRECTION 0x400
#define HOOK_BACKWARDS 0x10000

// In protocol/trace_queue.h.
#define BUFFER_BYTES 32
#define BUFFER_EVENTS 64
#define WHAT_FRAME_SHIFT 20
#define WHAT_EXIT_BIT 2

// In struct ucontext.
#define UC_R8 40
#define UC_RDI 104
#define UC_RSI 112
#define UC_RBP 120
#define UC_RBX 128
#define UC_RDX 136
#define UC_RAX 144
#define UC_RCX 152
#define UC_RSP 160
#define UC_RIP 168
#define UC_FLAGS 176
#define UC_CS 184
#define UC_FPSTATE 224
#define UC_BYTES 304

// In the vector state that the kernel saves.
#define FP_MAGIC 464
#define FP_FEATURES 472
#define FP_HAS_XSAVE 0x46505853
