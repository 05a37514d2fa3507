"""A Bazel project outside the checkout puts the service on its own gRPC server."""

import shutil
import subprocess

import pytest

from install.tree import CHECKOUT, serving, span_names


@pytest.mark.slow
def test_service_on_the_programs_own_server(tree, tmp_path):
    example = CHECKOUT / "examples/bazel_service"
    project = shutil.copytree(example, tmp_path / "app", ignore=shutil.ignore_patterns("bazel-*"))
    workspace = project / "WORKSPACE"
    workspace.write_text(workspace.read_text().replace('"../.."', f'"{CHECKOUT}"'))

    bazel = [CHECKOUT / "dev", "bazel", "--batch", f"--output_base={tmp_path / 'output'}"]
    subprocess.run([*bazel, "build", "//:service"], cwd=project, check=True)

    with serving(project / "bazel-bin/service", "127.0.0.1:0") as worker:
        summary = tree.capture(worker, tmp_path)
    assert "handle_batch" in span_names(summary)
    assert summary["workers"][0]["steps"] > 0
