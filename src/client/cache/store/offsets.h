// The numbers that switch.S shares with C. state.h checks each against its definition.
#pragma once

#define AT_WAY_BACK 0x600
#define AT_SPILL 0x608
#define AT_TARGET 0x618
#define AT_NEXT 0x620
#define AT_CAUSE 0x628
#define AT_AGENT 0x1000
#define AT_STACK_TOP 0x1010
#define AT_PROGRAM_SP 0x1018

#define RETURN_TABLES 5

// Why a thread comes to the dispatcher, when it is not by an exit.
#define CAUSE_RETURN 1 // these three are table misses, and ways too
#define CAUSE_JUMP 2
#define CAUSE_CALL 3
#define CAUSE_RESUME 4
#define CAUSE_SYSCALL_DONE 5
#define CAUSE_LIMIT 6
