// The agent, as the build made it.
	.section .rodata
	.globl agent_image
	.p2align 4
agent_image:
	.incbin "agent.bin"

	.section .note.GNU-stack, "", @progbits
