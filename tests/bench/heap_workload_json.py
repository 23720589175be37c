"""Encodes and decodes records: about three million allocations, from a few thousand stacks."""
import json

rows = [{"id": n, "name": f"user{n}", "tags": [str(n % 7), str(n % 11)]} for n in range(2000)]
print(sum(len(json.loads(json.dumps(rows))) for _ in range(66)))
