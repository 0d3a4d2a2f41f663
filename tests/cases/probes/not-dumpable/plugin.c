long target(long n)
{
	return n * 31 + (n >> 3);
}
