"""Parses part of Python's own library: about three million allocations, from 500,000 stacks."""
import ast
import pathlib

trees = []
for path in sorted(pathlib.Path(ast.__file__).parent.glob("*.py"))[:100]:
    trees = trees[-7:] + [ast.parse(path.read_bytes())]
print(sum(1 for tree in trees for node in ast.walk(tree)))
