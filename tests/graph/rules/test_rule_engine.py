"""The rule engine, without a library."""

import numpy as np
import pytest

from support import patterns
from support.builders import ModelBuilder
from tflite_c import errors
from tflite_c.graph import read_graph
from tflite_c.graph.rules import Rule, floats, rewrite, speed_rules


def always(_site):
    return True


def negate_twice(site):
    middle = site.add("NEG", site.node.inputs, site.tensor(site.node.inputs[0]))
    site.add("NEG", [middle], site.node.outputs[0])


def names(subgraph):
    return [node.name for node in subgraph.operators]


def chain(*operators, signature=None):
    model = ModelBuilder()
    x = model.input("x", [2, 3], signature=signature)
    for name in operators:
        x = model.op(name, [x])
    model.output(x)
    return model


def test_with_nothing_to_do_the_graph_itself_comes_back():
    graph = read_graph(chain("ABS").build())
    rules = [
        Rule("absent", ("NEG",), always, negate_twice),
        Rule("unmet", ("ABS",), lambda _: False, negate_twice),
    ]
    assert rewrite(graph, rules, keep=graph.subgraphs[0].outputs) == (graph.subgraphs, (), {})


def test_a_pass_leaves_its_own_nodes_to_the_next():
    rules = [Rule(name, ("NEG",), always, negate_twice) for name in ("first", "second")]
    (main,), applied, _ = rewrite(read_graph(chain("ABS", "NEG").build()), rules)
    assert [(node.index, node.origin) for node in main.operators] == list(
        enumerate([0, 1, 1, 1, 1])
    )
    assert applied == ("first", "second")


def test_a_custom_operator_under_a_builtins_name_is_not_matched():
    model = chain()
    model.output(model.custom("NEG", model.inputs))
    assert (
        rewrite(read_graph(model.build()), [Rule("r", ("NEG",), always, negate_twice)]).applied
        == ()
    )


@pytest.mark.parametrize(("keep", "left"), [((), ["NEG"]), ((1,), ["ABS", "NEG"])])
def test_what_only_a_replaced_node_needed_goes_unless_it_is_kept(keep, left):
    model = chain("ABS", "EXP")
    weights = model.constant(np.ones(3, np.float32))
    model.outputs = [model.op("MUL", [*model.outputs, weights])]
    rule = Rule("r", ("MUL",), always, lambda site: site.add("NEG", [0], site.node.outputs[0]))
    (main,) = rewrite(read_graph(model.build()), [rule], keep).subgraphs
    assert names(main) == left
    assert not main.tensors[weights].is_constant


def test_a_tensor_that_nothing_writes_cannot_be_kept():
    model = chain("ABS")
    unused = model.tensor("unused", [1])
    with pytest.raises(errors.ArgumentError, match="nothing in the model writes it"):
        rewrite(read_graph(model.build()), [], keep=(unused,))


@pytest.mark.parametrize(
    ("signature", "assumed"),
    [(None, {(0, 1): (2, 3)}), ([-1, 3], {(0, 1): (-1, 3)})],
)
def test_an_assumption_falls_on_tensors_that_can_be_checked(signature, assumed):
    """A new tensor's goes to those it comes from."""

    def assume(site):
        site.assume(site.node.inputs[0], (3,))
        site.add_node(site.node)

    rules = [
        Rule("split", ("EXP",), always, negate_twice),
        Rule("assume", ("NEG",), always, assume),
    ]
    assert (
        rewrite(read_graph(chain("ABS", "EXP", signature=signature).build()), rules).assumed
        == assumed
    )


def test_running_out_of_memory_skips_one_optional_rewrite():
    def fail_at_first(site):
        site.assume(site.node.inputs[0])
        site.update_tensor(site.node.outputs[0], name="changed")
        negate_twice(site)
        if site.node.origin == 0:
            raise MemoryError

    graph, rule = (
        read_graph(chain("ABS", "ABS").build()),
        Rule("r", ("ABS",), always, fail_at_first),
    )
    (main,), _, assumed = rewrite(graph, [rule._replace(optional=True)])
    assert names(main) == ["ABS", "NEG", "NEG"]
    assert [tensor.name for tensor in main.tensors] == ["x", "t1", "changed", "t1/rewritten"]
    assert assumed == {(0, 1): (-1, -1)}
    with pytest.raises(MemoryError):
        rewrite(graph, [rule])


def test_signatures_share_the_weights_that_a_rule_derives():
    model = ModelBuilder()
    for part in (model, model.subgraph()):
        weights = part.constant(np.ones((4, 3)), "int8", scale=0.5, buffer=1)
        y = part.op("FULLY_CONNECTED", [part.input("x", [1, 3]), weights, -1], [1, 4])
        part.output(y)
        part.signature(str(part.index), {"x": part.inputs[0]}, {"y": y})
    rule = Rule("r", ("FULLY_CONNECTED",), always, floats.run_in_float)
    first, second = (
        subgraph.tensors[subgraph.operators[0].inputs[1]]
        for subgraph in rewrite(read_graph(model.build()), [rule]).subgraphs
    )
    assert first.data is second.data
    assert (first.value() == 0.5).all()


@pytest.mark.parametrize("quantized", [False, True])
def test_exact_rules_change_float_rounding_only_where_no_integer_follows(quantized):
    model = patterns.one_pattern(patterns.magnitudes, [16, 256])
    if quantized:
        model.output(patterns.quantized(model, model.outputs[0], "HARD_SWISH", "int8"))
    graph = read_graph(model.build())
    assert rewrite(graph, speed_rules(graph, exact=True)).applied == (
        () if quantized else ("spectra",)
    )
    assert "spectra" in rewrite(graph, speed_rules(graph, exact=False)).applied


def test_a_model_imports_only_the_rules_for_its_operators(run_python):
    code = """
        from support.builders import ModelBuilder
        model = ModelBuilder()
        model.output(model.op("ABS", [model.input("x", [4])]))
        tfl.Interpreter(model.build(), engine="litert").run(np.zeros(4, np.float32))
        from tflite_c.graph.rules.speed import RULE_NAMES
        print([name for name in RULE_NAMES if f"tflite_c.graph.rules.speed.{name}" in sys.modules])
    """
    assert run_python(code).stdout.strip() == "[]"
