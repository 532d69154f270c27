"""Describes the public surface of niceeval, and says what one surface breaks of another.

A surface maps each public name to the facts that a program may rely on. Annotations are not among them.
"""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
import typing
from importlib import import_module
from pathlib import Path

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

# Modules whose names and signatures are held.
PUBLIC = """
    niceeval niceeval.agents niceeval.agents.converters niceeval.expect niceeval.model niceeval.reporters
    niceeval.results niceeval.sandbox niceeval.testing
    niceeval_sdk niceeval_sdk.converters niceeval_sdk.events niceeval_sdk.streams
""".split()  # noqa: SIM905
# Modules whose names only have to stay importable.
INNER = """
    niceeval.classify niceeval.client niceeval.client.conformance niceeval.context niceeval.judges
    niceeval.project niceeval.project.datasets niceeval.runner.cluster niceeval.telemetry niceeval.view
""".split()  # noqa: SIM905
# The same holds for these, which only the runner handles.
MACHINERY = ["niceeval.model.Exchange", "niceeval.model.Transcript"]
# What the docs and examples import from other modules.
DOCUMENTED = [
    "niceeval.cli.starter.CARRIED",
    "niceeval.model.text.printable",
    "niceeval.sandbox.checks.CHECKS",
]
# Users meet the classes that these return, though no module exports them.
RETURNING = [
    "niceeval.EvalContext.check",
    "niceeval.EvalContext.judge",
    "niceeval.EvalContext.judge().closed_qa",
]
# Users are handed these and never make them, so their constructors are free to change.
HANDED = """
    niceeval.EvalContext niceeval.EvalSandbox niceeval.Session niceeval.Turn niceeval.results.Results
    niceeval.results.Run niceeval.sandbox.Workspace niceeval_sdk.Agent niceeval_sdk.AgentContext
    niceeval_sdk.Process niceeval_sdk.Sandbox niceeval_sdk.SyncProcess niceeval_sdk.SyncSandbox
""".split()  # noqa: SIM905
# The default of a key in a TypedDict of options, which any later default may replace.
UNSTATED = "unstated"
SPECIAL_METHODS = "__(call|a?enter|a?exit|a?iter|await|len|getitem|bool|add)__"

TYPESCRIPT_NAMES = """
const ts = require("typescript"), index = process.argv[1];
const program = ts.createProgram([index], { module: ts.ModuleKind.NodeNext, types: [], noLib: true });
const checker = program.getTypeChecker();
for (const name of checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(index)))) {
  const symbol = name.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(name) : name;
  console.log(name.name);
  if (!(symbol.flags & (ts.SymbolFlags.Class | ts.SymbolFlags.Interface))) continue;
  for (const member of checker.getPropertiesOfType(checker.getDeclaredTypeOfSymbol(symbol))) {
    const flags = ts.getCombinedModifierFlags(member.declarations[0]);
    const hidden = flags & ts.ModifierFlags.NonPublicAccessibilityModifier;
    const internal = member.getJsDocTags().some((tag) => tag.name === "internal");
    if (!hidden && !internal && /^[a-z]/i.test(member.name)) console.log(`${name.name}.${member.name}`);
  }
}
"""


def python_surface():
    """The names and signatures of the niceeval and niceeval_sdk that this process imports."""
    surface = {f"{module}.{name}": {} for module in INNER for name in _exports(module)}
    for path in [*(f"{module}.{name}" for module in PUBLIC for name in _exports(module)), *DOCUMENTED]:
        module, _, name = path.rpartition(".")
        surface |= _describe(path, getattr(import_module(module), name))
    for path in RETURNING:
        surface |= _describe(f"{path}()", _returned(path))
    return surface


def command_surface():
    """The flags and arguments of every command."""
    from niceeval.cli.app import COMMANDS, app_for
    from niceeval.testing.__main__ import main

    commands = {"niceeval": typer.main.get_command(app_for([]))}
    commands |= {
        f"niceeval {name}": typer.main.get_command(app_for([name])).commands[name] for name in COMMANDS
    }
    testing = typer.Typer(add_completion=False)
    testing.command()(main)
    commands["python -m niceeval.testing"] = typer.main.get_command(testing)
    return {name: {"parameters": _flags(command)} for name, command in commands.items()}


def typescript_surface(root, compiler):
    """The names that the SDK in `root` exports. TypeScript is installed in the folder `compiler`."""
    argv = ["node", "--input-type=commonjs", "-e", TYPESCRIPT_NAMES, Path(root, "sdk_node/src/index.ts")]
    return {name: {} for name in subprocess.check_output(argv, cwd=compiler, text=True).split()}


def go_surface(root):
    """The names that the SDK under `root` exports, with methods and fields."""
    text = subprocess.check_output(["go", "doc", "-all", "."], cwd=Path(root, "sdk_go"), text=True)
    names = re.findall(r"^(?:func|type|const|var) ([A-Z]\w*)", text, re.MULTILINE)
    names += map(".".join, re.findall(r"^func \((?:\w+ )?\*?(\w+)\S*\) (\w+)", text, re.MULTILINE))
    for owner, body in re.findall(
        r"^(?:type (\w+).* \{|(?:const|var) \()\n((?:\t.*\n|\n)*)", text, re.MULTILINE
    ):
        for listed in re.findall(r"^\t([A-Z]\w*(?:, \w+)*)", body, re.MULTILINE):
            names += [f"{owner}.{name}".lstrip(".") for name in listed.split(", ")]
    return {name: {} for name in names}


def breaks(released, today):
    """A sentence for each way in which a program written for `released` could fail on `today`."""
    found = []
    for name, old in released.items():
        if name not in today:
            found.append(f"{name} is gone")
        else:
            found += [f"{name} {problem}" for problem in _changes(old, today[name])]
    return found


def _changes(old, new):
    if "kind" in old and old["kind"] != new.get("kind"):
        yield f"was a {old['kind']}, and is a {new.get('kind')}"
        return
    for fact in ("values", "bases"):
        yield from (
            f"lost {each} from its {fact}" for each in old.get(fact, []) if each not in new.get(fact, [])
        )
    if "abstract" in old:
        yield from (
            f"makes subclasses write {each}" for each in new["abstract"] if each not in old["abstract"]
        )
    if "parameters" in old:
        yield from _parameter_changes(old["parameters"], new.get("parameters", {}))


def _parameter_changes(old, new):
    for name, was in old.items():
        if name not in new:
            yield f"lost {name}"
            continue
        for fact, value in was.items():
            now = new[name].get(fact)
            more_choices = fact == "choices" and set(value) <= set(now or value)
            if value != now and not more_choices and not (value == UNSTATED and now):
                yield f"changed the {fact} of {name} from {value} to {now}"
    for name, now in new.items():
        if name not in old and "default" not in now:
            yield f"now requires {name}"


def _exports(name):
    module = import_module(name)
    if hasattr(module, "__all__"):
        return [each for each in module.__all__ if hasattr(module, each)]
    own = [each for each, value in vars(module).items() if inspect.isfunction(value)]
    return [each for each in own if each[0] != "_" and getattr(module, each).__module__ == name]


def _returned(path):
    """The class that the method or property at `path` returns."""
    owner, _, name = path.rpartition(".")
    if owner.endswith("()"):
        cls = _returned(owner.removesuffix("()"))
    else:
        module, _, class_name = owner.rpartition(".")
        cls = getattr(import_module(module), class_name)
    member = getattr(cls, name)
    function = inspect.unwrap(getattr(member, "fget", None) or getattr(member, "func", member))
    annotation = function.__annotations__["return"]
    return eval(annotation, function.__globals__) if isinstance(annotation, str) else annotation


def _describe(path, value):
    if typing.get_origin(value) is typing.Literal:
        return {path: {"values": list(typing.get_args(value))}}
    if inspect.isfunction(value):
        return {path: _function(value)}
    if path in MACHINERY or not inspect.isclass(value) or not value.__module__.startswith("niceeval"):
        return {path: {}}
    if issubclass(value, BaseModel):
        value.model_rebuild()  # Until it is built, its signature is only **data.
    facts = {"kind": "class"}
    if issubclass(value, BaseException):
        facts["bases"] = [base.__name__ for base in value.__mro__[1:-1]]
    elif not typing.is_typeddict(value) and path not in HANDED and not path.endswith("()"):
        facts["parameters"] = _parameters(inspect.signature(value).parameters.values(), _factories(value))
        facts["abstract"] = sorted(getattr(value, "__abstractmethods__", ()))
    return {path: facts} | {f"{path}.{name}": member for name, member in _members(value).items()}


def _members(cls):
    members = {}
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith("niceeval"):
            continue
        names = [*inspect.get_annotations(base), *vars(base)]
        if inspect.isfunction(init := vars(base).get("__init__")) and not dataclasses.is_dataclass(base):
            assigned = re.findall(r"^\s*(self\.\w+(?:, self\.\w+)*)(?::.*)? = ", _source(init), re.MULTILINE)
            names += re.findall(r"self\.(\w+)", " ".join(assigned))
        for name in names:
            if re.fullmatch(SPECIAL_METHODS, name) or not re.match("_|model_config|model_post_init", name):
                member = vars(base).get(name)
                if isinstance(member, staticmethod | classmethod):
                    members[name] = _function(getattr(base, name))
                elif inspect.isfunction(member):
                    members[name] = _function(member, skip=1)
                else:
                    members[name] = {"kind": "value"}
    return members


def _source(function):
    return inspect.getsource(function) if function.__module__.startswith("niceeval") else ""


def _function(function, skip=0):
    waits = any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    return {
        "kind": "coroutine function" if waits else "function",
        "parameters": _parameters(parameters, {}, inspect.unwrap(function).__globals__),
    }


def _factories(cls):
    if issubclass(cls, BaseModel):
        return {name: field.default_factory for name, field in cls.model_fields.items()}
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return {field.name: field.default_factory for field in fields}


def _unpacked(annotation, namespace):
    """The TypedDict of `**options: Unpack[Options]`, or None."""
    if isinstance(annotation, str) and annotation.startswith("Unpack["):
        annotation = eval(annotation, namespace)
    return typing.get_args(annotation)[0] if typing.get_origin(annotation) is typing.Unpack else None


def _parameters(parameters, factories, namespace=None):
    described = {}
    for position, each in enumerate(parameters):
        name, facts = each.name, {}
        if keywords := _unpacked(each.annotation, namespace):
            described |= {key: {"default": UNSTATED} for key in keywords.__optional_keys__}
            described |= {key: {} for key in keywords.__required_keys__}
            continue
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD, each.VAR_POSITIONAL):
            facts["position"] = position
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            name, facts["default"] = "*" if each.kind is each.VAR_POSITIONAL else "**", "nothing"
        elif each.default is not each.empty:
            factory = factories.get(name)
            facts["default"] = _shown(factory() if factory in (list, dict, tuple, set) else each.default)
        if each.kind is each.POSITIONAL_ONLY:
            name = f"argument {position + 1}"
        described[name] = facts
    return described


def _shown(default):
    """A default as text that does not change with its address, or when its class gains a field."""
    if isinstance(default, FieldInfo):
        return _shown(default.default)
    if default is None or isinstance(default, str | bytes | int | float | tuple | list | dict | set | Path):
        return repr(default)
    return "an object"


def _flags(command):
    described = {}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        facts = {} if each.required else {"default": _shown(each.default)}
        if each.multiple or each.nargs == -1:
            facts["repeats"] = True
        if typing.get_origin(annotation := each.type_descriptor.annotation) is typing.Literal:
            facts["choices"] = list(typing.get_args(annotation))
        if each in arguments:
            described[f"argument {arguments.index(each) + 1}"] = facts
        else:
            described |= dict.fromkeys([*each.opts, *each.secondary_opts], facts | {"switch": each.is_flag})
    return described


if __name__ == "__main__":
    # Prints the snapshot of the source in the given folder. docs/development.md has the command.
    root = Path(sys.argv[1]).resolve()
    sys.path[:0] = [str(root), str(root / "sdk_python")]
    parts = {
        "python": python_surface(),
        "commands": command_surface(),
        "typescript": typescript_surface(root, Path(__file__).parents[3] / "sdk_node"),
        "go": go_surface(root),
    }
    assert all(Path(sys.modules[name].__file__).is_relative_to(root) for name in PUBLIC + INNER)
    for part, surface in parts.items():
        for name, facts in sorted(surface.items()):
            print(json.dumps([part, name, facts], sort_keys=True))
