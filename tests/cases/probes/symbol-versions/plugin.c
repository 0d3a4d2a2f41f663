/* One name, two versions. */
static volatile int entries;

long first_version(long x)
{
	volatile long v = x;
	entries++;
	return v + 100;
}
long second_version(long x)
{
	volatile long v = x;
	entries++;
	return v + 200;
}
int plugin_entries(void)
{
	return entries;
}

__asm__(".symver first_version, target@V1");
__asm__(".symver second_version, target@@V2");
