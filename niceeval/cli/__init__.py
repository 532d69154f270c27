"""The command line. Each command is the function `command` in the module of its name."""

import gc
import os
import re
import sys
import traceback
from itertools import takewhile


def main() -> None:
    gc.set_threshold(50_000)  # Imports leave no garbage, and looking for it would slow every start.
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        # Here, so that Ctrl-C while it loads shows no traceback.
        from niceeval.cli.app import app_for

        # Typer has no flag with an optional value, so `--resume=RUN` is an option of its own.
        own = list(takewhile("--".__ne__, sys.argv[1:]))
        words = [re.sub("^--resume=", "--resume-run=", word) for word in own] + sys.argv[1 + len(own) :]
        app_for(words)(words, prog_name="niceeval")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        from niceeval.model import UsageError
        from niceeval.model.text import printable
        from niceeval.results.secrets import Secrets, secrets_in

        mistake = isinstance(error, UsageError)
        text = str(error) if mistake else traceback.format_exc()
        print(printable(Secrets(secrets_in(os.environ)).mask(text)), file=sys.stderr)
        # Python's own code for a crash is 1, which here would be a verdict.
        sys.exit(2 if mistake else 3)
