"""An npm project that got the client from a tarball, as the docs say."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.docs import example

PAGE = "docs/reference/browser-client.md"


def install_client(folder, packages):
    """The tests' own packages lie one folder up, where Node and TypeScript find them too."""
    (folder / "node_modules").symlink_to(packages)
    project = folder / "project"
    project.mkdir()
    (project / "package.json").write_text('{"private": true, "type": "module"}')
    env = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "npm_config_cache": str(folder / "cache"),
        "npm_config_offline": "true",
        "npm_config_update_notifier": "false",
    }
    subprocess.run(example(PAGE, "install"), shell=True, cwd=project, env=env, check=True)
    return project
