"""install() changes the import system, so each case has a process of its own."""

from pathlib import Path

import pytest

from tflite_c.compat.aliases import VERSIONS

SHIMS = Path(__file__).parents[2] / "shims"
WITHOUT_GOOGLE = """
from importlib.machinery import PathFinder
real = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: (
    None if name in ("tflite_runtime", "ai_edge_litert", "tensorflow") else real(name, *rest)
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
assert metadata.version("ai-edge-litert") == "2.5.1"
assert metadata.version("numpy") == np.__version__
assert len(list(metadata.distributions())) == listed
"""
    )


@pytest.mark.parametrize("through", ["install", "shims"])
def test_a_name_that_is_not_served_says_so(run_python, through):
    start = {
        "install": WITHOUT_GOOGLE + "import tflite_c.compat; tflite_c.compat.install()",
        "shims": f"sys.path[:0] = {[str(shim) for shim in SHIMS.iterdir()]}",
    }
    run_python(
        start[through]
        + """
import importlib.util, pytest, tflite_c.compat
import ai_edge_litert, tflite_runtime.interpreter

assert ai_edge_litert.interpreter.Interpreter is tflite_c.compat.Interpreter
assert tflite_runtime.interpreter.load_delegate is tflite_c.compat.load_delegate
for statement, kind in [
    ("import ai_edge_litert.compiled_model", ModuleNotFoundError),
    ("from ai_edge_litert import compiled_model", ImportError),
    ("from ai_edge_litert.tools.visualize import main", ModuleNotFoundError),
    ("ai_edge_litert.compiled_model", AttributeError),
]:
    with pytest.raises(kind, match="tflite_c stands in .* only ai_edge_litert.interpreter"):
        exec(statement)
assert importlib.util.find_spec("ai_edge_litert.compiled_model") is None
with pytest.raises(ModuleNotFoundError, match="^No module named 'json.other'$"):
    import json.other
"""
    )


@pytest.mark.parametrize("name", ["tflite-runtime", "ai-edge-litert"])
def test_a_shim_has_the_version_that_it_reports(name):
    version = VERSIONS[name.replace("-", "_")]
    assert f'\nversion = "{version}"\n' in (SHIMS / name / "pyproject.toml").read_text()


def test_tensorflow_is_served_on_request(run_python, digits_path):
    run_python(
        WITHOUT_GOOGLE
        + """
import pytest
from importlib import metadata, util
from tflite_c import compat

compat.install()
assert util.find_spec("tensorflow") is None
compat.install(tensorflow=True)

import tensorflow as tf
assert tf.lite.experimental.load_delegate is compat.load_delegate
resolver = tf.lite.experimental.OpResolverType.BUILTIN
tf.lite.Interpreter(sys.argv[1], experimental_op_resolver_type=resolver).allocate_tensors()

from tensorflow import lite
from tensorflow.lite.python import interpreter
from tensorflow.lite.python.interpreter import Interpreter
assert Interpreter is interpreter.Interpreter is lite.Interpreter is compat.Interpreter
assert tf.__version__ == metadata.version("tensorflow") == "2.17.1"
for statement in ["tf.keras", "tf.lite.TFLiteConverter", "from tensorflow import keras"]:
    with pytest.raises((AttributeError, ImportError), match="only tf.lite.Interpreter"):
        exec(statement)
""",
        digits_path,
    )


def test_an_installed_tensorflow_is_left_alone(run_python, tmp_path):
    (tmp_path / "tensorflow").mkdir()
    (tmp_path / "tensorflow" / "__init__.py").write_text("")
    (tmp_path / "tensorflow" / "lite.py").write_text("Interpreter = 'theirs'")
    run_python(
        """
        import tflite_c.compat
        tflite_c.compat.install(tensorflow=True)
        from tensorflow.lite import Interpreter
        assert Interpreter == "theirs"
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
