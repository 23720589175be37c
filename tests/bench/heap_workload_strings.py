"""Joins and splits short strings: about three million allocations, of which few are live at once."""
words = [str(n) for n in range(1000, 1050)]
print(sum(len(" ".join(words).upper().split()) for _ in range(52000)))
