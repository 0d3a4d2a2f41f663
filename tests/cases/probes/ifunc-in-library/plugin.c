/* The resolver picks one of two implementations at run time. */
static volatile int entries, prefer_shift = 1;

static long by_adding(long x)
{
	volatile long v = x;
	entries++;
	return v + x;
}
static long by_shifting(long x)
{
	volatile long v = x;
	entries++;
	return v << 1;
}
static long (*choose(void))(long)
{
	return prefer_shift ? by_shifting : by_adding;
}

long target(long) __attribute__((ifunc("choose")));
int plugin_entries(void)
{
	return entries;
}
