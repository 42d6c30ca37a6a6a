import json
import subprocess
import sys

from asyncengine.language.functions import registry
from asyncengine.language.functions.function import Function
from asyncengine.values.json_codec import type_to_json


def signatures(tofu, folder):
    reply = subprocess.run(
        [tofu, "metadata", "functions", "-json"], cwd=folder, capture_output=True, check=True
    )
    return json.loads(reply.stdout)["function_signatures"]


def test_names_and_parameters_are_those_of_opentofu(tofu, tmp_path):
    theirs = signatures(tofu, tmp_path)
    ours = {*registry.names(), "try", "can"}
    assert set(theirs) == ours | {f"core::{name}" for name in ours}
    # These two declare their first number as a parameter of its own, to require it.
    for name in set(registry.names()) - {"min", "max"}:
        function, signature = registry.lookup(name), theirs[name]
        wanted = [*signature.get("parameters", []), signature.get("variadic_parameter")]
        assert [
            each and (type_to_json(each.type), each.takes_null)
            for each in (*function.parameters, function.variadic)
        ] == [each and (each["type"], each.get("is_nullable", False)) for each in wanted], name


def test_every_name_loads_with_and_without_its_namespace():
    for name in registry.names():
        assert isinstance(registry.lookup(name), Function)
        assert registry.lookup(f"core::{name}") is registry.lookup(name)
    assert registry.lookup("core::core::upper") is registry.lookup("builtin") is None


def test_only_yamldecode_loads_a_heavy_library_before_it_is_called():
    program = (
        "import sys; from asyncengine.language.functions.registry import lookup, names;"
        "[lookup(name) for name in names() if name != 'yamldecode'];"
        "print(sorted({'yaml', 're2', 'regex', 'cryptography', 'bcrypt', 'lark'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
