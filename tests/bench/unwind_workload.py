"""Allocates from many places in Python, its built-in modules and the plugins that it loads."""
import ast
import decimal
import inspect
import json
import re

for module in (inspect, ast):
    tree = ast.parse(inspect.getsource(module))
    text = ast.unparse(tree)
    compile(text, module.__name__, "exec")
    words = json.loads(json.dumps(re.findall(r"\w+", text)))
    total = sum(decimal.Decimal(len(word)) / 7 for word in sorted(words))
