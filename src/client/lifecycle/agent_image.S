// The agent, as the build made it. Its pages are moved from here to lie before its data.
	.section .rodata.agent, "a"
	.globl hosted_agent_image
	.hidden hosted_agent_image
	.p2align 12
hosted_agent_image:
	.incbin "agent.bin"
	.p2align 12

	.section .note.GNU-stack, "", @progbits
