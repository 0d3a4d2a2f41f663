// The runtime options. Each row makes a field of `struct runtime_options`, and drives parsing, -help and the
// manual; after a change, run scripts/options-page.
//
//   FLAG(name, default, help)                  -name and -no_name
//   NUMBER(name, default, least, most, help)   decimal, or hexadecimal after 0x
//   MASK(name, default, most, help)            a number that is shown in hexadecimal
//   SIZE(name, default, least, most, help)     whole pages; the unit is K unless B, M or G follows
//   TEXT(name, placeholder, help)              NULL by default
//   ALWAYS(name, help)                         has no field, since what it asks for is always so
//   REFUSED(name, reason)                      has no field

// clang-format off
FLAG(follow_children, true, "follow exec into programs that have no configuration file")
FLAG(keep_plans, true, "keep where large modules are patched, to start sooner the next time")
FLAG(stats, false, "print counters at exit")
FLAG(stats_json, false, "print them as JSON")
SIZE(stack_size, 256 << 10, 16 << 10, 1 << 30, "the stack that clients run on, for each thread")
SIZE(signal_stack_size, 32 << 10, 8 << 10, 1 << 30, "the stack for signal events; each thread gets at least 192K")
FLAG(multi_thread_exit, false, "run the exit event without stopping other threads")
FLAG(skip_thread_exit_at_exit, false, "give no exit event to threads that are alive at exit")
MASK(stderr_mask, 0xe, 0xf, "messages to print: 1 information, 2 warning, 4 error, 8 critical")
MASK(msgbox_mask, 0, 0xf, "messages after which to wait for a key")
FLAG(pause_via_loop, false, "wait in a loop, for a debugger, and not for a key")
NUMBER(loglevel, 0, 0, 100, "how much goes into the log; 0 for no log")
MASK(logmask, 0xffffffff, 0xffffffff, "the DR_LOG_ subjects to log")
TEXT(logdir, "FOLDER", "where logs go")
TEXT(ignore_assert_list, "LIST", "assertions to pass over: *, or FILE:LINE;FILE:LINE")
ALWAYS(code_api, "the whole client interface is always there")
ALWAYS(probe_api, "the probe interface is always there")

// The code cache.
SIZE(cache_size, 96 << 20, 256 << 10, 256 << 20, "the most that translated code and its records may take")
FLAG(thread_private, false, "a code cache for each thread")
FLAG(disable_traces, false, "translate one basic block at a time")
NUMBER(max_bb_instrs, 1024, 1, 4096, "the most instructions in a block")
NUMBER(max_trace_bbs, 128, 1, 1024, "the most blocks in a trace")
FLAG(opt_memory, false, "no huge pages for the code cache")
FLAG(opt_speed, false, "the blocks that clients see go on past direct jumps")
FLAG(quick_checks, true, "check indirect branches with `loop` and `rorx`, on a CPU where they are quick")
ALWAYS(enable_full_api, "every way to flush is always there")
ALWAYS(reachable_heap, "the heap lies within 32 bits of instrumented code")
ALWAYS(reachable_client, "so do the clients")
FLAG(disable_rseq, false, "make the rseq system call fail with ENOSYS")
FLAG(translate_fpu_pc, false, "saved x87 state has the program's own instruction address")
FLAG(persist, false, "remember which code each file runs, and translate that ahead the next time")
TEXT(persist_dir, "FOLDER", "where that is kept; by default with the logs")
FLAG(tracedump_text, false, "write each trace to the log folder, disassembled")
FLAG(tracedump_binary, false, "write each trace to the log folder, in the format of dr_fragments.h")
FLAG(tracedump_origins, false, "write the blocks that each trace was made from")

// Instrumentation.
NUMBER(opt_cleancall, 2, 0, 3, "clean calls: 0 saves everything, 1 what the callee uses, 2 and 3 also inline")

// Disassembly.
FLAG(syntax_intel, false, "disassemble in Intel's syntax")
FLAG(syntax_att, false, "disassemble in AT&T's syntax")
MASK(disasm_mask, 0, 0xf, "the DR_DISASM_ flags to disassemble with")

// Other platforms.
REFUSED(no_hide, "is for Windows only")
REFUSED(sysenter_is_int80, "is for 32-bit x86 only")
REFUSED(no_ldstex2cas, "is for ARM and AArch64 only")
REFUSED(syntax_arm, "is for ARM and AArch64 only")
REFUSED(syntax_riscv, "is for RISC-V only")
REFUSED(xarch_root, "is for running under QEMU only")
// clang-format on

#undef FLAG
#undef NUMBER
#undef MASK
#undef SIZE
#undef TEXT
#undef ALWAYS
#undef REFUSED
