"""The row format of measure.c, for the benchmarks that time whole runs."""


def print_cost(what, ours, peer_name, peer, unit, target=2):
    ratio = ours / peer
    verdict = "within" if ratio <= target else "MISSES"
    print(f"cost {ratio:6.2f} {verdict} {target:4.2f}  {what}: {ours:.4g} {unit}, {peer_name} {peer:.4g}",
          flush=True)
