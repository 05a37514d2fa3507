"""What holds the peak of a device's memory, on a device that the test builds."""

import subprocess
from pathlib import Path

from pytorch.ranks import record, start_ranks


def test_blocks_count_from_the_op_that_returns_them_until_they_are_freed(
    make_installed, tmp_path, torch_python, package_env, built_callback
):
    prefix, library = Path(torch_python).parents[1], tmp_path / "device.so"
    flags = f"-std=c++20 -DNDEBUG -fPIC -shared -I{prefix}/include -L{prefix}/lib -lc10 -ltorch_cpu"
    source = Path(__file__).with_name("device.cc")
    subprocess.run(["g++", source, *flags.split(), "-o", library], check=True)
    lab = make_installed(tmp_path)
    ranks = start_ranks(lab, torch_python, package_env, 1)
    ranks[0].run(f"""
        import sys, types
        torch.ops.load_library("{library}")
        sys.modules["torch.privateuseone"] = types.ModuleType("privateuseone")
        def make(size): return torch.empty(size, dtype=torch.uint8, device="privateuseone")
        older = make(1_000_000)
        """)
    code = """
        for _ in range(200): make(3000)
        kept = [make(1000) for _ in range(200)]
        views = [each.detach() for each in [older, *kept]]
        for _ in range(10): make(50_000)
        del kept, views
        make(240_000)
        """
    result, _ = record(lab, ranks, code, "--memory")
    (device,) = [row for row in result.column("allocators")[0] if row["name"] == "privateuseone:0"]
    assert (device["allocations"], device["peak_bytes"]) == (411, 250_000)
    assert device["held_at_peak"] == [{"op": "aten::empty", "bytes": 250_000, "blocks": 201}]
    lab.close()
