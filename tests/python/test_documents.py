"""The first example in each document runs as it stands."""

import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

from support import command, pool_directory


class Documents(unittest.TestCase):
    def test_the_examples_run(self):
        environment = {name: value for name, value in os.environ.items() if name != "PINPOOL_PROGRAM"}
        for document in ("README.md", "docs/python.md"):
            text = Path(os.environ["PINPOOL_SOURCE"], document).read_text(encoding="utf-8")
            example = re.findall(r"```python\n(.*?)```", text, re.DOTALL)[0]
            with pool_directory() as directory:
                subprocess.run([sys.executable, "-c", example], cwd=Path(directory).parent, env=environment, check=True)
                command("stop", "-D", directory)
                self.assertEqual(Path(directory, "accounts").read_bytes()[:5], b"hello")
