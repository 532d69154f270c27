"""Records tests/vectors from the real libraries: `python -m tests.system.frameworks.record`.

What a vector expects is whatever the converter makes of it today, so read the diff before committing it.
"""

import json
import tempfile
from pathlib import Path

from tests.support.system import REPO
from tests.system.frameworks.example import EDGES, copy_example, run_in


def lay_out(vectors):
    """An item or an event a line."""

    def field(name, value):
        if isinstance(value, list) and value:
            return f'  "{name}": [\n' + ",\n".join(f"   {json.dumps(each)}" for each in value) + "\n  ]"
        return f'  "{name}": {json.dumps(value)}'

    bodies = [" {\n" + ",\n".join(field(*pair) for pair in vector.items()) + "\n }" for vector in vectors]
    return "[\n" + ",\n".join(bodies) + "\n]\n"


def main():
    with tempfile.TemporaryDirectory() as folder:
        suite = copy_example(Path(folder), EDGES)
        for argv in ([".venv/bin/python", "apps/record.py"], ["node", "apps/record.ts"]):
            done = run_in(suite, *argv)
            assert done.returncode == 0, done.output
            for name, vectors in json.loads(done.stdout).items():
                (REPO / f"tests/vectors/{name}.json").write_text(lay_out(vectors))


if __name__ == "__main__":
    main()
