"""Encodes and decodes small messages: over a million allocations, of which few are live at once."""
import marshal

rows = [{"id": n, "name": f"user{n}", "tags": [str(n % 7), str(n % 11)]} for n in range(20)]
print(sum(len(repr(marshal.loads(marshal.dumps(rows)))) for _ in range(3000)))
