#include "dr_api.h"

int main(void)
{
	opnd_disassemble(GLOBAL_DCONTEXT, opnd_create_reg(DR_REG_RAX), STDOUT);
	return 0;
}
