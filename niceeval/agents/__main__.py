"""What the runner launches for a ready-made adapter."""

import os
import sys

from niceeval.agents.adapters import define
from niceeval.agents.options import VARIABLE, Options
from niceeval_sdk import serve

if __name__ == "__main__":
    options = Options.model_validate_json(os.environ.pop(VARIABLE, "{}"))
    serve(define(sys.argv[1], options, launched=True))
