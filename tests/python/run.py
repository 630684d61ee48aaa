"""Runs the tests in this folder, or those named, and ends with the line that tests/run.sh adds up."""

import faulthandler
import signal
import sys
import unittest
from pathlib import Path

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has its background jobs ignore it
    faulthandler.enable()
    faulthandler.dump_traceback_later(300, exit=True)
    loader = unittest.defaultTestLoader
    tests = loader.loadTestsFromNames(sys.argv[1:]) if sys.argv[1:] else loader.discover(str(Path(__file__).parent))
    result = unittest.TextTestRunner().run(tests)
    print(f"Checks: {result.testsRun}, Failures: {len(result.failures)}, Errors: {len(result.errors)}")
    sys.exit(not result.wasSuccessful())
