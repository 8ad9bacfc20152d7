"""Describes the public names, parameters and flags, to compare with those of a release."""

import argparse
import inspect
import json

from sklearn.datasets import make_blobs

import labelgraph as lg
from labelgraph.cli import main

# Attributes and parameters that were taken out, each with an upgrade step in the changelog.
REMOVED = {
    "GraphClassifier": ("n_iter_", "residual_", "importance_"),
    "GraphClassifier.leave_one_out": ("exact",),
}


def is_removed(owner, name):
    return name in REMOVED.get(owner.removeprefix("labelgraph."), ())


def public_objects():
    """Every public function, class and method, by its dotted name."""
    found = {}
    for module in (lg, lg.cluster, lg.model_selection, lg.plot):
        for name in module.__all__:
            if inspect.ismodule(thing := getattr(module, name)):
                continue
            found[path := f"{module.__name__}.{name}"] = thing
            if inspect.isclass(thing):
                for member, method in inspect.getmembers(thing, inspect.isroutine):
                    ours = (getattr(method, "__module__", None) or "").startswith("labelgraph")
                    if ours and callable(method) and not member.startswith("_"):
                        found[f"{path}.{member}"] = method
    return found


def distinct_public_objects():
    """The same, with a method that several classes inherit named only once."""
    first_names = {}
    for name, thing in public_objects().items():
        first_names.setdefault(getattr(thing, "__func__", thing), name)
    return {name: thing for thing, name in first_names.items()}


def parameters(thing):
    """The parameters in order, each as [name, kind, default]."""
    if inspect.isclass(thing) and issubclass(thing, Warning):
        return []
    listed = inspect.signature(thing).parameters.values()
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in listed
    ]


def described(action):
    """An option that takes one value does so still, though a second one is now refused or kept."""
    if {"--label", "--labels"} & set(action.option_strings):
        return ["_StoreAction", "None", action.required]
    kind = type(action).__name__.replace("Once", "_StoreAction")
    return [kind, repr(action.default), action.required]


def flags():
    """Each command's arguments, as [kind of action, default, whether it is required]."""
    actions = main._parser()._actions
    commands = next(one for one in actions if isinstance(one, argparse._SubParsersAction))
    return {
        f"{command} {flag}": described(action)
        for command, parser in commands.choices.items()
        for action in parser._actions
        for flag in action.option_strings or [action.dest]
    }


def fitted_attributes(model):
    return sorted(name for name in dir(model) if name.endswith("_") and not name.startswith("_"))


def frozen():
    """Today's API, as the text of a file of tests/releases."""
    X, y = make_blobs(60, centers=2, random_state=0)
    objects = public_objects()
    estimators = [name for name in lg.__all__ if hasattr(getattr(lg, name), "fit")]
    parts = {
        "parameters": {name: parameters(objects[name]) for name in sorted(objects)},
        "flags": flags(),
        "attributes": {
            name: [one for one in fitted_attributes(model) if hasattr(model, one)]
            for name in estimators
            for model in [getattr(lg, name)().fit(X, y)]
        },
    }

    def lines(part):
        return ",\n".join(f"  {json.dumps(key)}: {json.dumps(part[key])}" for key in part)

    return "{\n" + ",\n".join(f' "{name}": {{\n{lines(parts[name])}\n }}' for name in parts) + "\n}"


if __name__ == "__main__":
    print(frozen())
