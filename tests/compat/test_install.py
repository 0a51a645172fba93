"""install() changes the import system, so each case has a process of its own."""

import pytest

WITHOUT_GOOGLE = """
from importlib.machinery import PathFinder
real = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: (
    None if name in ("tflite_runtime", "ai_edge_litert") else real(name, *rest)
)
"""


def test_every_form_of_import_and_probe(run_python):
    run_python(
        WITHOUT_GOOGLE
        + """
from importlib import metadata, util
from tflite_c import compat

assert util.find_spec("tflite_runtime") is None
listed = len(list(metadata.distributions()))
compat.install()
finders = len(sys.meta_path)
compat.install()
assert len(sys.meta_path) == finders

names = ["tflite_runtime", "tflite_runtime.interpreter", "ai_edge_litert.interpreter"]
assert all(util.find_spec(name).name == name for name in names)
assert util.find_spec("tflite_runtime.other") is None

import ai_edge_litert.interpreter as litert
import tflite_runtime
from tflite_runtime import interpreter
from tflite_runtime.interpreter import Interpreter, OpResolverType, load_delegate

assert Interpreter is litert.Interpreter is interpreter.Interpreter is compat.Interpreter
assert all(util.find_spec(name).name == name for name in names)
assert tflite_runtime.__version__ == "2.14.0"
assert metadata.version("tflite-runtime") == metadata.version("tflite_runtime") == "2.14.0"
assert metadata.version("ai-edge-litert") == "2.4.1"
assert metadata.version("numpy") == np.__version__
assert len(list(metadata.distributions())) == listed
"""
    )


@pytest.mark.parametrize("imported_before", [False, True])
def test_an_installed_package_keeps_its_other_modules(run_python, tmp_path, imported_before):
    package = tmp_path / "tflite_runtime"
    package.mkdir()
    (package / "__init__.py").write_text("__version__ = '1.0'")
    (package / "interpreter.py").write_text("Interpreter = None")
    (package / "schema.py").write_text("VERSION = 3")
    run_python(
        f"""
        from tflite_c import compat

        if {imported_before}:
            import tflite_runtime.interpreter
        compat.install()
        import tflite_runtime.interpreter, tflite_runtime.schema

        assert tflite_runtime.interpreter.Interpreter is compat.Interpreter
        assert (tflite_runtime.__version__, tflite_runtime.schema.VERSION) == ("1.0", 3)
        """
    )


def test_nothing_changes_without_the_call(run_python):
    run_python(
        """
        finders = list(sys.meta_path)
        import tflite_c.compat

        assert sys.meta_path == finders and "tflite_runtime" not in sys.modules
        """
    )
