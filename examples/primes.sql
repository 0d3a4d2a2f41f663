-- Work for the demo: pairs of primes that differ by two, one row for each step.
--   $ sqlite3 :memory: '.read examples/primes.sql'
--   3 and 5
--   ...
WITH RECURSIVE
	number(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM number WHERE n < 200),
	prime(p) AS (SELECT n FROM number a WHERE NOT EXISTS (SELECT 1 FROM number b WHERE b.n < a.n AND a.n % b.n = 0))
SELECT p || ' and ' || (p + 2) FROM prime WHERE p + 2 IN prime;
