"""`help`, editors and scikit-learn read signatures, which evaluates their annotations."""

import importlib
import inspect
import pkgutil

import pytest

import bgmm

MODULES = [module.name for module in pkgutil.walk_packages(bgmm.__path__, "bgmm.")]


def public_callables(owner, module):
    for name in vars(owner):
        member = getattr(owner, name, None)
        member = getattr(member, "fget", None) or getattr(member, "func", member)  # properties
        if name[0] != "_" and callable(member) and getattr(member, "__module__", None) == module:
            if inspect.isclass(member):
                yield from public_callables(member, module)
            if not (inspect.isclass(member) and issubclass(member, BaseException)):  # have none
                yield member


def test_the_walk_reaches_the_public_names_and_their_methods():
    found = [f for name in MODULES for f in public_callables(importlib.import_module(name), name)]
    for wanted in (*(getattr(bgmm, name) for name in bgmm.__all__), bgmm.FitResult.stability):
        assert wanted in found


@pytest.mark.parametrize("part", sorted({name.split(".")[1] for name in MODULES}))
def test_every_public_signature_can_be_inspected(part):
    for name in (name for name in MODULES if name.split(".")[1] == part):
        for member in public_callables(importlib.import_module(name), name):
            inspect.signature(member)
